//! The state that the blocks of a cluster share. A launch without clusters has one block in each.

use super::barrier::PhaseBarrier;
use super::location::ObjectOffset;
use super::region::Region;
use crate::emulator::interpreter::check::{Object, ThreadId};
use crate::emulator::interpreter::program::SiteId;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// What the blocks of a cluster have in common.
pub struct ClusterContext<W> {
    /// Every object of the first block, then of the next.
    pub shared: Vec<Region<W>>,
    pub mbarriers: FxHashMap<ObjectOffset, PhaseBarrier>,
    pub barrier: PhaseBarrier,
    /// Counts the changes to either kind of barrier.
    pub events: u64,
    /// Some thread has yielded for another reason than such a barrier.
    pub has_runnable_thread: bool,
    /// The latest wait in vain, at a barrier in memory or else the cluster's. One that lacks bytes is kept.
    pub failed_wait: Option<(ThreadId, SiteId, Option<ObjectOffset>)>,
    /// A bit for each block that has ended.
    pub ended: u32,
    /// By rank and thread: the latest access from outside that no exit is known to follow.
    pub remote_accesses: IndexMap<(usize, ThreadId), (u32, SiteId, Object), FxBuildHasher>,
}

impl<W> Default for ClusterContext<W> {
    fn default() -> Self {
        let (
            shared,
            mbarriers,
            barrier,
            events,
            has_runnable_thread,
            failed_wait,
            ended,
            remote_accesses,
        ) = Default::default();
        Self {
            shared,
            mbarriers,
            barrier,
            events,
            has_runnable_thread,
            failed_wait,
            ended,
            remote_accesses,
        }
    }
}
