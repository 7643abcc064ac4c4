//! The element types of buffers and arguments. Values are stored as their bits in a `u64`.

use anyhow::{Result, bail, ensure};
use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

/// A number as it is written in a launch file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number")]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Real(f64),
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Number::Signed(value) => value as f64,
            Number::Unsigned(value) => value as f64,
            Number::Real(value) => value,
        }
    }
}

impl Scalar {
    pub fn size(self) -> usize {
        use Scalar::*;
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::Bf16 | Scalar::F32 | Scalar::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
    }

    /// Converts `number` to this type's bits. It fails if an integer type cannot hold the number.
    pub fn encode(self, number: Number) -> Result<u64> {
        let value = match number {
            _ if self.is_float() => return Ok(self.rounded(number.real())),
            Number::Signed(value) => i128::from(value),
            Number::Unsigned(value) => i128::from(value),
            Number::Real(value) if value.fract() == 0.0 => value as i128,
            Number::Real(value) => bail!("{value} is not a whole number, as {self} needs"),
        };
        let bits = self.wrapped(value);
        ensure!(self.integer(bits) == value, "{value} does not fit in {self}");
        Ok(bits)
    }

    pub fn decode(self, bits: u64) -> Number {
        match self {
            Scalar::F16 => Number::Real(f16::from_bits(bits as u16).into()),
            Scalar::Bf16 => Number::Real(bf16::from_bits(bits as u16).into()),
            Scalar::F32 => Number::Real(f32::from_bits(bits as u32).into()),
            Scalar::F64 => Number::Real(f64::from_bits(bits)),
            _ => i64::try_from(self.integer(bits)).map_or(Number::Unsigned(bits), Number::Signed),
        }
    }

    /// Converts an integer to this type's bits, wrapping it, or rounding it for a float.
    pub fn wrapped(self, value: i128) -> u64 {
        if self.is_float() {
            return self.rounded(value as f64);
        }
        value as u64 & (u64::MAX >> (64 - 8 * self.size()))
    }

    pub fn rounded(self, value: f64) -> u64 {
        match self {
            Scalar::F16 => f16::from_f64(value).to_bits().into(),
            Scalar::Bf16 => bf16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => value.to_bits(),
            _ => self.wrapped(value as i128),
        }
    }

    pub fn integer(self, bits: u64) -> i128 {
        let spare = 64 - 8 * self.size();
        if self.is_signed() { ((bits << spare) as i64 >> spare).into() } else { bits.into() }
    }

    pub fn elements(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        bytes.chunks_exact(self.size()).map(|element| {
            let mut word = [0; 8];
            word[..element.len()].copy_from_slice(element);
            u64::from_le_bytes(word)
        })
    }

    pub fn bytes(self, elements: impl Iterator<Item = u64>) -> Vec<u8> {
        elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(self.size())).collect()
    }

    /// The shortest text that reads back as the same value.
    pub fn show(self, bits: u64) -> String {
        match (self, self.decode(bits)) {
            (Scalar::F64, Number::Real(value)) => format!("{value:?}"),
            (_, Number::Real(value)) => format!("{:?}", value as f32),
            _ => self.integer(bits).to_string(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
