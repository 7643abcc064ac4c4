//! The scalar and SIMD video instructions, on whole operands. The decoder applies the sources'
//! selectors, and passes the destination's selector and any minus signs as extra modifiers.

use super::Op;
use super::bits::count_limit;
use super::compare::Relation;
use super::mnemonic::Mnemonic;
use super::types::{Class, Type};

/// The operation on one pair of lanes, before saturation.
type LaneOperation = Box<dyn Fn(i128, i128) -> i128 + Send + Sync>;

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    let opcode = mnemonic.opcode;
    let (name, lanes) = match (opcode.strip_suffix('2'), opcode.strip_suffix('4')) {
        (Some(name), _) => (name, 2),
        (_, Some(name)) => (name, 4),
        _ => (opcode, 1),
    };
    let mut lane_type = || {
        let ty = mnemonic.next_type().filter(|&ty| ty == Type::U32 || ty == Type::S32)?;
        Some(Type { bits: 32 / lanes, ..ty })
    };
    let result = if name == "vset" { Type { bits: 32 / lanes, ..Type::U32 } } else { lane_type()? };
    let (left, right) = (lane_type()?, lane_type()?);
    if name == "vmad" {
        return Some(multiply_add(mnemonic, [left, right]));
    }
    let selector = mnemonic.take(|word| word.strip_prefix("into:")?.split_at_checked(1));
    let picks = |index: &u32| {
        selector.is_none_or(|(_, picks)| picks.chars().any(|pick| pick.to_digit(4) == Some(*index)))
    };
    let chosen: Vec<u32> = (0..4).filter(picks).collect();
    // A scalar variant may write just a part of its result.
    let part = selector.filter(|_| lanes == 1).map(|(size, _)| if size == "b" { 8 } else { 16 });
    let result = Type { bits: part.unwrap_or(result.bits), ..result };
    let chosen: Vec<u32> = chosen.into_iter().filter(|index| index * result.bits < 32).collect();
    let lane_operation = lane_operation(mnemonic, name, lanes)?;
    let saturates = name != "vset" && mnemonic.flag("sat");
    // The hardware's results for these follow neither the manual nor any rule that we know.
    if part.is_some() && (saturates || selector == Some(("h", "1"))) {
        return None;
    }
    // Unlike the manual, the hardware lets a whole unsigned word wrap at the top.
    let wraps_above = result == Type::U32;
    let lane = move |a: u64, b: u64, index: u32| {
        let shift = if lanes == 1 { 0 } else { index * result.bits };
        let exact = lane_operation(left.number(a >> shift), right.number(b >> shift));
        if saturates && !(wraps_above && exact > 0) { result.saturate(exact) } else { exact as u64 }
    };
    let (word, mask) = (Type::B32, Type::B32.mask());
    Some(if mnemonic.flag("add") {
        Op::new(word, &[word; 3], move |a, b, c| {
            chosen.iter().map(|&index| lane(a, b, index)).fold(c, u64::wrapping_add) & mask
        })
    } else if matches!(opcode, "vadd" | "vsub" | "vmin" | "vmax")
        && !saturates
        && let Some(min_or_max) = mnemonic.one_of(&["min", "max"])
    {
        let pick = if min_or_max == "min" { i128::min } else { i128::max };
        // Unlike the manual, the hardware truncates a sum to a word and sign-extends it.
        let truncated = if matches!(opcode, "vadd" | "vsub") { Type::S32 } else { result };
        Op::new(word, &[word; 3], move |a, b, c| {
            let first = Type { bits: 64, ..result }.number(truncated.extend(lane(a, b, 0)));
            pick(first, result.number(c)) as u64 & mask
        })
    } else {
        // The SIMD variants have a third operand even where no lane is taken from it.
        let arity = if lanes == 1 && part.is_none() { 2 } else { 3 };
        Op::new(word, &[word; 3][..arity], move |a, b, c| {
            chosen.iter().fold(c & mask, |merged, &index| {
                let lane_mask = result.mask() << (index * result.bits);
                (merged & !lane_mask) | ((lane(a, b, index) << (index * result.bits)) & lane_mask)
            })
        })
    })
}

fn multiply_add(mnemonic: &mut Mnemonic, [left, right]: [Type; 2]) -> Op {
    let [plus_one, saturates, negates_product, negates_c] =
        ["po", "sat", "minus:ab", "minus:c"].map(|word| mnemonic.flag(word));
    let scale = mnemonic
        .take(|word| word.strip_prefix("shr")?.parse().ok().filter(|&by: &u32| by < 16))
        .unwrap_or(0);
    let is_signed = left.is_signed() || right.is_signed() || negates_product || negates_c;
    let result = if is_signed { Type::S32 } else { Type::U32 };
    let sign = |negates| if negates { -1 } else { 1 };
    Op::new(Type::B32, &[Type::B32; 3], move |a, b, c| {
        // Unlike the manual, the hardware takes every word as signed, and shifts an unsigned sum as such.
        let [a, b, c] = [a, b, c].map(|word| Type::S32.number(word));
        let sum = sign(negates_product) * a * b + sign(negates_c) * c + i128::from(plus_one);
        let exact = if is_signed || scale == 0 { sum } else { (sum as u64).into() } >> scale;
        Type::B32.mask() & if saturates { result.saturate(exact) } else { exact as u64 }
    })
}

fn lane_operation(mnemonic: &mut Mnemonic, name: &str, lanes: u32) -> Option<LaneOperation> {
    Some(match name {
        "vadd" => Box::new(|a, b| a + b),
        "vsub" => Box::new(|a, b| a - b),
        "vabsdiff" => Box::new(|a, b| (a - b).abs()),
        "vmin" => Box::new(i128::min),
        "vmax" => Box::new(i128::max),
        "vavrg" if lanes > 1 => Box::new(|a, b| (a + b + i128::from(a + b >= 0)) >> 1),
        "vset" => {
            let relation = mnemonic.take(|word| Relation::parse(word, Class::Signed))?;
            Box::new(move |a, b| relation.holds(a, b).into())
        }
        "vshl" if lanes == 1 => {
            let limit = count_limit(mnemonic)?;
            Box::new(move |a, by| a << limit(by as u64))
        }
        "vshr" if lanes == 1 => {
            let limit = count_limit(mnemonic)?;
            Box::new(move |a, by| a >> limit(by as u64))
        }
        _ => return None,
    })
}
