//! What the PTX interpreter and the SASS simulator both compute: arithmetic, matrix layouts, warp
//! collectives, barrier counters, the address layout and `printf`. It depends on neither.
//!
//! [`lookup`] gives the meaning of a pure instruction. A value is the low bits of a `u64`. Inputs
//! may carry anything above their type's width; a result is zero-extended, or sign-extended where
//! the instruction may write a wider register. A predicate is 0 or 1.

pub mod address;
mod approximate;
mod arithmetic;
mod atomic;
pub mod barrier;
mod bits;
mod compare;
mod convert;
mod float;
mod format;
mod integer;
pub mod matrix;
mod microscaling;
mod mnemonic;
mod op;
pub mod paged;
pub mod printf;
mod types;
mod video;
pub mod warp;

pub use atomic::{atomic, combination};
pub use op::*;
pub use types::Input;

use mnemonic::Mnemonic;

/// Looks up an instruction by its opcode and modifiers (`["add", "rn", "f32"]`). All must be known.
pub fn lookup(words: &[&str]) -> Option<Op> {
    Mnemonic::read(words, |mnemonic| match mnemonic.opcode {
        "cvt" if microscaling::has_narrow_type(words) => microscaling::lookup(mnemonic),
        "cvt" => convert::lookup(mnemonic),
        "setp" | "set" | "selp" | "slct" | "testp" => compare::lookup(mnemonic),
        "clmad" => bits::carryless(mnemonic),
        opcode if opcode.starts_with('v') => video::lookup(mnemonic),
        _ if mnemonic.has_float_type() => float::lookup(mnemonic),
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "prmt"
        | "popc" | "clz" | "bfind" | "brev" | "bfe" | "bfi" | "fns" | "bmsk" | "szext" => {
            bits::lookup(mnemonic)
        }
        _ => integer::lookup(mnemonic),
    })
}

/// As [`lookup`], for an instruction written with `sources` source operands. Their number is all
/// that tells the three-input `min.f32` and `max.f32` from the usual ones.
pub fn lookup_with_sources(words: &[&str], sources: usize) -> Option<Op> {
    match (words.first(), sources) {
        (Some(&("min" | "max")), 3) => Mnemonic::read(words, float::min_max_of_three),
        _ => lookup(words).filter(|op| op.inputs.len() == sources),
    }
}
