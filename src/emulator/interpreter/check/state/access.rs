//! One memory access, as the machine describes it to the checker.

use super::history::{AccessKind, AccessRecord};
use crate::emulator::interpreter::check::ids::{Epoch, Object};
use crate::emulator::interpreter::check::order::ThreadSync;
use crate::emulator::interpreter::check::shadow::Tag;
use crate::emulator::interpreter::program::{Order, SiteId};

/// One access.
#[derive(Clone, Copy)]
pub struct MemoryAccess {
    pub object: Object,
    pub offset: usize,
    pub len: usize,
    pub site: SiteId,
    pub order: Order,
    pub provenance: Tag,
    pub reads: bool,
    pub writes: bool,
    /// It is a library's own write to shared memory, which the user cannot change.
    pub is_internal: bool,
    /// It writes the bytes that were there.
    pub is_silent: bool,
    /// An atomic that makes up for a stale read before it, such as compare-and-swap.
    pub rechecks: bool,
    /// An atomic that leaves the same value in any order, and whose result is not used.
    pub is_order_free: bool,
    pub initialises_barrier: bool,
    /// The bytes that are accessed as one.
    pub element: u8,
    /// The agent that makes it, at the thread's request.
    pub by: Option<Epoch>,
}

impl MemoryAccess {
    #[inline(always)]
    pub fn record(&self, sync: &ThreadSync) -> AccessRecord {
        let kind = if self.initialises_barrier {
            AccessKind::BarrierInit
        } else {
            AccessKind::of(self.order)
        };
        let (site, provenance) = (self.site, self.provenance.0 as u16);
        let is_backdated = self.by.is_none() && !kind.is_plain() && sync.has_just_fenced();
        let (thread, time) = self.by.unwrap_or((sync.id, sync.time - u32::from(is_backdated)));
        AccessRecord { thread, time, site, kind, is_backdated, provenance }
    }
}
