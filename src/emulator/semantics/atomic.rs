//! What `atom` and `red` store. The first input is the old value, and the operands follow.

use super::arithmetic::Operation;
use super::format::Format;
use super::mnemonic::Mnemonic;
use super::types::{Class, Type};
use super::{Flow, Op};

/// Looks up `atom` or `red` by its operation and type (`["add", "noftz", "f16x2"]`). The result
/// computes the value to store from the old one and the operands. `global` is false for shared
/// memory.
pub fn atomic(words: &[&str], global: bool) -> Option<Op> {
    match *words {
        // Only in global memory, where the cache does the addition, are subnormals flushed.
        ["add", "f32"] if global => super::lookup(&["add", "ftz", "f32"]),
        ["add", "f64"] if global => Some(Op::new(Type::F64, &[Type::F64; 2], sum_in_cache)),
        // Counters are meant to wrap, so there is no overflow check.
        ["add", "s32"] => super::lookup(&["add", "u32"]),
        ["add", "s64"] => super::lookup(&["add", "u64"]),
        ["add", "u32" | "u64" | "f32" | "f64"]
        | ["min" | "max", "u32" | "s32" | "u64" | "s64"]
        | ["and" | "or" | "xor", "b32" | "b64"] => super::lookup(words),
        [opcode @ ("add" | "min" | "max"), "noftz", ty @ ("f16" | "f16x2" | "bf16" | "bf16x2")] => {
            super::lookup(&[opcode, ty])
        }
        _ => Mnemonic::read(words, atomic_only),
    }
}

/// Like [`atomic`], for the reduction of `cp.reduce.async.bulk`, `red.async` or `sured`.
pub fn combination(name: &str, element: &str) -> Option<Op> {
    atomic(&[name, element], true).or_else(|| atomic(&[name, "noftz", element], true))
}

/// The cache propagates a NaN unchanged, whereas a multiprocessor would make it quiet.
fn sum_in_cache(old: u64, operand: u64, _: u64) -> u64 {
    let nan = [operand, old].into_iter().find(|&bits| Format::F64.is_nan(bits));
    nan.unwrap_or_else(|| Operation::Add.double(old, operand, 0))
}

/// The operations that no pure instruction has.
fn atomic_only(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.register_type()?;
    let mask = ty.mask();
    Some(match (mnemonic.opcode, ty.class) {
        ("exch", Class::Bits) => {
            Op::new(ty, &[ty; 2], move |_, new, _| new & mask).with_propagation(Flow::Moves(2))
        }
        ("cas", Class::Bits) => Op::new(ty, &[ty; 3], move |old, expected, new| {
            mask & if (old ^ expected) & mask == 0 { new } else { old }
        }),
        ("inc", _) if ty == Type::U32 => {
            Op::new(
                ty,
                &[ty; 2],
                move |old, limit, _| {
                    if old & mask >= limit & mask { 0 } else { (old & mask) + 1 }
                },
            )
        }
        ("dec", _) if ty == Type::U32 => Op::new(ty, &[ty; 2], move |old, limit, _| {
            (old & mask).wrapping_sub(1).min(limit & mask)
        }),
        _ => return None,
    })
}
