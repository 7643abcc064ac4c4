//! The types of a matrix's elements. An `f64` holds every value of each exactly.

use crate::emulator::semantics::format::{Format, Rounding};
use crate::emulator::semantics::microscaling::Narrow;

#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    /// That it takes in a register or in memory.
    pub bits: u32,
    /// The padding below its value.
    shift: u32,
    meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Float(Format),
    Narrow(Narrow),
    /// `e4m3` with its sign ignored.
    Magnitude,
    Signed,
    Unsigned,
}

impl Element {
    /// With `in_bytes`, four-bit floats take a byte each.
    pub fn parse(word: &str, in_bytes: bool) -> Option<Self> {
        let narrow = || Narrow::parse(&format!("{word}x2")).map(Meaning::Narrow);
        let (bits, shift, meaning) = match word {
            "f64" => (64, 0, Meaning::Float(Format::F64)),
            "f32" => (32, 0, Meaning::Float(Format::F32)),
            "tf32" => (32, 13, Meaning::Float(Format::TF32)),
            "f16" => (16, 0, Meaning::Float(Format::F16)),
            "bf16" => (16, 0, Meaning::Float(Format::BF16)),
            "e4m3" => (8, 0, Meaning::Float(Format::E4M3)),
            "e5m2" => (8, 0, Meaning::Float(Format::E5M2)),
            "ue4m3" => (8, 0, Meaning::Magnitude),
            "e2m1" if in_bytes => (8, 2, narrow()?),
            "e2m1" => (4, 0, narrow()?),
            "e2m3" | "e3m2" | "ue8m0" => (8, 0, narrow()?),
            "s32" | "s8" | "s4" => (word[1..].parse().ok()?, 0, Meaning::Signed),
            "u8" | "u4" | "b1" | "b8" | "b16" => (word[1..].parse().ok()?, 0, Meaning::Unsigned),
            _ => return None,
        };
        Some(Self { bits, shift, meaning })
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits).max(1) as usize
    }

    pub fn is_integer(self) -> bool {
        matches!(self.meaning, Meaning::Signed | Meaning::Unsigned)
    }

    /// `bits` has nothing above the element.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self.meaning {
            Meaning::Float(format) => format.decode(bits >> self.shift),
            Meaning::Narrow(narrow) => narrow.decode(bits >> self.shift),
            Meaning::Magnitude => Format::E4M3.decode(bits).abs(),
            Meaning::Signed => ((bits << (64 - self.bits)) as i64 >> (64 - self.bits)) as f64,
            Meaning::Unsigned => bits as f64,
        }
    }

    /// For the type of a sum.
    #[inline]
    pub fn encode(self, value: f64, saturates: bool) -> u64 {
        match self.meaning {
            Meaning::Float(Format::F32) if !value.is_nan() => (value as f32).to_bits().into(),
            Meaning::Float(format) => format.encode(value, Rounding::NearestEven),
            _ if saturates => (value as i32 as u32).into(),
            _ => (value as i64 as u32).into(),
        }
    }
}
