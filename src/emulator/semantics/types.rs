//! PTX's types, such as `u32` and `f16x2`.

use super::format::Format;

/// The type in which an instruction reads an operand: it decides how a literal is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// Any type that is not `f32` or `f64`, by its width; 1 for a predicate.
    Bits(u8),
    F32,
    F64,
}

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

    /// A mask of the bits of one lane.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The lowest lane, extended to 64 bits as its signedness says.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let unused_bits = 64 - self.bits;
        if self.is_signed() {
            ((value << unused_bits) as i64 >> unused_bits) as u64
        } else {
            value & self.mask()
        }
    }

    /// The value of the lowest lane as a mathematical integer.
    #[inline]
    pub fn number(self, value: u64) -> i128 {
        let extended = self.extend(value);
        if self.is_signed() { (extended as i64).into() } else { extended.into() }
    }

    /// The nearest number that the type holds, extended to 64 bits.
    pub fn saturate(self, number: i128) -> u64 {
        let min = if self.is_signed() { -(1 << (self.bits - 1)) } else { 0 };
        number.clamp(min, min + i128::from(self.mask())) as u64
    }

    /// A map from integers of this type to `u64` that keeps their order, without a branch.
    pub fn sort_key(self) -> impl Fn(u64) -> u64 + Copy {
        let (unused_bits, sign) = (64 - self.bits, u64::from(self.is_signed()) << 63);
        move |value| (value << unused_bits) ^ sign
    }
}
