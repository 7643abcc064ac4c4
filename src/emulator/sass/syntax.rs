//! Parses one instruction as `nvdisasm` prints it, without interpreting it.

/// A register. The last of each register file reads as zero (`RZ`) or as true (`PT`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    pub number: u8,
    /// A uniform register is shared by all lanes of a warp.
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

/// An address in square brackets: registers, each with its suffix, and an offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddressSum<'a> {
    pub registers: Vec<(Register, &'a str)>,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OperandKind<'a> {
    Register(Register),
    Predicate(Register),
    Integer(u64),
    Float(f64),
    Constant {
        bank: usize,
        address: AddressSum<'a>,
    },
    Address(AddressSum<'a>),
    /// Such as `SR_TID.X` or `B0`.
    Name(&'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand<'a> {
    pub kind: OperandKind<'a>,
    pub is_negated: bool,
    /// Prefixed by `~` or `!`.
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
    /// `text` must have no `.reuse`, which is only a hint for the operand cache.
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

fn sum(text: &str) -> Option<AddressSum<'_>> {
    let mut sum = AddressSum::default();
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
        let plain = |kind| Self {
            kind,
            is_negated: false,
            is_inverted: false,
            is_absolute: false,
            suffix: "",
        };
        let float = text.parse().ok().or(text.ends_with("NAN").then_some(f64::NAN));
        if let Some(number) =
            integer(text).map(OperandKind::Integer).or(float.map(OperandKind::Float))
        {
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
            return Some(plain(OperandKind::Address(sum(rest.split_once(']')?.1)?)));
        }
        if text.starts_with('[') {
            return Some(plain(OperandKind::Address(sum(text)?)));
        }
        let (name, suffix) = text.split_once('.').unwrap_or((text, ""));
        let kind = if let Some((bank, address)) =
            name.strip_prefix("c[").and_then(|it| it.split_once(']'))
        {
            OperandKind::Constant { bank: integer(bank)? as usize, address: sum(address)? }
        } else if let Some(register) = Register::general(name) {
            OperandKind::Register(register)
        } else if let Some(register) = Register::parse(name, 'P', ("T", Register::TRUE)) {
            OperandKind::Predicate(register)
        } else {
            return Some(plain(OperandKind::Name(text)));
        };
        Some(Self { suffix, ..plain(kind) })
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
        assert_eq!(
            (guard.kind, guard.is_inverted),
            (OperandKind::Predicate(register(1, true)), true)
        );
        assert_eq!((line.opcode, &line.modifiers[..]), ("OP", &["A", "B"][..]));
        let first = &line.operands[0];
        assert!(first.is_negated && first.is_absolute && first.suffix == "H1_H1");
        let address =
            AddressSum { registers: vec![(register(2, false), "64")], offset: 8u64.wrapping_neg() };
        assert_eq!(
            Vec::from_iter(line.operands[1..].iter().map(|it| it.kind.clone())),
            [
                OperandKind::Address(address),
                OperandKind::Integer(u64::MAX),
                OperandKind::Float(f64::NEG_INFINITY)
            ]
        );
    }
}
