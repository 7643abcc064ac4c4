//! Logic, shifts, permutations and bit fields.

use super::mnemonic::Mnemonic;
use super::types::{Class, Type};
use super::{Eval, Flow, Op, Watch, low_bits};

const WORD: u64 = 0xffff_ffff;
/// What `bfind` and `fns` return when there is no such bit.
const NOT_FOUND: u64 = WORD;

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty =
        mnemonic.next_type().filter(|&ty| ty.lanes == 1 && (ty.bits >= 16 || ty == Type::PRED))?;
    let (mask, bits, count) = (ty.mask(), ty.bits, Type::U32);
    Some(match (mnemonic.opcode, ty.class, bits) {
        ("and", Class::Bits, _) => {
            Op::new(ty, &[ty; 2], move |a, b, _| a & b & mask).with_propagation(Flow::And)
        }
        ("or", Class::Bits, _) => {
            Op::new(ty, &[ty; 2], move |a, b, _| (a | b) & mask).with_propagation(Flow::Or)
        }
        ("xor", Class::Bits, _) => {
            Op::new(ty, &[ty; 2], move |a, b, _| (a ^ b) & mask).with_propagation(Flow::Bitwise)
        }
        ("not", Class::Bits, _) => {
            Op::new(ty, &[ty], move |a, _, _| !a & mask).with_propagation(Flow::Bitwise)
        }
        ("cnot", Class::Bits, 16..) => Op::new(ty, &[ty], move |a, _, _| (a & mask == 0).into()),
        ("lop3", Class::Bits, 32) => Op::with_eval(ty, &[ty; 4], Eval::Four(Box::new(truth_table)))
            .with_propagation(Flow::Bitwise),
        ("shl", Class::Bits, 16..) => shift(ty, move |a, by| a.unbounded_shl(by) & mask),
        ("shr", Class::Signed, _) => {
            let unused_bits = 64 - bits;
            shift(ty, move |a, by| {
                ((a << unused_bits) as i64).unbounded_shr(by.saturating_add(unused_bits)) as u64
                    & mask
            })
        }
        ("shr", _, 16..) => shift(ty, move |a, by| (a & mask).unbounded_shr(by)),
        ("shf", Class::Bits, 32) => funnel_shift(mnemonic)?.with_propagation(Flow::Moves(2)),
        ("prmt", Class::Bits, 32) => permutation(mnemonic).with_propagation(Flow::Moves(2)),
        ("popc", Class::Bits, 32..) => {
            Op::new(count, &[ty], move |a, _, _| (a & mask).count_ones().into())
        }
        ("clz", Class::Bits, 32..) => {
            Op::new(count, &[ty], move |a, _, _| ((a & mask).leading_zeros() - (64 - bits)).into())
        }
        ("brev", Class::Bits, 32..) => {
            Op::new(ty, &[ty], move |a, _, _| a.reverse_bits() >> (64 - bits))
                .with_propagation(Flow::Moves(1))
        }
        ("bfind", Class::Signed | Class::Unsigned, 32..) => {
            highest_bit(ty, mnemonic.flag("shiftamt"))
        }
        ("bfe", Class::Signed | Class::Unsigned, 32..) => {
            extract_field(ty).with_propagation(Flow::Moves(1))
        }
        ("bfi", Class::Bits, 32..) => insert_field(ty).with_propagation(Flow::Moves(2)),
        ("fns", Class::Bits, 32) => Op::new(ty, &[ty; 3], nth_set_bit),
        ("bmsk", Class::Bits, 32) => {
            let limit = count_limit(mnemonic)?;
            Op::new(ty, &[ty; 2], move |start, len, _| {
                (low_bits(limit(len)) << limit(start)) & mask
            })
        }
        ("szext", Class::Signed | Class::Unsigned, 32) => {
            let limit = count_limit(mnemonic)?;
            let extend = move |a, len, _| match limit(len) {
                0 => 0,
                bits => Type { bits, ..ty }.extend(a) & mask,
            };
            Op::new(ty, &[ty, count], extend).with_propagation(Flow::Moves(1))
        }
        _ => return None,
    })
}

/// Brings a count of bits into range, as `clamp` or `wrap` says.
pub fn count_limit(mnemonic: &mut Mnemonic) -> Option<impl Fn(u64) -> u32 + Copy + use<>> {
    let kept = if mnemonic.one_of(&["clamp", "wrap"])? == "wrap" { 31 } else { u32::MAX };
    Some(move |count| (count as u32 & kept).min(32))
}

fn truth_table(a: u64, b: u64, c: u64, table: u64) -> u64 {
    let mux = |on: u64, set: u64, clear: u64| (on & set) | (!on & clear);
    let row = |index: u32| (table >> index & 1).wrapping_neg();
    let by_c = |index| mux(c, row(index + 1), row(index));
    mux(a, mux(b, by_c(6), by_c(4)), mux(b, by_c(2), by_c(0))) & WORD
}

fn shift(ty: Type, shifted: impl Fn(u64, u32) -> u64 + Send + Sync + 'static) -> Op {
    Op::new(ty, &[ty, Type::U32], move |a, by, _| shifted(a, by as u32))
        .with_propagation(Flow::Moves(1))
        .with_check(Watch::Shift)
}

fn join(low: u64, high: u64) -> u64 {
    (high << 32) | (low & WORD)
}

fn funnel_shift(mnemonic: &mut Mnemonic) -> Option<Op> {
    let (ty, limit) = (Type::B32, count_limit(mnemonic)?);
    Some(match mnemonic.one_of(&["l", "r"])? {
        "l" => Op::new(ty, &[ty; 3], move |a, b, by| join(a, b) << limit(by) >> 32),
        _ => Op::new(ty, &[ty; 3], move |a, b, by| (join(a, b) >> limit(by)) & WORD),
    })
}

/// `prmt`. Each named mode is a table of four selectors for the generic mode.
fn permutation(mnemonic: &mut Mnemonic) -> Op {
    let selectors: Option<[u64; 4]> = mnemonic.take(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    let ty = Type::B32;
    match selectors {
        Some(all) => Op::new(ty, &[ty; 3], move |a, b, c| permute(a, b, all[c as usize & 3])),
        None => Op::new(ty, &[ty; 3], permute),
    }
}

fn permute(a: u64, b: u64, selector: u64) -> u64 {
    let bytes = join(a, b).to_le_bytes();
    let pick = |position: usize| {
        let nibble = (selector >> (4 * position)) as usize;
        let byte = bytes[nibble & 7];
        if nibble & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes([pick(0), pick(1), pick(2), pick(3)]).into()
}

/// The highest bit that differs from the sign, or the shift that would bring it to the top.
fn highest_bit(ty: Type, as_shift: bool) -> Op {
    Op::new(Type::U32, &[ty], move |a, _, _| {
        let number = ty.number(a);
        match number.max(!number).checked_ilog2() {
            None => NOT_FOUND,
            Some(position) if as_shift => (ty.bits - 1 - position).into(),
            Some(position) => position.into(),
        }
    })
}

fn extract_field(ty: Type) -> Op {
    Op::new(ty, &[ty, Type::U32, Type::U32], move |a, start, len| {
        let field = (ty.number(a) >> (start & 0xff).min(64)) as u64;
        match (len as u32 & 0xff).min(64) {
            0 => 0,
            bits => Type { bits, ..ty }.extend(field) & ty.mask(),
        }
    })
}

fn insert_field(ty: Type) -> Op {
    let insert = move |field: u64, base: u64, start: u64, len: u64| {
        let start = start as u32 & 0xff;
        let position = low_bits(len as u32 & 0xff).unbounded_shl(start);
        ((base & !position) | (field.unbounded_shl(start) & position)) & ty.mask()
    };
    Op::with_eval(ty, &[ty, ty, Type::U32, Type::U32], Eval::Four(Box::new(insert)))
}

fn nth_set_bit(mask: u64, base: u64, offset: u64) -> u64 {
    let (base, offset) = (base & WORD, offset as i32);
    let is_set = |position: &u64| mask >> position & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(NOT_FOUND)
}

/// `clmad`: half of a carry-less product, XORed with the third operand.
pub fn carryless(mnemonic: &mut Mnemonic) -> Option<Op> {
    let half = if mnemonic.one_of(&["lo", "hi"])? == "hi" { 64 } else { 0 };
    let ty = mnemonic.next_type().filter(|ty| ty.bits == 64)?;
    Some(Op::new(ty, &[ty; 3], move |a, b, c| {
        let terms = (0..64).filter(|bit| b >> bit & 1 == 1).map(|bit| u128::from(a) << bit);
        (terms.fold(0, |sum, term| sum ^ term) >> half) as u64 ^ c
    }))
}

#[cfg(test)]
mod tests {
    use crate::emulator::semantics::Pure;

    #[test]
    fn a_carryless_product_adds_its_terms_by_exclusive_or() {
        let of = |half, operands| {
            Pure::from(super::super::lookup(&["clmad", half, "u64"]).unwrap()).apply(operands)
        };
        assert_eq!(of("lo", [0b11, 0b11, 0b1000, 0]), 0b1101);
        assert_eq!(of("hi", [u64::MAX, u64::MAX, 1, 0]), 0x5555_5555_5555_5554);
    }
}
