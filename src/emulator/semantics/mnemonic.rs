//! An instruction's opcode and modifiers, which are consumed one by one so that none is silently
//! ignored.

use super::format::{Format, Rounding};
use super::op::Op;
use super::types::Type;

pub struct Mnemonic<'a> {
    pub opcode: &'a str,
    words: &'a [&'a str],
    /// A bit for each modifier that has not been consumed.
    remaining: u32,
}

impl<'a> Mnemonic<'a> {
    /// Runs `build`, and returns its instruction only if it consumed every modifier.
    pub fn read(words: &'a [&'a str], build: impl FnOnce(&mut Self) -> Option<Op>) -> Option<Op> {
        let (opcode, words) = words.split_first()?;
        let remaining = 1u32.checked_shl(words.len() as u32)? - 1;
        let mut mnemonic = Mnemonic { opcode, words, remaining };
        build(&mut mnemonic).filter(|_| mnemonic.remaining == 0)
    }

    /// Consumes the first remaining modifier that `parse` accepts.
    pub fn take<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut remaining =
            self.words.iter().enumerate().filter(|(at, _)| self.remaining >> at & 1 == 1);
        let (at, found) = remaining.find_map(|(at, word)| Some((at, parse(word)?)))?;
        self.remaining &= !(1 << at);
        Some(found)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|word| names.contains(&word).then_some(word))
    }

    pub fn next_type(&mut self) -> Option<Type> {
        self.take(Type::parse)
    }

    /// The next type, if it is one that a register can have: not packed, and 16 bits or wider.
    pub fn register_type(&mut self) -> Option<Type> {
        self.next_type()
            .filter(|ty| ty.lanes == 1 && ty.bits >= 16 && ty.format() != Some(Format::TF32))
    }

    pub fn has_float_type(&self) -> bool {
        self.words.iter().any(|word| Type::parse(word).is_some_and(|ty| ty.format().is_some()))
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        self.take(Rounding::parse)
    }

    /// A rounding to an integer, such as `rzi`.
    pub fn integer_rounding(&mut self) -> Option<Rounding> {
        self.take(|word| Rounding::parse(word.strip_suffix('i')?))
    }
}
