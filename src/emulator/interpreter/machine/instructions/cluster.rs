//! The cluster barrier, and addresses in the shared memory of other blocks (`mapa` and `getctarank`).

use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::machine::state::{ExecResult, Pause, ThreadContext, Wait, Word};
use crate::emulator::interpreter::program::{Scope, Space};
use crate::emulator::semantics::address::{SHARED_WINDOW, Target};
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn arrive_in_cluster(&mut self, releases: bool) -> ExecResult<()> {
        let (now, cluster) = (self.block.tick(), &mut self.block.cluster);
        let phase = cluster.barrier.counter.phase();
        if self.thread.cluster_phase.replace(phase) == Some(phase) {
            return Err(self.trap(
                Kind::DivergentBarrier,
                "arrives twice at its cluster's barrier, with no wait between",
            ));
        }
        if W::CHECKED {
            let sync = &mut self.thread.sync;
            let within = if sync.cluster.is_some() { Scope::Cluster } else { Scope::Block };
            cluster.barrier.order.arrive(sync, within, releases.then_some(Scope::Cluster), now);
        }
        cluster.barrier.update(|it| it.arrive(1, false));
        cluster.events += 1;
        Ok(())
    }

    pub fn wait_for_cluster(&mut self) -> Option<Pause> {
        let (site, cluster) = (self.site(), &mut self.block.cluster);
        if self.thread.cluster_phase.is_some_and(|phase| phase != cluster.barrier.counter.phase()) {
            cluster.barrier.order.acquire(&mut self.thread.sync, Some(Scope::Cluster));
            return None;
        }
        cluster.failed_wait.get_or_insert((self.thread.sync.id, site, None));
        (self.thread.pc, self.thread.wait) = (self.thread.pc - 1, Wait::Cluster);
        Some(Pause::Waiting)
    }

    /// Nobody waits for a thread that has exited.
    #[inline(always)]
    pub fn leave_cluster(&mut self) {
        let (own, cluster, thread) = (self.block.rank, &mut self.block.cluster, &*self.thread);
        cluster.barrier.update(|it| it.drop_out(thread.cluster_phase == Some(it.phase())));
        if W::CHECKED && !cluster.remote_accesses.is_empty() {
            cluster.remote_accesses.retain(|&(rank, accessor), (time, ..)| {
                rank != own || !thread.sync.follows_in_practice(accessor, *time)
            });
        }
    }

    /// The same place in the block of `rank`, or with none the rank of the block that it is in.
    pub fn locate(&mut self, pointer: Value, space: Space, rank: Option<Value>) -> Value {
        let shared = u64::from(pointer.bits as u32);
        let Some(rank) = rank else {
            let rank = match self.machine.layout.resolve(SHARED_WINDOW + shared) {
                Target::Remote { rank, .. } => rank,
                _ => self.block.rank,
            };
            return Value { bits: rank as u64, shadow: pointer.shadow.spread() };
        };
        let moved = self.in_block(shared, rank.bits as u32);
        let shadow = pointer
            .shadow
            .within(u32::MAX.into())
            .union(rank.shadow.within(u32::MAX.into()))
            .spread();
        Value { bits: moved + if space == Space::Shared { 0 } else { SHARED_WINDOW }, shadow }
    }

    /// A rank that the cluster lacks gives an address where there is nothing.
    pub fn in_block(&self, shared: u64, rank: u32) -> u64 {
        let is_real = (rank as usize) < self.block.grid.ranks();
        let other = (rank as usize != self.block.rank).then_some(rank.into());
        if is_real { self.machine.layout.in_block(shared, other) } else { 0 }
    }
}
