//! The words of an instruction, taken one by one so that none is silently ignored.

use super::format::{Format, Rounding};
use super::{Input, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float(Format),
}

/// A PTX type: `lanes` values of `bits` bits each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
    pub lanes: u32,
}

impl Type {
    pub const PRED: Type = Type::scalar(Class::Bits, 1);
    pub const B32: Type = Type::scalar(Class::Bits, 32);
    pub const U32: Type = Type::scalar(Class::Unsigned, 32);
    pub const S32: Type = Type::scalar(Class::Signed, 32);
    pub const S64: Type = Type::scalar(Class::Signed, 64);
    pub const F32: Type = Type::scalar(Class::Float(Format::F32), 32);
    pub const F64: Type = Type::scalar(Class::Float(Format::F64), 64);

    const fn scalar(class: Class, bits: u32) -> Type {
        Type { class, bits, lanes: 1 }
    }

    pub fn parse(word: &str) -> Option<Type> {
        let (lane, lanes) = word.strip_suffix("x2").map_or((word, 1), |lane| (lane, 2));
        let (class, bits) = match (lane, lanes) {
            ("pred", 1) => (Class::Bits, 1),
            ("b16", 1) => (Class::Bits, 16),
            ("b32", 1) => (Class::Bits, 32),
            ("b64", 1) => (Class::Bits, 64),
            ("u2", 1) => (Class::Unsigned, 2),
            ("u4", 1) => (Class::Unsigned, 4),
            ("u8", 1) => (Class::Unsigned, 8),
            ("u16", _) => (Class::Unsigned, 16),
            ("u32", 1) => (Class::Unsigned, 32),
            ("u64", 1) => (Class::Unsigned, 64),
            ("s2", 1) => (Class::Signed, 2),
            ("s4", 1) => (Class::Signed, 4),
            ("s8", 1) => (Class::Signed, 8),
            ("s16", _) => (Class::Signed, 16),
            ("s32", 1) => (Class::Signed, 32),
            ("s64", 1) => (Class::Signed, 64),
            ("e4m3", 2) => (Class::Float(Format::E4M3), 8),
            ("e5m2", 2) => (Class::Float(Format::E5M2), 8),
            ("f16", _) => (Class::Float(Format::F16), 16),
            ("bf16", _) => (Class::Float(Format::BF16), 16),
            ("tf32", 1) => (Class::Float(Format::TF32), 32),
            ("f32", _) => (Class::Float(Format::F32), 32),
            ("f64", 1) => (Class::Float(Format::F64), 64),
            _ => return None,
        };
        Some(Type { class, bits, lanes })
    }

    pub fn width(self) -> u32 {
        self.bits * self.lanes
    }

    pub fn input(self) -> Input {
        match self {
            Type::F32 => Input::F32,
            Type::F64 => Input::F64,
            _ => Input::Bits(self.width() as u8),
        }
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class, Class::Signed | Class::Unsigned)
    }

    pub fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) => Some(format),
            _ => None,
        }
    }

    /// The bits of one lane.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The lowest lane, extended to 64 bits as its signedness says.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        if self.is_signed() {
            ((value << spare) as i64 >> spare) as u64
        } else {
            value & self.mask()
        }
    }

    /// The number that the lowest lane stands for.
    #[inline]
    pub fn number(self, value: u64) -> i128 {
        let extended = self.extend(value);
        if self.is_signed() { (extended as i64).into() } else { extended.into() }
    }

    /// The nearest number that the type holds, extended to 64 bits.
    pub fn saturate(self, number: i128) -> u64 {
        let least = if self.is_signed() { -(1 << (self.bits - 1)) } else { 0 };
        number.clamp(least, least + i128::from(self.mask())) as u64
    }

    /// A map from integers of this type to `u64` that keeps their order, without a branch.
    pub fn rank(self) -> impl Fn(u64) -> u64 + Copy {
        let (spare, sign) = (64 - self.bits, u64::from(self.is_signed()) << 63);
        move |value| (value << spare) ^ sign
    }
}

pub struct Spelling<'a> {
    pub opcode: &'a str,
    words: &'a [&'a str],
    /// A bit for each word that nothing has taken yet.
    left: u32,
}

impl<'a> Spelling<'a> {
    /// What `build` makes of the words, provided that it takes them all.
    pub fn read(words: &'a [&'a str], build: impl FnOnce(&mut Self) -> Option<Op>) -> Option<Op> {
        let (opcode, words) = words.split_first()?;
        let left = 1u32.checked_shl(words.len() as u32)? - 1;
        let mut spelling = Spelling { opcode, words, left };
        build(&mut spelling).filter(|_| spelling.left == 0)
    }

    /// Takes the first word left that `meaning` knows.
    pub fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let mut left = self.words.iter().enumerate().filter(|(at, _)| self.left >> at & 1 == 1);
        let (at, found) = left.find_map(|(at, word)| Some((at, meaning(word)?)))?;
        self.left &= !(1 << at);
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

    /// A rounding to a whole number, such as `rzi`.
    pub fn integer_rounding(&mut self) -> Option<Rounding> {
        self.take(|word| Rounding::parse(word.strip_suffix('i')?))
    }
}
