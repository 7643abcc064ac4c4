//! The happens-before edges that an mbarrier or a cluster barrier creates.

use super::clock::Clock;
use super::clock_set::{Ordering, View};
use super::thread_clocks::Actor;
use crate::emulator::interpreter::check::ids::Stamp;
use crate::emulator::interpreter::program::Scope;

/// What was done before a barrier in memory, or a cluster's, opened.
#[derive(Default)]
pub struct Phases {
    /// From the barrier's own block, and from the rest of the cluster.
    gathering: [View; 2],
    completed: [View; 2],
}

impl Phases {
    /// The thread is `within` that scope of those who wait. `release` is the scope of an arrival that
    /// releases, and `now` a fresh time.
    pub fn arrive(&mut self, actor: &mut Actor, within: Scope, release: Option<Scope>, now: u32) {
        self.gathering[usize::from(within > Scope::Block)]
            .join(&actor.brought(within, release, now));
    }

    pub fn include(&mut self, (agent, time): Stamp) {
        self.gathering[0].add(Ordering::Full, &Clock::of_thread(agent, time + 1));
    }

    pub fn complete(&mut self) {
        self.completed = self.gathering.clone();
    }

    pub fn pass(&self, actor: &mut Actor, acquire: Option<Scope>) {
        actor.learn(&self.completed[0], Scope::Block, acquire);
        actor.learn(&self.completed[1], Scope::Cluster, acquire);
    }
}
