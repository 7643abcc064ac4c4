//! Correctly rounded arithmetic, in every format and rounding mode.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::format::{Format, Rounding};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
    SquareRoot,
}

impl Operation {
    pub fn arity(self) -> usize {
        match self {
            Operation::Reciprocal | Operation::SquareRoot => 1,
            Operation::MultiplyAdd => 3,
            _ => 2,
        }
    }

    /// Evaluates operands no wider than `f32`, to a value that rounds to their format as the exact
    /// result would. Their products are exact in an `f64`, and it has enough bits that a quotient
    /// or a root never lands on a narrower value, or halfway between two, unless it is exact.
    #[inline]
    pub fn narrow(self, a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
        match self {
            Operation::Add => sticky_sum(a, b, rounding),
            Operation::Subtract => sticky_sum(a, -b, rounding),
            Operation::Multiply => a * b,
            Operation::MultiplyAdd => sticky_sum(a * b, c, rounding),
            Operation::Divide => a / b,
            Operation::Reciprocal => 1.0 / a,
            Operation::SquareRoot => a.sqrt(),
        }
    }

    /// Evaluates the bits of `f64` operands, rounding to nearest.
    #[inline]
    pub fn double(self, a: u64, b: u64, c: u64) -> u64 {
        let [x, y, z] = [a, b, c].map(f64::from_bits);
        let result = match self {
            Operation::Add => x + y,
            Operation::Subtract => x - y,
            Operation::Multiply => x * y,
            Operation::MultiplyAdd => x.mul_add(y, z),
            Operation::Divide => x / y,
            Operation::Reciprocal => 1.0 / x,
            Operation::SquareRoot => x.sqrt(),
        };
        if !result.is_nan() {
            result.to_bits()
        } else if self == Operation::Divide {
            propagate_nan(&[a, b])
        } else {
            propagate_nan(&[b, c, a])
        }
    }

    /// Evaluates the bits of `f64` operands, rounding toward zero, down or up.
    pub fn double_directed(self, a: u64, b: u64, c: u64, rounding: Rounding) -> u64 {
        let nearest = self.double(a, b, c);
        if Format::F64.is_nan(nearest) {
            return nearest;
        }
        let round = match rounding {
            Rounding::Up => Round::TowardPositive,
            Rounding::Down => Round::TowardNegative,
            _ => Round::TowardZero,
        };
        let [x, y, z, one] =
            [a, b, c, Format::F64.one()].map(|bits| Double::from_bits(bits.into()));
        let result = match self {
            Operation::Add => x.add_r(y, round),
            Operation::Subtract => x.sub_r(y, round),
            Operation::Multiply => x.mul_r(y, round),
            Operation::MultiplyAdd => x.mul_add_r(y, z, round),
            Operation::Divide => x.div_r(y, round),
            Operation::Reciprocal => one.div_r(x, round),
            Operation::SquareRoot => return directed_root(f64::from_bits(a), rounding).to_bits(),
        };
        result.value.to_bits() as u64
    }
}

/// Only `f64` instructions keep a payload: that of the first NaN among `operands`.
#[cold]
pub fn propagate_nan(operands: &[u64]) -> u64 {
    let format = Format::F64;
    let first = operands.iter().find(|&&bits| format.is_nan(bits));
    first.map_or(format.nan(), |bits| bits | format.quiet_bit())
}

/// The sum, rounded to odd (its last bit is set if it is inexact), so that a second rounding is
/// correct.
#[inline]
fn sticky_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = a + b;
    if sum == 0.0 && rounding == Rounding::Down {
        // Terms that cancel give -0 in this mode alone.
        return -(-a - b);
    }
    let part_of_b = sum - a;
    let error = (a - (sum - part_of_b)) + (b - part_of_b);
    if !sum.is_finite() || error == 0.0 || sum.to_bits() & 1 == 1 {
        sum
    } else if error > 0.0 {
        sum.next_up()
    } else {
        sum.next_down()
    }
}

fn directed_root(square: f64, rounding: Rounding) -> f64 {
    let root = square.sqrt();
    // Scaling keeps the excess of a small root from underflowing.
    let scale = if square < 1.0 { 2f64.powi(200) } else { 1.0 };
    let excess = (root * scale).mul_add(root * scale, -square * scale * scale);
    match rounding {
        Rounding::Up if excess < 0.0 => root.next_up(),
        Rounding::Down | Rounding::Zero if excess > 0.0 => root.next_down(),
        _ => root,
    }
}
