//! The state of a block's named barriers, and of mbarriers.

use crate::emulator::interpreter::check::{PhaseClocks, SyncClocks};
use crate::emulator::interpreter::program::{Barrier, SiteId};
use crate::emulator::semantics::barrier::{Arrivals, BARRIERS, MbarrierCounter};

#[derive(Clone, Copy)]
pub struct Arrival<'p> {
    pub barrier: &'p Barrier,
    pub number: u8,
    /// None for the whole block.
    pub threads: Option<u32>,
}

#[derive(Default)]
pub struct Barriers(pub [NamedBarrier; BARRIERS]);

/// The arrivals at one barrier since it last opened.
#[derive(Default)]
pub struct NamedBarrier {
    pub arrivals: Arrivals,
    /// A bit for each warp that has arrived, and for each that waits.
    pub arrived: u32,
    pub waiting: u32,
    /// What those who did not wait, or came for a part of the block, brought with them.
    pub clocks: SyncClocks,
}

/// An mbarrier or a cluster's barrier, with what the checker needs to know about it.
#[derive(Default)]
pub struct PhaseBarrier {
    pub counter: MbarrierCounter,
    /// The site of the last `expect_tx`, or else of the initialisation.
    pub site: SiteId,
    pub order: PhaseClocks,
}

impl PhaseBarrier {
    pub fn new(expected: u32, site: SiteId) -> Self {
        Self { counter: MbarrierCounter::new(expected), site, order: PhaseClocks::default() }
    }

    /// Applies `change`, which returns whether it completed the phase.
    #[inline(always)]
    pub fn update(&mut self, change: impl FnOnce(&mut MbarrierCounter) -> bool) {
        if change(&mut self.counter) {
            self.order.complete();
        }
    }
}
