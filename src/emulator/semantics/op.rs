//! A pure instruction as a closure over its operands, with what a checked run must know about it.

use super::spelling::Type;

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

    pub(super) fn flowing(self, flow: Flow) -> Op {
        Op { flow, ..self }
    }

    pub(super) fn watching(self, watch: Watch) -> Op {
        Op { watch, ..self }
    }
}

pub struct Pure {
    pub eval: Eval,
    /// The bits of each operand that count.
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
        let Op { eval, inputs, bits, flow, watch } = op;
        Self { eval, input_masks, inputs, bits, flow, watch }
    }
}

impl Pure {
    /// With the carry flag clear.
    #[inline(always)]
    pub fn apply(&self, [a, b, c, d]: [u64; 4]) -> u64 {
        match &self.eval {
            Eval::Three(eval) => eval(a, b, c),
            Eval::Four(eval) => eval(a, b, c, d),
            Eval::Carry { eval, .. } => eval(a, b, c, false).0,
        }
    }
}

#[inline(always)]
pub fn low_bits(count: u32) -> u64 {
    u64::MAX.unbounded_shr(64u32.saturating_sub(count))
}
