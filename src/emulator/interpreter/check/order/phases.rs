//! The happens-before edges that an mbarrier or a cluster barrier creates.

use super::clock::Clock;
use super::clock_set::{ClockSet, Ordering};
use super::thread_clocks::ThreadSync;
use crate::emulator::interpreter::check::ids::Epoch;
use crate::emulator::interpreter::program::Scope;

/// What was done before a barrier in memory, or a cluster's, opened.
#[derive(Default)]
pub struct PhaseClocks {
    /// From the barrier's own block, and from the rest of the cluster.
    current: [ClockSet; 2],
    completed: [ClockSet; 2],
}

impl PhaseClocks {
    /// The thread is `within` that scope of those who wait. `release` is the scope of an arrival that
    /// releases, and `now` a fresh time.
    pub fn arrive(
        &mut self,
        sync: &mut ThreadSync,
        within: Scope,
        release: Option<Scope>,
        now: u32,
    ) {
        self.current[usize::from(within > Scope::Block)]
            .join(&sync.arrival_clocks(within, release, now));
    }

    pub fn include(&mut self, (agent, time): Epoch) {
        self.current[0].add(Ordering::Full, &Clock::of_thread(agent, time + 1));
    }

    pub fn complete(&mut self) {
        self.completed = self.current.clone();
    }

    pub fn acquire(&self, sync: &mut ThreadSync, acquire: Option<Scope>) {
        sync.acquire_from_barrier(&self.completed[0], Scope::Block, acquire);
        sync.acquire_from_barrier(&self.completed[1], Scope::Cluster, acquire);
    }
}
