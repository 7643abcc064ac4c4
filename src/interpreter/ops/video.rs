//! The video instructions, scalar and SIMD, on whole operands. The decoder applies selectors.

use super::Op;
use super::bits::count_limit;
use super::compare::Relation;
use super::spelling::{Class, Spelling, Type};

/// The operation on one pair of lanes, before saturation.
type Primary = Box<dyn Fn(i128, i128) -> i128>;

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
    let primary = primary(spelling, name, lanes)?;
    let saturates = name != "vset" && spelling.flag("sat");
    // Unlike the manual, the hardware lets a whole unsigned word wrap at the top.
    let wraps_above = result == Type::U32;
    let lane = move |a: u64, b: u64, index: u32| {
        let place = index * result.bits;
        let exact = primary(left.number(a >> place), right.number(b >> place));
        if saturates && !(wraps_above && exact > 0) { result.saturate(exact) } else { exact as u64 }
    };
    let (word, mask) = (Type::B32, Type::B32.mask());
    Some(if spelling.flag("add") {
        Op::new(word, &[word; 3], move |a, b, c| {
            (0..lanes).map(|index| lane(a, b, index)).fold(c, u64::wrapping_add) & mask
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
        let arity = if lanes == 1 { 2 } else { 3 };
        Op::new(word, &[word; 3][..arity], move |a, b, _| {
            (0..lanes)
                .map(|index| (lane(a, b, index) & result.mask()) << (index * result.bits))
                .sum()
        })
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
