//! `cvt` for pairs of four- and six-bit floats, and of their scale factors, `ue8m0`.

use super::Op;
use super::format::Rounding;
use super::mnemonic::Mnemonic;
use super::types::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum NarrowFloat {
    /// Every code is a finite number.
    Element { exponent_bits: u32, fraction_bits: u32 },
    /// A power of two, or NaN.
    Scale,
}

const SCALE_NAN: u64 = 0xff;
const SCALE_BIAS: i32 = 127;

pub fn has_narrow_type(words: &[&str]) -> bool {
    words.iter().any(|word| NarrowFloat::parse(word).is_some())
}

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    // The result's type is written first.
    let first =
        mnemonic.take(|word| NarrowFloat::parse(word).map(Ok).or(Type::parse(word).map(Err)))?;
    let (rounding, relu) = (mnemonic.rounding()?, mnemonic.flag("relu"));
    match first {
        Ok(narrow) => {
            let (from, saturates_to_finite) = (mnemonic.next_type()?, mnemonic.flag("satfinite"));
            let format = from.format().filter(|_| from.width() == 32)?;
            let convert = move |bits| {
                let value = format.decode(bits);
                narrow.encode(
                    if relu && value <= 0.0 { 0.0 } else { value },
                    rounding,
                    saturates_to_finite,
                )
            };
            let pair = move |high, low| convert(high) << narrow.stride() | convert(low);
            Some(match from.lanes {
                1 => Op::new(Type::B32, &[from; 2], move |high, low, _| pair(high, low)),
                _ => Op::new(Type::B32, &[from], move |a, _, _| pair(a >> 16, a)),
            })
        }
        Err(to) => {
            let narrow = mnemonic.take(NarrowFloat::parse)?;
            let format = to.format().filter(|_| (to.bits, to.lanes) == (16, 2))?;
            let convert = move |bits| {
                let value = narrow.decode(bits);
                format.encode(if relu && value <= 0.0 { 0.0 } else { value }, rounding)
            };
            let from = Type { bits: 2 * narrow.stride(), ..Type::B32 };
            Some(Op::new(to, &[from], move |a, _, _| {
                convert(a >> narrow.stride()) << 16 | convert(a)
            }))
        }
    }
}

impl NarrowFloat {
    pub fn parse(word: &str) -> Option<NarrowFloat> {
        let (exponent_bits, fraction_bits) = match word {
            "e2m1x2" => (2, 1),
            "e2m3x2" => (2, 3),
            "e3m2x2" => (3, 2),
            "ue8m0x2" => return Some(NarrowFloat::Scale),
            _ => return None,
        };
        Some(NarrowFloat::Element { exponent_bits, fraction_bits })
    }

    /// The width of each element of a pair, in bits.
    fn stride(self) -> u32 {
        if matches!(self, NarrowFloat::Element { fraction_bits: 1, .. }) { 4 } else { 8 }
    }

    pub fn decode(self, bits: u64) -> f64 {
        let NarrowFloat::Element { exponent_bits, fraction_bits } = self else {
            let code = bits & 0xff;
            return if code == SCALE_NAN { f64::NAN } else { 2f64.powi(code as i32 - SCALE_BIAS) };
        };
        let sign = 1 << (exponent_bits + fraction_bits);
        let (field, fraction) = ((bits % sign) >> fraction_bits, bits % (1 << fraction_bits));
        let significand = fraction + (field.min(1) << fraction_bits);
        let bias = (1 << (exponent_bits - 1)) - 1;
        let magnitude =
            significand as f64 * 2f64.powi(field.max(1) as i32 - bias - fraction_bits as i32);
        if bits & sign == 0 { magnitude } else { -magnitude }
    }

    fn encode(self, value: f64, rounding: Rounding, saturates_to_finite: bool) -> u64 {
        let (codes, sign) = match self {
            NarrowFloat::Scale
                if value.is_nan() || (value.is_infinite() && !saturates_to_finite) =>
            {
                return SCALE_NAN;
            }
            NarrowFloat::Scale => (SCALE_NAN, 0),
            NarrowFloat::Element { exponent_bits, fraction_bits } => {
                let sign = 1 << (exponent_bits + fraction_bits);
                if value.is_nan() {
                    return sign - 1;
                }
                (sign, if value.is_sign_negative() { sign } else { 0 })
            }
        };
        let magnitude = value.abs();
        let below = (0..codes).rfind(|&code| self.decode(code) <= magnitude).unwrap_or(0);
        let last = if matches!(self, NarrowFloat::Scale) && !saturates_to_finite {
            codes
        } else {
            codes - 1
        };
        let above = last.min(below + 1);
        let middle = (self.decode(below) + self.decode(above)) / 2.0;
        let goes_up = match rounding {
            Rounding::NearestEven => magnitude > middle || (magnitude == middle && below % 2 == 1),
            Rounding::Up => magnitude > self.decode(below),
            _ => false,
        };
        sign | if goes_up { above } else { below }
    }
}
