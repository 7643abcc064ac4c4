//! Integer arithmetic: sums, products, quotients, minima and maxima, dot products and carry chains.

use super::mnemonic::Mnemonic;
use super::types::Type;
use super::{Eval, Flow, Op, Signed, Watch};

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.next_type().filter(|ty| ty.is_integer() && ty.bits >= 16)?;
    let (opcode, mask) = (mnemonic.opcode, ty.mask());
    match opcode {
        "add" if ty.lanes == 2 => return Some(Op::lanewise(ty, 2, |a, b, _| a.wrapping_add(b))),
        "min" | "max" => return Some(min_max(mnemonic, ty)),
        _ if ty.lanes != 1 => return None,
        _ => {}
    }
    let writes_carry = mnemonic.flag("cc");
    if writes_carry || matches!(opcode, "addc" | "subc" | "madc") {
        return carry_chain(mnemonic, ty, writes_carry);
    }
    let op = match opcode {
        "add" | "sub" if ty == Type::S32 && mnemonic.flag("sat") => {
            let sign = if opcode == "add" { 1 } else { -1 };
            Op::new(ty, &[ty; 2], move |a, b, _| {
                ty.saturate(ty.number(a) + sign * ty.number(b)) & mask
            })
        }
        "add" => wrapping(
            Op::new(ty, &[ty; 2], move |a, b, _| a.wrapping_add(b) & mask),
            ty,
            Signed::Sum,
        ),
        "sub" => wrapping(
            Op::new(ty, &[ty; 2], move |a, b, _| a.wrapping_sub(b) & mask),
            ty,
            Signed::Difference,
        ),
        "neg" if ty.is_signed() => wrapping(
            Op::new(ty, &[ty], move |a, _, _| a.wrapping_neg() & mask),
            ty,
            Signed::Negation,
        ),
        "abs" if ty.is_signed() => {
            Op::new(ty, &[ty], move |a, _, _| (ty.extend(a) as i64).unsigned_abs() & mask)
        }
        "sad" => Op::new(ty, &[ty; 3], move |a, b, c| {
            c.wrapping_add(ty.number(a).abs_diff(ty.number(b)) as u64) & mask
        }),
        "mul" | "mad" => product(mnemonic, ty)?,
        "mul24" | "mad24" if ty.bits == 32 => product_of_24_bits(mnemonic, ty)?,
        "div" | "rem" => {
            division(ty, opcode == "rem").with_check(Watch::Divisor { is_signed: ty.is_signed() })
        }
        "dp4a" | "dp2a" if ty.bits == 32 => dot_product(mnemonic, ty)?,
        _ => return None,
    };
    Some(op)
}

/// Sets the propagation and the overflow check of an operation that keeps the low bits of its exact
/// result.
fn wrapping(op: Op, ty: Type, operation: Signed) -> Op {
    op.with_propagation(Flow::Upward).with_check(match ty {
        Type::S32 | Type::S64 => Watch::Overflow(operation),
        _ => Watch::Nothing,
    })
}

fn min_max(mnemonic: &mut Mnemonic, ty: Type) -> Op {
    let (sort_key, mask, is_min) = (ty.sort_key(), ty.mask(), mnemonic.opcode == "min");
    let pick = move |a, b| if (sort_key(a) < sort_key(b)) == is_min { a & mask } else { b & mask };
    if ty.is_signed() && ty.width() == 32 && mnemonic.flag("relu") {
        Op::lanewise(ty, 2, move |a, b, _| ty.number(pick(a, b)).max(0) as u64)
    } else {
        Op::lanewise(ty, 2, move |a, b, _| pick(a, b))
    }
}

fn high_half(ty: Type, a: u64, b: u64) -> u64 {
    (ty.number(a).wrapping_mul(ty.number(b)) >> ty.bits) as u64
}

/// `mul` is `mad` with no third operand, which then reads as 0.
fn product(mnemonic: &mut Mnemonic, ty: Type) -> Option<Op> {
    let arity = if mnemonic.opcode == "mad" { 3 } else { 2 };
    let (inputs, mask) = (&[ty; 3][..arity], ty.mask());
    Some(match mnemonic.one_of(&["lo", "hi", "wide"])? {
        "lo" => wrapping(
            Op::new(ty, inputs, move |a, b, c| a.wrapping_mul(b).wrapping_add(c) & mask),
            ty,
            Signed::Product,
        ),
        "hi" if arity == 3 && ty == Type::S32 && mnemonic.flag("sat") => {
            Op::new(ty, inputs, move |a, b, c| {
                ty.saturate(ty.number(high_half(ty, a, b)) + ty.number(c)) & mask
            })
        }
        "hi" => Op::new(ty, inputs, move |a, b, c| high_half(ty, a, b).wrapping_add(c) & mask),
        _ if ty.bits == 64 => return None,
        _ => {
            let wide = Type { bits: ty.bits * 2, ..ty };
            let inputs = &[ty, ty, wide][..arity];
            match ty {
                Type::S32 => Op::new(wide, inputs, |a, b, c| {
                    c.wrapping_add_signed(i64::from(a as i32) * i64::from(b as i32))
                }),
                Type::U32 => Op::new(wide, inputs, |a, b, c| {
                    c.wrapping_add(u64::from(a as u32) * u64::from(b as u32))
                }),
                _ => Op::new(wide, inputs, move |a, b, c| {
                    ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c) & wide.mask()
                }),
            }
            .with_propagation(Flow::Upward)
        }
    })
}

fn product_of_24_bits(mnemonic: &mut Mnemonic, ty: Type) -> Option<Op> {
    let arity = if mnemonic.opcode == "mad24" { 3 } else { 2 };
    let high = mnemonic.one_of(&["lo", "hi"])? == "hi";
    let saturates = high && arity == 3 && ty.is_signed() && mnemonic.flag("sat");
    let factor = Type { bits: 24, ..ty };
    Some(Op::new(ty, &[ty; 3][..arity], move |a, b, c| {
        let product = factor.number(a) * factor.number(b);
        let sum = (product >> if high { 16 } else { 0 }) + ty.number(c);
        (if saturates { ty.saturate(sum) } else { sum as u64 }) & ty.mask()
    }))
}

/// PTX leaves division by zero unspecified; the hardware sets every bit.
fn division(ty: Type, remainder: bool) -> Op {
    let mask = ty.mask();
    Op::new(ty, &[ty; 2], move |a, b, _| {
        let (a, b) = (ty.extend(a), ty.extend(b));
        mask & match (ty.is_signed(), remainder) {
            _ if b == 0 => u64::MAX,
            (false, false) => a / b,
            (false, true) => a % b,
            (true, false) => (a as i64).wrapping_div(b as i64) as u64,
            (true, true) => (a as i64).wrapping_rem(b as i64) as u64,
        }
    })
}

fn dot_product(mnemonic: &mut Mnemonic, left: Type) -> Option<Op> {
    let right = mnemonic.next_type().filter(|&ty| ty == Type::U32 || ty == Type::S32)?;
    let (terms, skipped) = match mnemonic.opcode {
        "dp4a" => (4, 0),
        _ => (2, if mnemonic.one_of(&["lo", "hi"])? == "hi" { 16 } else { 0 }),
    };
    let (left, right) = (Type { bits: 32 / terms, ..left }, Type { bits: 8, ..right });
    Some(Op::new(Type::B32, &[Type::B32; 3], move |a, b, c| {
        let term = |i| {
            left.extend(a >> (i * left.bits)).wrapping_mul(right.extend(b >> (skipped + i * 8)))
        };
        (0..terms).map(term).fold(c, u64::wrapping_add) & Type::B32.mask()
    }))
}

/// The hardware subtracts by adding the complement, so after a subtraction the flag is set when
/// there was no borrow. That shows only in a chain that mixes sums and differences.
fn carry_chain(mnemonic: &mut Mnemonic, ty: Type, writes: bool) -> Option<Op> {
    if ty.bits < 32 {
        return None;
    }
    let (reads, mask) = (mnemonic.opcode.ends_with('c'), ty.mask());
    let sum = move |a: u64, b: u64, carry: bool| {
        let exact = u128::from(a & mask) + u128::from(b & mask) + u128::from(carry);
        (exact as u64 & mask, exact > mask.into())
    };
    let (arity, eval): (usize, super::EvalCarry) = match mnemonic.opcode {
        "add" | "addc" => (2, Box::new(move |a, b, _, carry| sum(a, b, reads && carry))),
        "sub" | "subc" => (2, Box::new(move |a, b, _, carry| sum(a, !b, !reads || carry))),
        "mad" | "madc" => match mnemonic.one_of(&["lo", "hi"])? {
            "lo" => (3, Box::new(move |a, b, c, carry| sum(a.wrapping_mul(b), c, reads && carry))),
            _ => (3, Box::new(move |a, b, c, carry| sum(high_half(ty, a, b), c, reads && carry))),
        },
        _ => return None,
    };
    Some(Op::with_eval(ty, &[ty; 3][..arity], Eval::Carry { eval, reads, writes }))
}
