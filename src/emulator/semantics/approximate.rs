//! Instructions for which PTX only bounds the error. Each returns the value nearest to the true
//! result, and what the hardware returns for special operands.

use super::Op;
use super::arithmetic::propagate_nan;
use super::format::{Format, Precision, Rounding};
use super::mnemonic::Mnemonic;
use super::types::Type;
use std::f64::consts::TAU;

const NEAREST: Rounding = Rounding::NearestEven;

pub fn lookup(mnemonic: &mut Mnemonic, ty: Type, format: Format, full_range: bool) -> Option<Op> {
    let precision = Precision { format, flushes: mnemonic.flag("ftz") };
    let in_revolutions = matches!(mnemonic.opcode, "sin" | "cos") && mnemonic.flag("2pi");
    let function: fn(f64) -> f64 = match (mnemonic.opcode, ty) {
        ("div", Type::F32) => return Some(division(precision, full_range)),
        ("rcp", Type::F32 | Type::F64) => f64::recip,
        ("rsqrt", Type::F32 | Type::F64) => |x| x.sqrt().recip(),
        ("sqrt", Type::F32) => f64::sqrt,
        ("sin", Type::F32) if in_revolutions => |x| libm::sin(x % 1.0 * TAU),
        ("cos", Type::F32) if in_revolutions => |x| libm::cos(x % 1.0 * TAU),
        ("sin", Type::F32) => |x| libm::sin(reduced_angle(x)),
        ("cos", Type::F32) => |x| libm::cos(reduced_angle(x)),
        ("lg2", Type::F32) => libm::log2,
        ("ex2", _) if ty.width() <= 32 => libm::exp2,
        ("tanh", _) if ty.width() <= 32 => libm::tanh,
        _ => return None,
    };
    let evaluate = move |a| function(precision.decode(a));
    Some(match ty {
        Type::F64 if precision.flushes => Op::new(ty, &[ty], move |a, _, _| {
            // A first guess for Newton's method: the low words are neither read nor written.
            let high_word = u64::MAX << 32;
            let guess = evaluate(a & high_word);
            high_word & if guess.is_nan() { u64::MAX >> 1 } else { format.flush(guess.to_bits()) }
        }),
        Type::F64 => Op::new(ty, &[ty], move |a, _, _| match evaluate(a) {
            nan if nan.is_nan() => propagate_nan(&[a]),
            value => value.to_bits(),
        }),
        _ => Op::lanewise(ty, 1, move |a, _, _| precision.encode(evaluate(a), NEAREST)),
    })
}

/// The hardware first converts an angle to revolutions, in `f32`, so a large one loses its low bits.
fn reduced_angle(radians: f64) -> f64 {
    let revolutions = radians * f64::from(std::f32::consts::FRAC_1_PI / 2.0);
    Format::F32.decode(Format::F32.encode(revolutions, Rounding::Zero)) % 1.0 * TAU
}

fn division(precision: Precision, full_range: bool) -> Op {
    let largest_divisor = if full_range { f64::INFINITY } else { 2f64.powi(126) };
    Op::new(Type::F32, &[Type::F32; 2], move |a, b, _| {
        let (a, b) = (precision.decode(a), precision.decode(b));
        // `div.approx` multiplies by the reciprocal, which it flushes.
        let quotient = if b.abs() > largest_divisor { a * 0f64.copysign(b) } else { a / b };
        precision.encode(quotient, NEAREST)
    })
}
