//! A block's named barriers (`BAR`).

use super::warp::{Wait, Warp};
use crate::emulator::sass::instruction::Values;
use crate::emulator::sass::layout::LANES;
use crate::emulator::semantics::barrier::Arrivals;
use crate::emulator::semantics::warp::{Tally, Vote};

/// One of a block's named barriers, since it last completed.
#[derive(Clone, Copy, Default)]
pub struct NamedBarrier {
    /// `None` waits for all threads that have not exited.
    expected_threads: Option<u32>,
    /// The threads that arrived without waiting (`BAR.ARV`).
    passed: usize,
    reduction: Option<Vote>,
    tally: Tally,
}

impl NamedBarrier {
    /// Records one lane. `values` are its barrier number, thread count and predicate.
    pub fn arrive(&mut self, lane: usize, values: &Values, waits: bool, reduction: Option<Vote>) {
        let threads = values[1] as u32;
        // Only whole warps count.
        self.expected_threads = (threads != 0).then_some(threads / 32 * 32);
        self.reduction = reduction;
        self.tally.add(lane, values[2] == 1);
        self.passed += usize::from(!waits);
    }
}

/// Releases the warps at each complete barrier, and returns whether there was one. A warp has arrived
/// once all of its live lanes have.
pub fn release_complete(barriers: &mut [NamedBarrier], warps: &mut [Warp]) -> bool {
    let mut has_released = false;
    let live_warps = warps.iter().filter(|warp| warp.live != 0).count() as u32;
    for (number, barrier) in barriers.iter_mut().enumerate() {
        let is_there = |wait| wait == Wait::Block(number);
        let has_arrived = |warp: &Warp| warp.live != 0 && warp.waiting(is_there) == warp.live;
        let arrived =
            warps.iter().filter(|warp| has_arrived(warp)).count() + barrier.passed.div_ceil(LANES);
        let arrivals =
            Arrivals { warps: arrived as u32, expected_threads: barrier.expected_threads };
        if !arrivals.is_complete(live_warps) {
            continue;
        }
        let NamedBarrier { reduction, tally, .. } = std::mem::take(barrier);
        for warp in warps.iter_mut().filter(|warp| has_arrived(warp)) {
            if let Some(vote) = reduction {
                warp.reduced = tally.result(vote);
            }
            warp.release(is_there);
        }
        has_released = true;
    }
    has_released
}
