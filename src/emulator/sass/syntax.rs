//! One instruction as `nvdisasm` prints it, taken apart. Nothing here knows what it means.

/// A register's number. The last of each file reads as zero, or as true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    pub number: u8,
    /// The warp has one for all its lanes.
    pub is_uniform: bool,
}

impl Register {
    pub const ZERO: u8 = 255;
    pub const TRUE: u8 = 7;

    /// The register that holds a later word of a wide value.
    pub fn plus(self, words: usize) -> Self {
        Self { number: self.number.saturating_add(words as u8), ..self }
    }

    fn parse(text: &str, file: char, (letter, last): (&str, u8)) -> Option<Self> {
        let rest = text.strip_prefix('U');
        let number = match rest.unwrap_or(text).strip_prefix(file)? {
            name if name == letter => last,
            digits => digits.parse().ok().filter(|number| *number < last)?,
        };
        Some(Self { number, is_uniform: rest.is_some() })
    }

    fn general(text: &str) -> Option<Self> {
        Self::parse(text, 'R', ("Z", Self::ZERO))
    }
}

/// What stands in square brackets: registers, each with its suffix, and an offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum<'a> {
    pub registers: Vec<(Register, &'a str)>,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Atom<'a> {
    Register(Register),
    Predicate(Register),
    Integer(u64),
    Real(f64),
    Constant {
        bank: usize,
        place: Sum<'a>,
    },
    Address(Sum<'a>),
    /// Such as `SR_TID.X` or `B0`.
    Name(&'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand<'a> {
    pub atom: Atom<'a>,
    pub is_negated: bool,
    /// By `~` or `!`.
    pub is_inverted: bool,
    pub is_absolute: bool,
    /// Such as `H1`. Empty if there is none.
    pub suffix: &'a str,
}

pub struct Line<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Line<'a> {
    /// `text` has no `.reuse`, which only speaks to the register cache.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        let guard = match words.next_if(|word| word.starts_with('@')) {
            Some(word) => Some(Operand::parse(&word[1..])?),
            None => None,
        };
        let mut mnemonic = words.next()?.split('.');
        let operands = words.map(Operand::parse).collect::<Option<_>>()?;
        Some(Self { guard, opcode: mnemonic.next()?, modifiers: mnemonic.collect(), operands })
    }
}

fn integer(text: &str) -> Option<u64> {
    match text.strip_prefix('-') {
        Some(rest) => integer(rest).map(u64::wrapping_neg),
        None => u64::from_str_radix(text.strip_prefix("0x")?, 16).ok(),
    }
}

fn sum(text: &str) -> Option<Sum<'_>> {
    let mut sum = Sum::default();
    for term in text.strip_prefix('[')?.strip_suffix(']')?.split('+') {
        let (name, suffix) = term.split_once('.').unwrap_or((term, ""));
        match integer(term) {
            Some(offset) => sum.offset = offset,
            None => sum.registers.push((Register::general(name)?, suffix)),
        }
    }
    Some(sum)
}

impl<'a> Operand<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let plain = |atom| Self {
            atom,
            is_negated: false,
            is_inverted: false,
            is_absolute: false,
            suffix: "",
        };
        let real = text.parse().ok().or(text.ends_with("NAN").then_some(f64::NAN));
        if let Some(number) = integer(text).map(Atom::Integer).or(real.map(Atom::Real)) {
            return Some(plain(number));
        }
        if let Some(rest) = text.strip_prefix('-') {
            return Some(Self { is_negated: true, ..Self::parse(rest)? });
        }
        if let Some(rest) = text.strip_prefix(['~', '!']) {
            return Some(Self { is_inverted: true, ..Self::parse(rest)? });
        }
        if let Some((inner, after)) = text.strip_prefix('|').and_then(|it| it.split_once('|')) {
            let inner = Self::parse(inner)?;
            let suffix = after.strip_prefix('.').unwrap_or(inner.suffix);
            return Some(Self { is_absolute: true, suffix, ..inner });
        }
        // The descriptor holds a cache policy.
        if let Some(rest) = text.strip_prefix("desc[") {
            return Some(plain(Atom::Address(sum(rest.split_once(']')?.1)?)));
        }
        if text.starts_with('[') {
            return Some(plain(Atom::Address(sum(text)?)));
        }
        let (name, suffix) = text.split_once('.').unwrap_or((text, ""));
        let atom = if let Some((bank, place)) =
            name.strip_prefix("c[").and_then(|it| it.split_once(']'))
        {
            Atom::Constant { bank: integer(bank)? as usize, place: sum(place)? }
        } else if let Some(register) = Register::general(name) {
            Atom::Register(register)
        } else if let Some(register) = Register::parse(name, 'P', ("T", Register::TRUE)) {
            Atom::Predicate(register)
        } else {
            return Some(plain(Atom::Name(text)));
        };
        Some(Self { suffix, ..plain(atom) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_suffixes_and_addresses_are_kept() {
        let line =
            Line::parse("@!UP1 OP.A.B -|R4|.H1_H1, desc[UR4][R2.64+-0x8], -0x1, -INF").unwrap();
        let register = |number, is_uniform| Register { number, is_uniform };
        let guard = line.guard.unwrap();
        assert_eq!((guard.atom, guard.is_inverted), (Atom::Predicate(register(1, true)), true));
        assert_eq!((line.opcode, &line.modifiers[..]), ("OP", &["A", "B"][..]));
        let first = &line.operands[0];
        assert!(first.is_negated && first.is_absolute && first.suffix == "H1_H1");
        let place =
            Sum { registers: vec![(register(2, false), "64")], offset: 8u64.wrapping_neg() };
        assert_eq!(
            Vec::from_iter(line.operands[1..].iter().map(|it| it.atom.clone())),
            [Atom::Address(place), Atom::Integer(u64::MAX), Atom::Real(f64::NEG_INFINITY)]
        );
    }
}
