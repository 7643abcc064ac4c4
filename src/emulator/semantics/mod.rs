//! The meaning of PTX's pure instructions: values in, one value out.
//!
//! A value is the low bits of a `u64`. Inputs may carry anything above their type's width; a
//! result is zero-extended, or sign-extended where the instruction may write a wider register.
//! A predicate is 0 or 1.

pub mod address;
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
mod op;
pub mod paged;
pub mod printf;
mod spelling;
mod update;
mod video;
pub mod warp;

pub use op::*;

use spelling::Spelling;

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
