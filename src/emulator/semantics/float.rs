//! Floating-point instructions whose results PTX fixes exactly.

use super::arithmetic::{Operation, propagate_nan};
use super::format::{Clamp, Format, Precision, Rounding, f32_from_bits, f32_result_bits};
use super::mnemonic::Mnemonic;
use super::types::Type;
use super::{Flow, Op, Watch, approximate};

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.next_type()?;
    let format = ty.format().filter(|format| format.has_arithmetic())?;
    let full_range = mnemonic.opcode == "div" && mnemonic.flag("full");
    if full_range || mnemonic.flag("approx") {
        return approximate::lookup(mnemonic, ty, format, full_range);
    }
    let flushes = matches!(format, Format::F32 | Format::F16) && mnemonic.flag("ftz");
    let precision = Precision { format, flushes };
    let is_wide_scalar = ty == Type::F32 || ty == Type::F64;
    let operation = match mnemonic.opcode {
        "add" => Operation::Add,
        "sub" => Operation::Subtract,
        "mul" => Operation::Multiply,
        "fma" | "mad" => Operation::MultiplyAdd,
        "div" if is_wide_scalar => Operation::Divide,
        "rcp" if is_wide_scalar => Operation::Reciprocal,
        "sqrt" if is_wide_scalar => Operation::SquareRoot,
        "abs" | "neg" => return Some(change_sign(ty, precision, mnemonic.opcode == "neg")),
        "min" | "max" => return min_max_of_two(mnemonic, ty, precision),
        "copysign" if is_wide_scalar && !flushes => {
            let copy = move |sign, value, _| (sign & format.sign()) | format.magnitude(value);
            return Some(Op::new(ty, &[ty; 2], copy).with_propagation(Flow::Moves(2)));
        }
        _ => return None,
    };
    rounded(mnemonic, ty, precision, operation)
}

pub fn read_clamp(mnemonic: &mut Mnemonic, format: Format) -> Clamp {
    if mnemonic.flag("sat") {
        Clamp::Unit
    } else if !matches!(format, Format::F32 | Format::F64) && mnemonic.flag("relu") {
        Clamp::Positive
    } else {
        Clamp::None
    }
}

fn rounded(
    mnemonic: &mut Mnemonic,
    ty: Type,
    precision: Precision,
    operation: Operation,
) -> Option<Op> {
    let rounding = match operation {
        Operation::Add | Operation::Subtract | Operation::Multiply => {
            mnemonic.rounding().unwrap_or(Rounding::NearestEven)
        }
        // Before PTX 3.2, `mad` needed no rounding mode.
        _ if mnemonic.opcode == "mad" => mnemonic.rounding().unwrap_or(Rounding::NearestEven),
        _ => mnemonic.rounding()?,
    };
    let (format, arity) = (precision.format, operation.arity());
    if format == Format::F64 {
        return Some(double(operation, rounding));
    }
    let clamp = read_clamp(mnemonic, format);
    let result = move |a, b, c| {
        clamp.apply(format, precision.encode(operation.narrow(a, b, c, rounding), rounding))
    };
    if let Some(narrow) = mnemonic.next_type() {
        return mixed_precision(ty, narrow, operation, result).filter(|_| !precision.flushes);
    }
    let general =
        move |a, b, c| result(precision.decode(a), precision.decode(b), precision.decode(c));
    if format != Format::F32 || rounding != Rounding::NearestEven || clamp != Clamp::None {
        return Some(Op::lanewise(ty, arity, general));
    }
    let native = NativeF32 { ty, arity, flushes: precision.flushes, general };
    Some(match operation {
        Operation::Add => native.op(|a, b, _| a + b),
        Operation::Subtract => native.op(|a, b, _| a - b),
        Operation::Multiply => native.op(|a, b, _| a * b),
        Operation::MultiplyAdd => native.op(f32::mul_add),
        Operation::Divide => native.op(|a, b, _| a / b),
        Operation::Reciprocal => native.op(|a, _, _| 1.0 / a),
        Operation::SquareRoot => native.op(|a, _, _| a.sqrt()),
    })
}

/// The fast path for `f32` rounded to nearest, which is what the host computes.
struct NativeF32<General> {
    ty: Type,
    arity: usize,
    flushes: bool,
    /// The general implementation, for results at the boundary of flushing to zero.
    general: General,
}

impl<General: Fn(u64, u64, u64) -> u64 + Send + Sync + 'static> NativeF32<General> {
    fn op(self, eval: impl Fn(f32, f32, f32) -> f32 + Send + Sync + 'static) -> Op {
        let NativeF32 { ty, arity, flushes, general } = self;
        let plain = move |a, b, c| {
            f32_result_bits(eval(f32_from_bits(a), f32_from_bits(b), f32_from_bits(c)))
        };
        if !flushes {
            return Op::lanewise(ty, arity, plain);
        }
        Op::lanewise(ty, arity, move |a, b, c| {
            let format = Format::F32;
            let bits = plain(format.flush(a), format.flush(b), format.flush(c));
            if format.magnitude(bits) == format.min_normal() {
                general(a, b, c)
            } else {
                format.flush(bits)
            }
        })
    }
}

fn double(operation: Operation, rounding: Rounding) -> Op {
    let (ty, inputs) = (Type::F64, &[Type::F64; 3][..operation.arity()]);
    match operation {
        _ if rounding != Rounding::NearestEven => {
            Op::new(ty, inputs, move |a, b, c| operation.double_directed(a, b, c, rounding))
        }
        Operation::Add => Op::new(ty, inputs, |a, b, c| Operation::Add.double(a, b, c)),
        Operation::Multiply => Op::new(ty, inputs, |a, b, c| Operation::Multiply.double(a, b, c)),
        Operation::MultiplyAdd => {
            Op::new(ty, inputs, |a, b, c| Operation::MultiplyAdd.double(a, b, c))
        }
        _ => Op::new(ty, inputs, move |a, b, c| operation.double(a, b, c)),
    }
}

/// An instruction such as `fma.rn.f32.f16`, all of whose operands but the last have the narrow type.
fn mixed_precision(
    ty: Type,
    narrow: Type,
    operation: Operation,
    result: impl Fn(f64, f64, f64) -> u64 + Send + Sync + 'static,
) -> Option<Op> {
    let format =
        narrow.format().filter(|_| ty == Type::F32 && narrow.bits == 16 && narrow.lanes == 1)?;
    match operation {
        Operation::Add | Operation::Subtract => Some(Op::new(ty, &[narrow, ty], move |a, b, _| {
            result(format.decode(a), f32_from_bits(b).into(), 0.0)
        })),
        Operation::MultiplyAdd => Some(Op::new(ty, &[narrow, narrow, ty], move |a, b, c| {
            result(format.decode(a), format.decode(b), f32_from_bits(c).into())
        })),
        _ => None,
    }
}

/// `abs` and `neg`. The hardware implements them by an addition, so a NaN does not just change its
/// sign.
fn change_sign(ty: Type, precision: Precision, negates: bool) -> Op {
    let format = precision.format;
    Op::lanewise(ty, 1, move |a, _, _| match precision.operand(a) {
        a if format == Format::F64 && format.is_nan(a) => propagate_nan(&[a]),
        a if format.is_nan(a) => format.nan(),
        a if negates => a ^ format.sign(),
        a => format.magnitude(a),
    })
}

/// The choice that `min` or `max` makes between two values.
#[derive(Clone, Copy)]
struct MinMax {
    precision: Precision,
    is_min: bool,
    keeps_nan: bool,
    uses_abs: bool,
}

impl MinMax {
    fn read(mnemonic: &mut Mnemonic, precision: Precision) -> MinMax {
        let has_variants = precision.format != Format::F64;
        MinMax {
            precision,
            is_min: mnemonic.opcode == "min",
            keeps_nan: has_variants && mnemonic.flag("NaN"),
            uses_abs: has_variants && mnemonic.flag("abs"),
        }
    }

    #[inline]
    fn pick(self, a: u64, b: u64) -> u64 {
        let format = self.precision.format;
        let operand = |bits| {
            self.precision.operand(if self.uses_abs { format.magnitude(bits) } else { bits })
        };
        // Unlike a comparison, this puts -0 below +0.
        let sort_key = |bits| {
            if bits & format.sign() == 0 { bits as i64 } else { !format.magnitude(bits) as i64 }
        };
        let (a, b) = (operand(a), operand(b));
        match (format.is_nan(a), format.is_nan(b)) {
            (false, false) if (sort_key(a) < sort_key(b)) == self.is_min => a,
            (false, false) => b,
            (true, false) if !self.keeps_nan => b,
            (false, true) if !self.keeps_nan => a,
            _ if format == Format::F64 => propagate_nan(&[b, a]),
            _ => format.nan(),
        }
    }
}

fn min_max_of_two(mnemonic: &mut Mnemonic, ty: Type, precision: Precision) -> Option<Op> {
    let (min_max, format) = (MinMax::read(mnemonic, precision), precision.format);
    if !min_max.uses_abs {
        let op = Op::lanewise(ty, 2, move |a, b, _| min_max.pick(a, b));
        return Some(if ty.lanes == 1 { op.with_check(Watch::OppositeZeros) } else { op });
    }
    mnemonic.flag("xorsign").then(|| {
        Op::lanewise(ty, 2, move |a, b, _| match min_max.pick(a, b) {
            nan if format.is_nan(nan) => nan,
            magnitude => magnitude | ((a ^ b) & format.sign()),
        })
    })
}

pub fn min_max_of_three(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.next_type().filter(|&ty| ty == Type::F32)?;
    let precision = Precision { format: Format::F32, flushes: mnemonic.flag("ftz") };
    let min_max = MinMax::read(mnemonic, precision);
    Some(Op::new(ty, &[ty; 3], move |a, b, c| min_max.pick(min_max.pick(a, b), c)))
}
