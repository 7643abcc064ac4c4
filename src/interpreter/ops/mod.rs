//! The meaning of PTX's pure instructions: values in, one value out.
//!
//! A value is the low bits of a `u64`. Inputs may carry anything above their type's width; a
//! result is zero-extended, or sign-extended where the instruction may write a wider register.
//! A predicate is 0 or 1.

pub type Eval3 = Box<dyn Fn(u64, u64, u64) -> u64>;
pub type Eval4 = Box<dyn Fn(u64, u64, u64, u64) -> u64>;
/// Takes the carry flag last, and returns the new one second.
pub type EvalCarry = Box<dyn Fn(u64, u64, u64, bool) -> (u64, bool)>;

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
    /// The second operand must not be zero.
    Divisor,
    /// The second operand must be less than the result's width.
    Shift,
    /// Whether these operands overflow the signed type.
    Wrap(fn(u64, u64, u64) -> bool),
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

/// The instruction spelt by `words` (`["add", "rn", "f32"]`), if every one of them is known.
pub fn lookup(_words: &[&str]) -> Option<Op> {
    None
}

/// For `atom` and `red`, from the operation and type (`["add", "noftz", "f16x2"]`): the value to
/// store, given the old one and the operands. `global` is false for shared memory.
pub fn atomic(_words: &[&str], _global: bool) -> Option<Op> {
    None
}
