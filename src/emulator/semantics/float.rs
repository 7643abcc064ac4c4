//! Floating-point instructions whose results PTX fixes exactly.

use super::arithmetic::{Operation, propagate_nan};
use super::format::{Clamp, Format, Rounding, single, single_result};
use super::spelling::{Spelling, Type};
use super::{Flow, Op, Watch, approximate};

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
        if !self.flushes || self.format.magnitude(bits) > self.format.least_normal() {
            return bits;
        }
        // A result is flushed if it is subnormal when rounded to the full precision, even where
        // the coarser rounding of a subnormal would have reached the least normal value.
        let doubled = self.format.magnitude(self.format.encode(value * 2.0, rounding));
        if doubled < 2 * self.format.least_normal() { bits & self.format.sign() } else { bits }
    }
}

pub fn lookup(spelling: &mut Spelling) -> Option<Op> {
    let ty = spelling.next_type()?;
    let format = ty.format().filter(|format| format.has_arithmetic())?;
    let full_range = spelling.opcode == "div" && spelling.flag("full");
    if full_range || spelling.flag("approx") {
        return approximate::lookup(spelling, ty, format, full_range);
    }
    let flushes = matches!(format, Format::F32 | Format::F16) && spelling.flag("ftz");
    let precision = Precision { format, flushes };
    let is_wide_scalar = ty == Type::F32 || ty == Type::F64;
    let operation = match spelling.opcode {
        "add" => Operation::Add,
        "sub" => Operation::Subtract,
        "mul" => Operation::Multiply,
        "fma" | "mad" => Operation::MultiplyAdd,
        "div" if is_wide_scalar => Operation::Divide,
        "rcp" if is_wide_scalar => Operation::Reciprocal,
        "sqrt" if is_wide_scalar => Operation::SquareRoot,
        "abs" | "neg" => return Some(change_sign(ty, precision, spelling.opcode == "neg")),
        "min" | "max" => return extreme_of_two(spelling, ty, precision),
        "copysign" if is_wide_scalar && !flushes => {
            let copy = move |sign, value, _| (sign & format.sign()) | format.magnitude(value);
            return Some(Op::new(ty, &[ty; 2], copy).flowing(Flow::Moves(2)));
        }
        _ => return None,
    };
    rounded(spelling, ty, precision, operation)
}

pub fn read_clamp(spelling: &mut Spelling, format: Format) -> Clamp {
    if spelling.flag("sat") {
        Clamp::Unit
    } else if !matches!(format, Format::F32 | Format::F64) && spelling.flag("relu") {
        Clamp::Positive
    } else {
        Clamp::None
    }
}

fn rounded(
    spelling: &mut Spelling,
    ty: Type,
    precision: Precision,
    operation: Operation,
) -> Option<Op> {
    let rounding = match operation {
        Operation::Add | Operation::Subtract | Operation::Multiply => {
            spelling.rounding().unwrap_or(Rounding::NearestEven)
        }
        _ => spelling.rounding()?,
    };
    let (format, arity) = (precision.format, operation.arity());
    if format == Format::F64 {
        return Some(double(operation, rounding));
    }
    let clamp = read_clamp(spelling, format);
    let result = move |a, b, c| {
        clamp.apply(format, precision.encode(operation.narrow(a, b, c, rounding), rounding))
    };
    if let Some(narrow) = spelling.next_type() {
        return mixed_precision(ty, narrow, operation, result).filter(|_| !precision.flushes);
    }
    let general =
        move |a, b, c| result(precision.decode(a), precision.decode(b), precision.decode(c));
    if format != Format::F32 || rounding != Rounding::NearestEven || clamp != Clamp::None {
        return Some(Op::lanewise(ty, arity, general));
    }
    let native = NativeSingle { ty, arity, flushes: precision.flushes, general };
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
struct NativeSingle<General> {
    ty: Type,
    arity: usize,
    flushes: bool,
    /// Decides the results at the edge of being flushed.
    general: General,
}

impl<General: Fn(u64, u64, u64) -> u64 + Send + Sync + 'static> NativeSingle<General> {
    fn op(self, eval: impl Fn(f32, f32, f32) -> f32 + Send + Sync + 'static) -> Op {
        let NativeSingle { ty, arity, flushes, general } = self;
        let plain = move |a, b, c| single_result(eval(single(a), single(b), single(c)));
        if !flushes {
            return Op::lanewise(ty, arity, plain);
        }
        Op::lanewise(ty, arity, move |a, b, c| {
            let format = Format::F32;
            let bits = plain(format.flush(a), format.flush(b), format.flush(c));
            if format.magnitude(bits) == format.least_normal() {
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

/// Such as `fma.rn.f32.f16`: all operands but the last are of the narrow type.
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
            result(format.decode(a), single(b).into(), 0.0)
        })),
        Operation::MultiplyAdd => Some(Op::new(ty, &[narrow, narrow, ty], move |a, b, c| {
            result(format.decode(a), format.decode(b), single(c).into())
        })),
        _ => None,
    }
}

/// The hardware does this with an addition, so a NaN does not just change its sign.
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
struct Extreme {
    precision: Precision,
    least: bool,
    keeps_nan: bool,
    of_magnitudes: bool,
}

impl Extreme {
    fn read(spelling: &mut Spelling, precision: Precision) -> Extreme {
        let has_variants = precision.format != Format::F64;
        Extreme {
            precision,
            least: spelling.opcode == "min",
            keeps_nan: has_variants && spelling.flag("NaN"),
            of_magnitudes: has_variants && spelling.flag("abs"),
        }
    }

    #[inline]
    fn pick(self, a: u64, b: u64) -> u64 {
        let format = self.precision.format;
        let operand = |bits| {
            self.precision.operand(if self.of_magnitudes { format.magnitude(bits) } else { bits })
        };
        // Unlike a comparison, this puts -0 below +0.
        let rank = |bits| {
            if bits & format.sign() == 0 { bits as i64 } else { !format.magnitude(bits) as i64 }
        };
        let (a, b) = (operand(a), operand(b));
        match (format.is_nan(a), format.is_nan(b)) {
            (false, false) if (rank(a) < rank(b)) == self.least => a,
            (false, false) => b,
            (true, false) if !self.keeps_nan => b,
            (false, true) if !self.keeps_nan => a,
            _ if format == Format::F64 => propagate_nan(&[b, a]),
            _ => format.nan(),
        }
    }
}

fn extreme_of_two(spelling: &mut Spelling, ty: Type, precision: Precision) -> Option<Op> {
    let (extreme, format) = (Extreme::read(spelling, precision), precision.format);
    if !extreme.of_magnitudes {
        let op = Op::lanewise(ty, 2, move |a, b, _| extreme.pick(a, b));
        return Some(if ty.lanes == 1 { op.watching(Watch::Zeros) } else { op });
    }
    spelling.flag("xorsign").then(|| {
        Op::lanewise(ty, 2, move |a, b, _| match extreme.pick(a, b) {
            nan if format.is_nan(nan) => nan,
            magnitude => magnitude | ((a ^ b) & format.sign()),
        })
    })
}

pub fn extreme_of_three(spelling: &mut Spelling) -> Option<Op> {
    let ty = spelling.next_type().filter(|&ty| ty == Type::F32)?;
    let precision = Precision { format: Format::F32, flushes: spelling.flag("ftz") };
    let extreme = Extreme::read(spelling, precision);
    Some(Op::new(ty, &[ty; 3], move |a, b, c| extreme.pick(extreme.pick(a, b), c)))
}
