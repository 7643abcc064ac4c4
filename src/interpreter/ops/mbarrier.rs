//! The state of a barrier in memory, whose layout PTX leaves open: from the lowest bit, the
//! arrivals still to come, the arrivals of a whole phase, and the number of the phase.

use super::Op;
use super::spelling::Type;

const COUNT_BITS: u32 = 20;
const COUNT: u64 = (1 << COUNT_BITS) - 1;

fn state(pending: u64, expected: u64, phase: u64) -> u64 {
    (pending & COUNT) | (expected & COUNT) << COUNT_BITS | phase << (2 * COUNT_BITS)
}

fn phase(state: u64) -> u64 {
    state >> (2 * COUNT_BITS)
}

/// From the arrivals of a phase.
pub fn initial() -> Op {
    Op::new(Type::S64, &[Type::U32], |count, _, _| state(count, count, 0))
}

/// From the state and a number of arrivals, which later phases lose if they `drop` out.
pub fn arrival(drops: bool) -> Op {
    Op::new(Type::S64, &[Type::S64, Type::U32], move |old, count, _| {
        let expected = (old >> COUNT_BITS).wrapping_sub(if drops { count } else { 0 });
        match old.wrapping_sub(count) & COUNT {
            0 => state(expected, expected, phase(old) + 1),
            pending => state(pending, expected, phase(old)),
        }
    })
}

/// From the state, and either an earlier state or the parity of its phase.
pub fn has_passed(by_parity: bool) -> Op {
    let earlier = if by_parity { Type::U32 } else { Type::S64 };
    Op::new(Type::PRED, &[Type::S64, earlier], move |now, then, _| {
        u64::from(if by_parity { (phase(now) ^ then) & 1 == 1 } else { phase(now) != phase(then) })
    })
}
