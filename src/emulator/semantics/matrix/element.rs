//! The types of a matrix's elements. An `f64` holds every value of each exactly.

use crate::emulator::semantics::format::{Format, Rounding};
use crate::emulator::semantics::microscaling::NarrowFloat;

#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    /// The element's width in a register or in memory.
    pub bits: u32,
    /// The number of padding bits below its value.
    shift: u32,
    encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Float(Format),
    NarrowFloat(NarrowFloat),
    /// `e4m3` with its sign ignored.
    Magnitude,
    Signed,
    Unsigned,
}

impl Element {
    /// With `in_bytes`, four-bit floats take a byte each.
    pub fn parse(word: &str, in_bytes: bool) -> Option<Self> {
        let narrow = || NarrowFloat::parse(&format!("{word}x2")).map(Encoding::NarrowFloat);
        let (bits, shift, encoding) = match word {
            "f64" => (64, 0, Encoding::Float(Format::F64)),
            "f32" => (32, 0, Encoding::Float(Format::F32)),
            "tf32" => (32, 13, Encoding::Float(Format::TF32)),
            "f16" => (16, 0, Encoding::Float(Format::F16)),
            "bf16" => (16, 0, Encoding::Float(Format::BF16)),
            "e4m3" => (8, 0, Encoding::Float(Format::E4M3)),
            "e5m2" => (8, 0, Encoding::Float(Format::E5M2)),
            "ue4m3" => (8, 0, Encoding::Magnitude),
            "e2m1" if in_bytes => (8, 2, narrow()?),
            "e2m1" => (4, 0, narrow()?),
            "e2m3" | "e3m2" | "ue8m0" => (8, 0, narrow()?),
            "s32" | "s8" | "s4" => (word[1..].parse().ok()?, 0, Encoding::Signed),
            "u8" | "u4" | "b1" | "b8" | "b16" => (word[1..].parse().ok()?, 0, Encoding::Unsigned),
            _ => return None,
        };
        Some(Self { bits, shift, encoding })
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits).max(1) as usize
    }

    pub fn is_integer(self) -> bool {
        matches!(self.encoding, Encoding::Signed | Encoding::Unsigned)
    }

    /// `bits` must be zero above the element.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self.encoding {
            Encoding::Float(format) => format.decode(bits >> self.shift),
            Encoding::NarrowFloat(narrow) => narrow.decode(bits >> self.shift),
            Encoding::Magnitude => Format::E4M3.decode(bits).abs(),
            Encoding::Signed => ((bits << (64 - self.bits)) as i64 >> (64 - self.bits)) as f64,
            Encoding::Unsigned => bits as f64,
        }
    }

    /// Encodes a result. Only the types of accumulators are supported.
    #[inline]
    pub fn encode(self, value: f64, saturates: bool) -> u64 {
        match self.encoding {
            Encoding::Float(Format::F32) if !value.is_nan() => (value as f32).to_bits().into(),
            Encoding::Float(format) => format.encode(value, Rounding::NearestEven),
            _ if saturates => (value as i32 as u32).into(),
            _ => (value as i64 as u32).into(),
        }
    }
}
