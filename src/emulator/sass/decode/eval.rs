//! Builds an instruction's action from a closure, or from the PTX instruction that does the same.

use crate::emulator::sass::instruction::{Action, TernaryOp, Values};
use crate::emulator::semantics::{self, Eval};

/// The arithmetic of a PTX instruction, such as `min.s16x2`. Empty modifiers are skipped.
pub fn ptx_eval(mnemonic: &str) -> Option<TernaryOp> {
    let words = Vec::from_iter(mnemonic.split('.').filter(|word| !word.is_empty()));
    match semantics::lookup(&words)?.eval {
        Eval::Three(eval) => Some(eval),
        _ => None,
    }
}

/// An instruction with one result.
pub fn compute(eval: impl Fn(&Values) -> u64 + 'static) -> Option<Action> {
    Some(Action::Compute(Box::new(move |values| [eval(values), 0, 0])))
}

/// An instruction that applies this PTX instruction to its first three sources.
pub fn like_ptx(mnemonic: &str) -> Option<Action> {
    let eval = ptx_eval(mnemonic)?;
    compute(move |&[a, b, c, ..]| eval(a, b, c))
}
