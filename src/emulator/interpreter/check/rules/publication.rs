//! Finds volatile data that is published through a flag without the fences that this needs.
//!
//! Volatile accesses need no order among themselves, since they may be flags. An access counts as
//! data if, wherever nothing else orders it with a write, a flag at another address does. That can
//! happen by chance, as with indices drawn from a work queue, so it must hold under several schedules.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::{Ordering, ThreadSync};
use crate::emulator::interpreter::check::state::{
    AccessKind, AccessRecord, Checker, Conflict, LastWrite, MemoryAccess, StrongAccesses,
};
use crate::findings::Kind;

/// How many places are kept at which a volatile store meets another write.
const MAX_OVERWRITES: usize = 1 << 12;

impl StrongAccesses {
    /// Whether this thread has read the latest write, or follows one that has.
    fn is_observed_by(&self, sync: &ThreadSync) -> bool {
        let read = self.reads.latest;
        // An empty record has the first thread's number, and time 0.
        let has_read_it = read.time != 0 && Some(read.thread) == self.observer;
        self.observer == Some(sync.id) || has_read_it && read.precedes(sync)
    }
}

impl Checker<'_> {
    /// `now` is a fresh time.
    pub fn check_publication(
        &mut self,
        sync: &mut ThreadSync,
        strong: &mut StrongAccesses,
        (access, record): (&MemoryAccess, AccessRecord),
        now: u32,
    ) {
        // A read that no flag keeps before this write did not wait for its turn.
        let is_signalled = |it: &AccessRecord| {
            it.precedes(sync)
                || sync.would_follow_with_fence(Ordering::Full, it.thread, it.time)
                || sync.knows(Ordering::Signalled, it.thread, it.time)
        };
        for read in strong.reads.members().filter(|read| access.writes && !is_signalled(read)) {
            self.publications.flags.insert((read.site, access.object));
        }
        let is_observed = strong.is_observed_by(sync);
        if let Some(last) = &mut strong.last_write
            && last.record.thread != sync.id
        {
            let (thread, time) = (last.record.thread, last.before.time);
            let is_volatile =
                [last.record, record].iter().any(|it| it.kind == AccessKind::Volatile);
            let is_ordered = sync.follows(thread, time)
                || matches!(access.object, Object::Shared(_))
                    && sync.knows(Ordering::SharedMemory, thread, time);
            if is_volatile && !is_ordered && !is_observed {
                self.classify_publication(sync, last, (access, record));
            }
            if access.reads && strong.observer != Some(sync.id) {
                sync.observe(&last.before);
            }
        }
        if access.writes {
            let is_flag = strong.last_write.as_ref().is_some_and(|last| last.is_flag);
            strong.last_write =
                Some(Box::new(LastWrite { record, before: sync.snapshot(now), is_flag }));
        }
    }

    fn classify_publication(
        &mut self,
        sync: &ThreadSync,
        last: &mut LastWrite,
        (access, record): (&MemoryAccess, AccessRecord),
    ) {
        let (thread, time, sites) =
            (last.record.thread, last.before.time, [last.record.site, access.site]);
        let lacks_only_acquire = sync.would_follow_with_fence(Ordering::Full, thread, time);
        if !lacks_only_acquire && !sync.knows(Ordering::Signalled, thread, time) {
            last.is_flag = true;
            self.publications.flags.extend(sites.map(|site| (site, access.object)));
            if let Object::Global(buffer) = access.object
                && access.writes
                && !access.is_silent
                && self.overwrites.len() < MAX_OVERWRITES
            {
                self.overwrites.entry((buffer, access.offset)).or_insert((access.len, sites));
            }
            return;
        }
        // An atomic whose result is used may be a lock's, which is tried until it is free.
        let uses_data = record.kind == AccessKind::Volatile || access.is_order_free;
        if uses_data && !last.is_flag && !access.is_silent {
            let kind = match (lacks_only_acquire, access.reads) {
                // The programming guide has relied on volatile loads in place of the second fence.
                (true, true) => Kind::UnfencedVolatile,
                (true, false) => Kind::UnfencedRead,
                (false, _) => Kind::MissingFence,
            };
            let conflict = Conflict::new(access, [(last.record, true), (record, access.writes)]);
            let suspect = self.publications.suspects.entry((kind, sites, access.object));
            suspect.or_insert_with(|| conflict.detail(&self.report, kind));
        }
    }

    /// Call it once all schedules have run.
    pub fn report_publications(&mut self) {
        for (&(kind, sites, object), detail) in &self.publications.suspects {
            if !self.publications.has_a_flag(sites, object) {
                self.report.add(kind, sites, |_| detail.clone());
            }
        }
    }
}
