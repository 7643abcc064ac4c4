//! The floating-point formats, and rounding into them. An `f64` holds every value of each exactly.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// `rna` is left out: only the conversion to `tf32` has it.
    pub fn parse(word: &str) -> Option<Rounding> {
        match word {
            "rn" => Some(Rounding::NearestEven),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        }
    }

    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::NearestEven => value.round_ties_even(),
            Rounding::NearestAway => value.round(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }

    fn truncates(self, negative: bool) -> bool {
        self == Rounding::Zero || self == if negative { Rounding::Up } else { Rounding::Down }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    exponent_bits: u32,
    pub fraction_bits: u32,
}

#[inline]
pub fn f32_from_bits(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The bits of an `f32` result. The hardware returns the same canonical NaN for every NaN.
#[inline]
pub fn f32_result_bits(value: f32) -> u64 {
    if value.is_nan() { 0x7fff_ffff } else { value.to_bits().into() }
}

impl Format {
    pub const E4M3: Format = Format { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Format = Format { exponent_bits: 5, fraction_bits: 2 };
    pub const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
    /// `tf32`, without the 13 bits that pad it to a register.
    pub const TF32: Format = Format { exponent_bits: 8, fraction_bits: 10 };
    pub const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    /// Whether arithmetic exists in this format; the others are only converted to and from.
    pub fn has_arithmetic(self) -> bool {
        matches!(self, Format::F16 | Format::BF16 | Format::F32 | Format::F64)
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline]
    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    /// The NaN that an operation returns when it does not propagate an operand's.
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    pub fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// One past the largest finite value. `e4m3` has no infinity: there this is its NaN.
    #[inline]
    pub fn infinity(self) -> u64 {
        if self == Format::E4M3 { 0x7f } else { self.sign() - self.min_normal() }
    }

    #[inline]
    pub fn min_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    pub fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline]
    pub fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.infinity() - u64::from(self == Format::E4M3)
    }

    /// Replaces a subnormal by the zero of its sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if self.magnitude(bits) < self.min_normal() { bits & self.sign() } else { bits }
    }

    /// The significand and the power of two that make up a finite magnitude.
    fn split(self, bits: u64) -> (u64, i32) {
        let field = (self.magnitude(bits) >> self.fraction_bits) as i32;
        let hidden = if field == 0 { 0 } else { self.min_normal() };
        let exponent = field.max(1) - self.bias() - self.fraction_bits as i32;
        (bits & (self.min_normal() - 1) | hidden, exponent)
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(bits),
            Format::F32 => f32_from_bits(bits).into(),
            _ if self.is_nan(bits) => f64::NAN,
            _ => {
                let (significand, exponent) = self.split(bits);
                let scale = f64::from_bits(((exponent + 1023) as u64) << 52);
                let infinite = self.magnitude(bits) == self.infinity();
                let magnitude = if infinite { f64::INFINITY } else { significand as f64 * scale };
                if bits & self.sign() == 0 { magnitude } else { -magnitude }
            }
        }
    }

    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let negative = value.is_sign_negative();
        if value.is_nan() {
            self.nan()
        } else if value.is_infinite() {
            self.infinity() | if negative { self.sign() } else { 0 }
        } else {
            let (significand, exponent) = Format::F64.split(value.to_bits());
            self.round(negative, significand, exponent, rounding)
        }
    }

    /// Rounds `significand` times two to the power of `exponent`.
    pub fn round(self, negative: bool, significand: u64, exponent: i32, rounding: Rounding) -> u64 {
        let sign = if negative { self.sign() } else { 0 };
        let Some(top_bit) = significand.checked_ilog2() else { return sign };
        let field = (exponent + top_bit as i32 + self.bias()).max(1);
        let dropped = field - self.bias() - self.fraction_bits as i32 - exponent;
        // In fixed point, with the result's last digit at bit 64. All values far below that round
        // the same way.
        let scaled = if dropped > 64 { 1 } else { u128::from(significand) << (64 - dropped) };
        let (kept, rest) = ((scaled >> 64) as u64, scaled as u64);
        let half = 1 << 63;
        let round_up = match rounding {
            Rounding::NearestEven => rest > half || (rest == half && kept & 1 == 1),
            Rounding::NearestAway => rest >= half,
            _ => rest != 0 && !rounding.truncates(negative),
        };
        // The hidden bit, and any carry out of the fraction, add to the exponent field.
        let magnitude = ((field as u64 - 1) << self.fraction_bits) + kept + u64::from(round_up);
        sign | magnitude.min(self.infinity() - u64::from(rounding.truncates(negative)))
    }
}

/// A format, and whether the instruction treats its subnormals as zeros.
#[derive(Clone, Copy)]
pub struct Precision {
    pub format: Format,
    pub flushes: bool,
}

impl Precision {
    #[inline]
    pub fn operand(self, bits: u64) -> u64 {
        let bits = self.format.magnitude(bits) | (bits & self.format.sign());
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        self.format.decode(self.operand(bits))
    }

    #[inline]
    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let bits = self.format.encode(value, rounding);
        if !self.flushes || self.format.magnitude(bits) > self.format.min_normal() {
            return bits;
        }
        // A result is flushed if it is subnormal when rounded to the full precision, even where
        // the coarser rounding of a subnormal would have reached the smallest normal value.
        let doubled = self.format.magnitude(self.format.encode(value * 2.0, rounding));
        if doubled < 2 * self.format.min_normal() { bits & self.format.sign() } else { bits }
    }
}

/// The modifiers that limit a floating-point result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clamp {
    None,
    /// `sat`: to the range from 0 to 1; a NaN gives 0.
    Unit,
    /// `relu`: negative values give 0.
    Positive,
}

impl Clamp {
    #[inline]
    pub fn apply(self, format: Format, bits: u64) -> u64 {
        match self {
            Clamp::None => bits,
            Clamp::Unit if format.is_nan(bits) => 0,
            Clamp::Positive if format.is_nan(bits) => format.nan(),
            _ if bits & format.sign() != 0 => 0,
            Clamp::Unit => bits.min(format.one()),
            Clamp::Positive => bits,
        }
    }
}
