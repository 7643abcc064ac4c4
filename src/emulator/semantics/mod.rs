//! The meaning of PTX's pure instructions: values in, one value out.
//!
//! A value is the low bits of a `u64`. Inputs may carry anything above their type's width; a
//! result is zero-extended, or sign-extended where the instruction may write a wider register.
//! A predicate is 0 or 1.

mod approximate;
mod arithmetic;
pub mod barrier;
mod bits;
mod compare;
mod convert;
mod float;
mod format;
mod integer;
pub mod matrix;
mod microscaling;
mod spelling;
mod update;
mod video;
pub mod warp;

use spelling::{Spelling, Type};

/// A value for each lane of a warp.
pub type Lanes = [u64; 32];

pub type Eval3 = Box<dyn Ternary>;
pub type Eval4 = Box<dyn Fn(u64, u64, u64, u64) -> u64 + Send + Sync>;
/// Takes the carry flag last, and returns the new one second.
pub type EvalCarry = Box<dyn Fn(u64, u64, u64, bool) -> (u64, bool) + Send + Sync>;

/// A function of three operands, which is compiled for a whole warp too.
pub trait Ternary: Fn(u64, u64, u64) -> u64 + Send + Sync + 'static {
    fn for_all(&self, operands: [&Lanes; 3], results: &mut Lanes);
}

impl<F: Fn(u64, u64, u64) -> u64 + Send + Sync + 'static> Ternary for F {
    fn for_all(&self, [a, b, c]: [&Lanes; 3], results: &mut Lanes) {
        apply_to_all(self, a, b, c, results)
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
fn apply_to_all<F: Fn(u64, u64, u64) -> u64>(
    eval: &F,
    a: &Lanes,
    b: &Lanes,
    c: &Lanes,
    results: &mut Lanes,
) {
    for lane in 0..32 {
        results[lane] = eval(a[lane], b[lane], c[lane]);
    }
}

pub enum Eval {
    /// Up to three source operands; the missing ones are 0.
    Three(Eval3),
    /// Four source operands, such as `bfi` and `lop3`.
    Four(Eval4),
    Carry {
        eval: EvalCarry,
        reads: bool,
        writes: bool,
    },
}

/// How undefined bits of the inputs reach the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    /// The first `n` operands are data whose bits are only moved; the others steer. Applying the
    /// instruction to the data's undefined masks gives the result's mask.
    Moves(u8),
    And,
    Or,
    /// Bit by bit, as `xor` and `not`.
    Bitwise,
    /// To the same bit and all above it, as `add` and `mul.lo`.
    Upward,
    /// The third operand picks the first (if not 0) or the second.
    Select,
    /// Any undefined bit spoils the whole result.
    All,
}

/// What a checked run looks at besides the flow.
#[derive(Clone, Copy, Debug)]
pub enum Watch {
    Nothing,
    /// The second operand must not be zero, nor the quotient overflow.
    Divisor {
        is_signed: bool,
    },
    /// The second operand must be less than the result's width.
    Shift,
    /// Whether the operands are -0 and +0, between which C++ lets `fmin` and `fmax` take either.
    Zeros,
    /// Whether the operands overflow the signed type.
    Wrap(Signed),
}

#[derive(Clone, Copy, Debug)]
pub enum Signed {
    Sum,
    Difference,
    Negation,
    /// Of the first two operands, plus the third.
    Product,
}

impl Signed {
    /// `bits` is 32 or 64.
    #[inline(always)]
    pub fn wraps(self, bits: u8, operands: [u64; 3]) -> bool {
        let [a, b, c] = operands.map(|it| if bits == 32 { (it as i32).into() } else { it as i64 });
        let fitting =
            |exact: Option<i64>| exact.filter(|&it| bits != 32 || it == i64::from(it as i32));
        let exact = match self {
            Self::Sum => a.checked_add(b),
            Self::Difference => a.checked_sub(b),
            Self::Negation => a.checked_neg(),
            Self::Product => fitting(a.checked_mul(b)).and_then(|product| product.checked_add(c)),
        };
        fitting(exact).is_none()
    }
}

/// The type in which an instruction reads an operand: it decides how a literal is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// Any type that is not `f32` or `f64`, by its width; 1 for a predicate.
    Bits(u8),
    F32,
    F64,
}

pub struct Op {
    pub eval: Eval,
    pub inputs: Vec<Input>,
    /// The result's width; 1 for a predicate.
    pub bits: u8,
    pub flow: Flow,
    pub watch: Watch,
}

impl Op {
    /// An instruction that spreads any undefined bit over its result, and has nothing to watch.
    fn new(
        result: Type,
        inputs: &[Type],
        eval: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Op {
        Op::with_eval(result, inputs, Eval::Three(Box::new(eval)))
    }

    fn with_eval(result: Type, inputs: &[Type], eval: Eval) -> Op {
        let inputs = inputs.iter().map(|input| input.input()).collect();
        Op { eval, inputs, bits: result.width() as u8, flow: Flow::All, watch: Watch::Nothing }
    }

    /// Applies `eval` to each lane of a type that may be packed.
    fn lanewise(
        ty: Type,
        arity: usize,
        eval: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Op {
        let inputs = &[ty; 3][..arity];
        if ty.lanes == 1 {
            return Op::new(ty, inputs, eval);
        }
        let (bits, mask) = (ty.bits, ty.mask());
        Op::new(ty, inputs, move |a, b, c| {
            (eval(a, b, c) & mask) | ((eval(a >> bits, b >> bits, c >> bits) & mask) << bits)
        })
    }

    fn flowing(self, flow: Flow) -> Op {
        Op { flow, ..self }
    }

    fn watching(self, watch: Watch) -> Op {
        Op { watch, ..self }
    }
}

/// The instruction spelt by `words` (`["add", "rn", "f32"]`), if every one of them is known.
pub fn lookup(words: &[&str]) -> Option<Op> {
    Spelling::read(words, |spelling| match spelling.opcode {
        "cvt" if microscaling::is_named(words) => microscaling::lookup(spelling),
        "cvt" => convert::lookup(spelling),
        "setp" | "set" | "selp" | "slct" | "testp" => compare::lookup(spelling),
        "clmad" => bits::carryless(spelling),
        opcode if opcode.starts_with('v') => video::lookup(spelling),
        _ if spelling.has_float_type() => float::lookup(spelling),
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "prmt"
        | "popc" | "clz" | "bfind" | "brev" | "bfe" | "bfi" | "fns" | "bmsk" | "szext" => {
            bits::lookup(spelling)
        }
        _ => integer::lookup(spelling),
    })
}

/// As [`lookup`], for an instruction written with `sources` source operands. Their number is all
/// that tells the three-input `min.f32` and `max.f32` from the usual ones.
pub fn lookup_with_sources(words: &[&str], sources: usize) -> Option<Op> {
    match (words.first(), sources) {
        (Some(&("min" | "max")), 3) => Spelling::read(words, float::extreme_of_three),
        _ => lookup(words).filter(|op| op.inputs.len() == sources),
    }
}

/// For `atom` and `red`, from the operation and type (`["add", "noftz", "f16x2"]`): the value to
/// store, given the old one and the operands. `global` is false for shared memory.
pub fn atomic(words: &[&str], global: bool) -> Option<Op> {
    update::lookup(words, global)
}

/// As [`atomic`], for a bulk or signalled reduction.
pub fn combination(name: &str, element: &str) -> Option<Op> {
    update::lookup(&[name, element], true)
        .or_else(|| update::lookup(&[name, "noftz", element], true))
}
