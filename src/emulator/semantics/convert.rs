//! `cvt`: conversions between integers and floats of every width.

use super::float::read_clamp;
use super::format::{Clamp, Format, Precision, Rounding, f32_from_bits};
use super::mnemonic::Mnemonic;
use super::types::Type;
use super::{Flow, Op};

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    let (to, from) = (mnemonic.next_type()?, mnemonic.next_type()?);
    if mnemonic.flag("pack") {
        return pack_integers(mnemonic, to, from);
    }
    let is_integer = |ty: Type| ty.is_integer() && ty.lanes == 1 && ty.bits >= 8;
    let scalar_format =
        |ty: Type| ty.format().filter(|format| format.has_arithmetic() && ty.lanes == 1);
    match (is_integer(to), is_integer(from)) {
        (true, true) => Some(between_integers(mnemonic, to, from)),
        (true, false) => to_integer(mnemonic, to, from, scalar_format(from)?),
        (false, true) => from_integer(mnemonic, to, from, scalar_format(to)?),
        (false, false) => between_floats(mnemonic, to, from),
    }
}

fn between_integers(mnemonic: &mut Mnemonic, to: Type, from: Type) -> Op {
    if mnemonic.flag("sat") {
        return Op::new(to, &[from], move |a, _, _| to.saturate(from.number(a)));
    }
    // The narrower type decides the extension; an unsigned result then drops what is above it.
    let narrower = if to.bits <= from.bits { to } else { from };
    let (unused_bits, kept) =
        (64 - narrower.bits, if to.is_signed() { u64::MAX } else { to.mask() });
    let op = if narrower.is_signed() {
        Op::new(to, &[from], move |a, _, _| {
            ((a << unused_bits) as i64 >> unused_bits) as u64 & kept
        })
    } else {
        let mask = narrower.mask();
        Op::new(to, &[from], move |a, _, _| a & mask)
    };
    op.with_propagation(Flow::Moves(1))
}

fn to_integer(mnemonic: &mut Mnemonic, to: Type, from: Type, format: Format) -> Option<Op> {
    let rounding = mnemonic.integer_rounding()?;
    let source = Precision { format, flushes: format == Format::F32 && mnemonic.flag("ftz") };
    // These conversions saturate whether or not they say so.
    mnemonic.flag("sat");
    if to == Type::S32 && from == Type::F32 && rounding == Rounding::Zero {
        return Some(Op::new(to, &[from], |a, _, _| f32_from_bits(a) as i32 as u64));
    }
    let for_nan = if from.bits == 64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
    Some(Op::new(to, &[from], move |a, _, _| match source.decode(a) {
        nan if nan.is_nan() => for_nan,
        value => to.saturate(rounding.to_integer(value) as i128),
    }))
}

fn from_integer(mnemonic: &mut Mnemonic, to: Type, from: Type, format: Format) -> Option<Op> {
    let rounding = mnemonic.rounding()?;
    let clamp = if mnemonic.flag("sat") { Clamp::Unit } else { Clamp::None };
    if format == Format::F32 {
        // No integer is subnormal.
        mnemonic.flag("ftz");
    }
    let native = rounding == Rounding::NearestEven && clamp == Clamp::None && from.bits < 64;
    let exact = move |a| from.extend(a) as i64;
    Some(match to {
        Type::F32 if native => {
            Op::new(to, &[from], move |a, _, _| (exact(a) as f32).to_bits().into())
        }
        Type::F64 if native => Op::new(to, &[from], move |a, _, _| (exact(a) as f64).to_bits()),
        _ => Op::new(to, &[from], move |a, _, _| {
            let number = from.number(a);
            clamp.apply(format, format.round(number < 0, number.unsigned_abs() as u64, 0, rounding))
        }),
    })
}

/// The conversion of one float to another.
#[derive(Clone, Copy)]
struct Conversion {
    source: Precision,
    target: Precision,
    rounding: Rounding,
    rounds_to_integer: bool,
    clamp: Clamp,
    saturates_to_finite: bool,
}

impl Conversion {
    fn read(mnemonic: &mut Mnemonic, to: Format, from: Format) -> Option<Conversion> {
        let integer_rounding = if to == from { mnemonic.integer_rounding() } else { None };
        let away = (to == Format::TF32 && mnemonic.flag("rna")).then_some(Rounding::NearestAway);
        let rounding = match integer_rounding.or(away).or_else(|| mnemonic.rounding()) {
            Some(rounding) => rounding,
            None if to.sign() >= from.sign() => Rounding::NearestEven,
            None => return None,
        };
        let flushes = (to == Format::F32 || from == Format::F32) && mnemonic.flag("ftz");
        // On the way to `f16` the hardware ignores `ftz`, which shows when it rounds up or down.
        let flushes = flushes && to != Format::F16;
        let precision = |format| Precision { format, flushes: flushes && format == Format::F32 };
        Some(Conversion {
            source: precision(from),
            target: precision(to),
            rounding,
            rounds_to_integer: integer_rounding.is_some(),
            clamp: read_clamp(mnemonic, to),
            saturates_to_finite: mnemonic.flag("satfinite"),
        })
    }

    fn apply(self, bits: u64) -> u64 {
        let (value, to) = (self.source.decode(bits), self.target.format);
        if value.is_nan() {
            return self.clamp.apply(to, self.nan(bits));
        }
        let value = if self.rounds_to_integer { self.rounding.to_integer(value) } else { value };
        let result = self.target.encode(value, self.rounding);
        let overflowed = self.saturates_to_finite && to.magnitude(result) == to.infinity();
        self.clamp.apply(to, result - u64::from(overflowed))
    }

    /// A conversion to or from `f64` keeps the sign and the top of the payload.
    fn nan(self, bits: u64) -> u64 {
        let (from, to) = (self.source.format, self.target.format);
        // Flushing is a multiplication in `f32`, which returns the canonical NaN.
        let bits = if self.source.flushes { from.nan() } else { bits };
        let payload = (bits << (64 - from.fraction_bits)) >> (64 - to.fraction_bits);
        let sign = if bits & from.sign() == 0 { 0 } else { to.sign() };
        match (from, to) {
            (Format::BF16, Format::F32) if !self.target.flushes => sign | to.infinity() | payload,
            // `cvt.rna` is implemented by integer instructions, which treat a NaN as a large number.
            _ if self.rounding == Rounding::NearestAway => {
                (sign | to.infinity() | payload) - u64::from(self.saturates_to_finite)
            }
            (Format::F64, _) | (_, Format::F64) => sign | to.infinity() | to.quiet_bit() | payload,
            _ => to.nan(),
        }
    }
}

fn between_floats(mnemonic: &mut Mnemonic, to: Type, from: Type) -> Option<Op> {
    let format = to.format()?;
    let conversion = Conversion::read(mnemonic, format, from.format()?)?;
    let convert = move |bits| conversion.apply(bits);
    Some(match (to.lanes, from.lanes) {
        (1, 1) if format == Format::TF32 && from == Type::F32 => {
            Op::new(to, &[from], move |a, _, _| convert(a) << 13)
        }
        (1, 1) if format.has_arithmetic() && conversion.source.format.has_arithmetic() => {
            Op::new(to, &[from], move |a, _, _| convert(a))
        }
        (2, 1) if from == Type::F32 && to.bits < 32 => {
            Op::new(to, &[from; 2], move |high, low, _| (convert(high) << to.bits) | convert(low))
        }
        (2, 2) if to.bits + from.bits == 24 => {
            Op::new(to, &[from], move |a, _, _| (convert(a >> from.bits) << to.bits) | convert(a))
        }
        _ => return None,
    })
}

/// `cvt.pack`: packs two saturated integers. The low bits of a third operand fill any rest of the word.
fn pack_integers(mnemonic: &mut Mnemonic, to: Type, from: Type) -> Option<Op> {
    let known = mnemonic.flag("sat") && from == Type::S32 && to.is_integer() && to.lanes == 1;
    let arity = match to.bits {
        16 if known => 2,
        ..16 if known && mnemonic.next_type()? == Type::B32 => 3,
        _ => return None,
    };
    let field = move |bits| to.saturate(from.number(bits)) & to.mask();
    Some(Op::new(Type::B32, &[Type::B32; 3][..arity], move |a, b, c| {
        ((c << (2 * to.bits)) | (field(a) << to.bits) | field(b)) & Type::B32.mask()
    }))
}
