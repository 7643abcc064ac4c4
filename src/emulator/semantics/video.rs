//! The video instructions, scalar and SIMD, on whole operands. The decoder applies the selectors of
//! the sources, and spells the destination's selector and any minus signs as further words.

use super::Op;
use super::bits::count_limit;
use super::compare::Relation;
use super::spelling::{Class, Spelling, Type};

/// The operation on one pair of lanes, before saturation.
type Primary = Box<dyn Fn(i128, i128) -> i128 + Send + Sync>;

pub fn lookup(spelling: &mut Spelling) -> Option<Op> {
    let opcode = spelling.opcode;
    let (name, lanes) = match (opcode.strip_suffix('2'), opcode.strip_suffix('4')) {
        (Some(name), _) => (name, 2),
        (_, Some(name)) => (name, 4),
        _ => (opcode, 1),
    };
    let mut lane_type = || {
        let ty = spelling.next_type().filter(|&ty| ty == Type::U32 || ty == Type::S32)?;
        Some(Type { bits: 32 / lanes, ..ty })
    };
    let result = if name == "vset" { Type { bits: 32 / lanes, ..Type::U32 } } else { lane_type()? };
    let (left, right) = (lane_type()?, lane_type()?);
    if name == "vmad" {
        return Some(multiply_add(spelling, [left, right]));
    }
    let selector = spelling.take(|word| word.strip_prefix("into:")?.split_at_checked(1));
    let picks = |index: &u32| {
        selector.is_none_or(|(_, picks)| picks.chars().any(|pick| pick.to_digit(4) == Some(*index)))
    };
    let chosen: Vec<u32> = (0..4).filter(picks).collect();
    // A scalar form may write just a part of its result.
    let part = selector.filter(|_| lanes == 1).map(|(size, _)| if size == "b" { 8 } else { 16 });
    let result = Type { bits: part.unwrap_or(result.bits), ..result };
    let chosen: Vec<u32> = chosen.into_iter().filter(|index| index * result.bits < 32).collect();
    let primary = primary(spelling, name, lanes)?;
    let saturates = name != "vset" && spelling.flag("sat");
    // What the hardware makes of these follows neither the manual nor any rule that we know.
    if part.is_some() && (saturates || selector == Some(("h", "1"))) {
        return None;
    }
    // Unlike the manual, the hardware lets a whole unsigned word wrap at the top.
    let wraps_above = result == Type::U32;
    let lane = move |a: u64, b: u64, index: u32| {
        let place = if lanes == 1 { 0 } else { index * result.bits };
        let exact = primary(left.number(a >> place), right.number(b >> place));
        if saturates && !(wraps_above && exact > 0) { result.saturate(exact) } else { exact as u64 }
    };
    let (word, mask) = (Type::B32, Type::B32.mask());
    Some(if spelling.flag("add") {
        Op::new(word, &[word; 3], move |a, b, c| {
            chosen.iter().map(|&index| lane(a, b, index)).fold(c, u64::wrapping_add) & mask
        })
    } else if matches!(opcode, "vadd" | "vsub" | "vmin" | "vmax")
        && !saturates
        && let Some(extreme) = spelling.one_of(&["min", "max"])
    {
        let pick = if extreme == "min" { i128::min } else { i128::max };
        // Unlike the manual, the hardware cuts a sum to a word and extends its sign.
        let cut = if matches!(opcode, "vadd" | "vsub") { Type::S32 } else { result };
        Op::new(word, &[word; 3], move |a, b, c| {
            let first = Type { bits: 64, ..result }.number(cut.extend(lane(a, b, 0)));
            pick(first, result.number(c)) as u64 & mask
        })
    } else {
        // The SIMD forms name a third operand even where no lane is taken from it.
        let arity = if lanes == 1 && part.is_none() { 2 } else { 3 };
        Op::new(word, &[word; 3][..arity], move |a, b, c| {
            chosen.iter().fold(c & mask, |merged, &index| {
                let place = result.mask() << (index * result.bits);
                (merged & !place) | ((lane(a, b, index) << (index * result.bits)) & place)
            })
        })
    })
}

fn multiply_add(spelling: &mut Spelling, [left, right]: [Type; 2]) -> Op {
    let [plus_one, saturates, negates_product, negates_c] =
        ["po", "sat", "minus:ab", "minus:c"].map(|word| spelling.flag(word));
    let scale = spelling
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

fn primary(spelling: &mut Spelling, name: &str, lanes: u32) -> Option<Primary> {
    Some(match name {
        "vadd" => Box::new(|a, b| a + b),
        "vsub" => Box::new(|a, b| a - b),
        "vabsdiff" => Box::new(|a, b| (a - b).abs()),
        "vmin" => Box::new(i128::min),
        "vmax" => Box::new(i128::max),
        "vavrg" if lanes > 1 => Box::new(|a, b| (a + b + i128::from(a + b >= 0)) >> 1),
        "vset" => {
            let relation = spelling.take(|word| Relation::parse(word, Class::Signed))?;
            Box::new(move |a, b| relation.holds(a, b).into())
        }
        "vshl" if lanes == 1 => {
            let limit = count_limit(spelling)?;
            Box::new(move |a, by| a << limit(by as u64))
        }
        "vshr" if lanes == 1 => {
            let limit = count_limit(spelling)?;
            Box::new(move |a, by| a >> limit(by as u64))
        }
        _ => return None,
    })
}
