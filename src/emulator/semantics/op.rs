//! A pure instruction as a closure over its operands, with what a checked run must know about it.

use super::types::{Input, Type};

/// A value for each lane of a warp.
pub type Lanes = [u64; 32];

pub type Eval3 = Box<dyn Ternary>;
pub type Eval4 = Box<dyn Fn(u64, u64, u64, u64) -> u64 + Send + Sync>;
/// Takes the carry flag as its last argument, and returns the result and the new flag.
pub type EvalCarry = Box<dyn Fn(u64, u64, u64, bool) -> (u64, bool) + Send + Sync>;

/// A function of three operands, with a vectorised version for a whole warp.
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
    /// The first `n` operands are data whose bits are only moved; the others control how. Applying
    /// the instruction to the data's undefined masks gives the result's mask.
    Moves(u8),
    And,
    Or,
    /// Bit by bit, as `xor` and `not`.
    Bitwise,
    /// To the same bit and all above it, as `add` and `mul.lo`.
    Upward,
    /// The third operand picks the first (if not 0) or the second.
    Select,
    /// Any undefined input bit makes the whole result undefined.
    All,
}

/// What a checked run tests an instruction's operands for, apart from undefined bits.
#[derive(Clone, Copy, Debug)]
pub enum Watch {
    Nothing,
    /// The second operand must not be zero, nor the quotient overflow.
    Divisor {
        is_signed: bool,
    },
    /// The second operand must be less than the result's width.
    Shift,
    /// Notes the operands -0 and +0, for which C++ lets `fmin` and `fmax` return either.
    OppositeZeros,
    /// Notes an overflow of the signed type.
    Overflow(Signed),
}

#[derive(Clone, Copy, Debug)]
pub enum Signed {
    Sum,
    Difference,
    Negation,
    /// The product of the first two operands, plus the third.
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

/// A pure instruction: operands in, one value out.
pub struct Op {
    pub eval: Eval,
    pub inputs: Vec<Input>,
    /// The result's width; 1 for a predicate.
    pub bits: u8,
    pub flow: Flow,
    pub watch: Watch,
}

impl Op {
    /// An instruction that spreads any undefined bit over its result, and needs no operand check.
    pub(super) fn new(
        result: Type,
        inputs: &[Type],
        eval: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Op {
        Op::with_eval(result, inputs, Eval::Three(Box::new(eval)))
    }

    pub(super) fn with_eval(result: Type, inputs: &[Type], eval: Eval) -> Op {
        let inputs = inputs.iter().map(|input| input.input()).collect();
        Op { eval, inputs, bits: result.width() as u8, flow: Flow::All, watch: Watch::Nothing }
    }

    /// Applies `eval` to each lane of a type that may be packed.
    pub(super) fn lanewise(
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

    pub(super) fn with_propagation(self, propagation: Flow) -> Op {
        Op { flow: propagation, ..self }
    }

    pub(super) fn with_check(self, check: Watch) -> Op {
        Op { watch: check, ..self }
    }
}

/// An [`Op`] with its input masks computed ahead of execution.
pub struct Pure {
    pub eval: Eval,
    /// The bits of each operand that the instruction reads.
    pub input_masks: [u64; 4],
    pub inputs: Vec<Input>,
    pub bits: u8,
    pub flow: Flow,
    pub watch: Watch,
}

impl From<Op> for Pure {
    fn from(op: Op) -> Self {
        let input_masks = std::array::from_fn(|index| match op.inputs.get(index) {
            Some(Input::Bits(bits)) => low_bits((*bits).into()),
            Some(Input::F32) => low_bits(32),
            Some(Input::F64) => low_bits(64),
            None => 0,
        });
        Self {
            eval: op.eval,
            input_masks,
            inputs: op.inputs,
            bits: op.bits,
            flow: op.flow,
            watch: op.watch,
        }
    }
}

impl Pure {
    /// Evaluates the instruction with the carry flag clear.
    #[inline(always)]
    pub fn apply(&self, [a, b, c, d]: [u64; 4]) -> u64 {
        match &self.eval {
            Eval::Three(eval) => eval(a, b, c),
            Eval::Four(eval) => eval(a, b, c, d),
            Eval::Carry { eval, .. } => eval(a, b, c, false).0,
        }
    }
}

/// A mask of the lowest `count` bits, or of all 64 if there are more.
#[inline(always)]
pub fn low_bits(count: u32) -> u64 {
    u64::MAX.unbounded_shr(64u32.saturating_sub(count))
}
