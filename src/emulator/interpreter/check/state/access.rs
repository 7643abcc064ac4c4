//! One memory access, as the machine describes it to the checker.

use super::history::{Manner, Record};
use crate::emulator::interpreter::check::ids::{Object, Stamp};
use crate::emulator::interpreter::check::order::Actor;
use crate::emulator::interpreter::check::shadow::Note;
use crate::emulator::interpreter::program::{Order, SiteId};

/// One access.
#[derive(Clone, Copy)]
pub struct Touch {
    pub object: Object,
    pub offset: usize,
    pub len: usize,
    pub site: SiteId,
    pub order: Order,
    pub through: Note,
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
    pub by: Option<Stamp>,
}

impl Touch {
    #[inline(always)]
    pub fn record(&self, actor: &Actor) -> Record {
        let manner =
            if self.initialises_barrier { Manner::BarrierInit } else { Manner::of(self.order) };
        let (site, through) = (self.site, self.through.0 as u16);
        let is_backdated = self.by.is_none() && !manner.is_plain() && actor.has_just_fenced();
        let (thread, time) = self.by.unwrap_or((actor.id, actor.time - u32::from(is_backdated)));
        Record { thread, time, site, manner, is_backdated, through }
    }
}
