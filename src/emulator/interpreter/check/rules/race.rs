//! Race detection: checks each access to shared or global memory against the earlier ones, and records it.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::ThreadSync;
use crate::emulator::interpreter::check::state::{
    AccessKind, AccessRecord, Checker, Conflict, History, MemoryAccess, ShadowCell,
};
use crate::findings::Kind;

impl Checker<'_> {
    #[inline(always)]
    pub fn plain_access(
        &mut self,
        sync: &ThreadSync,
        history: &mut History,
        access: &MemoryAccess,
    ) {
        let (record, bytes_before) = (access.record(sync), history.bytes());
        if self.watches(access.object) {
            self.check_full_history(sync, history, access, record);
        }
        for cell in history.cells(access.offset, access.len) {
            if self.restrict.is_active() {
                self.check_restrict_exchange(sync, cell, access);
            }
            if let Some((agent, _)) = access.by {
                self.check_proxy_fence(sync, cell, access, agent);
            }
            if access.writes {
                self.plain_write(sync, cell, access, record);
            } else {
                self.plain_read(sync, cell, access, record);
            }
        }
        self.history_bytes += history.bytes() - bytes_before;
    }

    /// A volatile or atomic access, which may serve as a flag. `now` is a fresh time.
    pub fn strong_access(
        &mut self,
        sync: &mut ThreadSync,
        history: &mut History,
        access: &MemoryAccess,
        now: u32,
    ) {
        if access.reads
            && let Some(released) = history.released(access.offset, sync)
        {
            sync.acquire((access.object, access.offset), access.order, &released);
            self.contention.has_acquired = true;
        }
        let (record, bytes_before) = (access.record(sync), history.bytes());
        if self.watches(access.object) {
            self.check_full_history(sync, history, access, record);
        }
        self.contention.has_order_sensitive_atomic |=
            record.kind.is_atomic() && access.reads && !access.is_order_free;
        let mut new_strong = 0;
        for (index, cell) in history.cells(access.offset, access.len).iter_mut().enumerate() {
            if self.restrict.is_active() {
                self.check_restrict_exchange(sync, cell, access);
            }
            new_strong += usize::from(cell.strong.is_none());
            if index == 0 && self.report.program.has_volatile && access.by.is_none() {
                self.check_publication(
                    sync,
                    cell.strong.get_or_insert_default(),
                    (access, record),
                    now,
                );
            }
            self.check_strong_cell(sync, cell, access, record);
        }
        history.count_strong_cell(new_strong);
        if access.writes {
            let released = sync.release((access.object, access.offset), access.order, now);
            history.release(access.offset, sync, &released, access.reads);
        }
        self.history_bytes += history.bytes() - bytes_before;
    }

    #[inline(always)]
    fn plain_read(
        &mut self,
        sync: &ThreadSync,
        cell: &mut ShadowCell,
        access: &MemoryAccess,
        record: AccessRecord,
    ) {
        if !cell.write.precedes(sync) {
            let is_benign = cell.write.kind == AccessKind::SameValueStore;
            self.report_conflict(sync, access, [(cell.write, true), (record, false)], is_benign);
        }
        if cell.strong.is_some() {
            self.plain_after_strong(sync, cell, access, record);
        }
        sync.record_read_site(record.site);
        cell.reads.add(record, sync);
    }

    #[inline(always)]
    fn plain_write(
        &mut self,
        sync: &ThreadSync,
        cell: &mut ShadowCell,
        access: &MemoryAccess,
        mut record: AccessRecord,
    ) {
        if !cell.write.precedes(sync) {
            self.report_conflict(
                sync,
                access,
                [(cell.write, true), (record, true)],
                access.is_silent,
            );
            if access.is_silent {
                record.kind = AccessKind::SameValueStore;
            }
        }
        if cell.reads.may_hide_a_race(sync) {
            self.suspect_page(access);
        }
        for read in cell.reads.members().filter(|read| !read.precedes(sync)) {
            self.report_conflict(
                sync,
                access,
                [(*read, false), (record, true)],
                record.kind == AccessKind::SameValueStore,
            );
        }
        if cell.strong.is_some() {
            self.plain_after_strong(sync, cell, access, record);
        }
        cell.write = record;
        cell.reads.clear();
    }

    fn plain_after_strong(
        &mut self,
        sync: &ThreadSync,
        cell: &mut ShadowCell,
        access: &MemoryAccess,
        now: AccessRecord,
    ) {
        let Some(strong) = &mut cell.strong else { return };
        if !strong.has_observed_all_updates(sync, access.writes) {
            for &(mut write) in strong.writes.members() {
                // What no volatile or atomic access has read is data, and no flag.
                write.time += u32::from(write.is_backdated && strong.observer.is_none());
                if !write.precedes(sync) {
                    self.report_conflict(
                        sync,
                        access,
                        [(write, true), (now, access.writes)],
                        false,
                    );
                }
            }
            if strong.writes.may_hide_a_race(sync) {
                self.suspect_page(access);
            }
        }
        if access.writes {
            for read in strong.reads.members().filter(|read| !read.precedes(sync)) {
                self.report_conflict(sync, access, [(*read, false), (now, true)], false);
            }
            if strong.reads.may_hide_a_race(sync) {
                self.suspect_page(access);
            }
            **strong = Default::default();
        }
    }

    fn check_strong_cell(
        &mut self,
        sync: &ThreadSync,
        cell: &mut ShadowCell,
        access: &MemoryAccess,
        record: AccessRecord,
    ) {
        let now = (record, access.writes);
        if !cell.write.precedes(sync) {
            self.report_conflict(sync, access, [(cell.write, true), now], false);
        }
        if access.rechecks {
            // A global seed may be from before a barrier, if nobody has read it since.
            let latest = cell.reads.latest;
            let is_seed = matches!(access.object, Object::Global(_))
                && latest.thread == sync.id
                && latest.time != 0;
            self.deferred
                .rechecked
                .extend(is_seed.then_some(latest.site).or(cell.reads.recent_read_site(sync)));
        }
        let strong = cell.strong.get_or_insert_default();
        let is_mixed = std::mem::replace(&mut strong.size, access.element) != access.element;
        // Two volatile accesses are no flag and its reset, so their true times count.
        let is_unordered = |earlier: &&AccessRecord| {
            let are_volatile = [earlier.kind, record.kind] == [AccessKind::Volatile; 2];
            !sync.follows(
                earlier.thread,
                earlier.time + u32::from(earlier.is_backdated && are_volatile),
            )
        };
        for write in strong.writes.members().filter(is_unordered) {
            self.record_contention(sync, access, [(*write, true), now], is_mixed);
        }
        if access.writes {
            if cell.reads.may_hide_a_race(sync) {
                self.suspect_page(access);
            }
            for read in cell.reads.members().filter(|read| !read.precedes(sync)) {
                self.report_conflict(sync, access, [(*read, false), now], false);
            }
            for read in strong.reads.members().filter(is_unordered) {
                self.record_contention(sync, access, [(*read, false), now], is_mixed);
            }
            strong.writes.add(record, sync);
        } else {
            strong.reads.add(record, sync);
        }
        strong.observer = access.reads.then_some(sync.id);
    }

    /// Two strong accesses in no order.
    #[inline]
    fn record_contention(
        &mut self,
        sync: &ThreadSync,
        access: &MemoryAccess,
        accesses: [(AccessRecord, bool); 2],
        is_mixed: bool,
    ) {
        let [(first, _), (second, _)] = accesses;
        let (kinds, sites) = ([first.kind, second.kind], [first.site, second.site]);
        let distance = first.thread.distance(second.thread);
        if is_mixed {
            Conflict::new(access, accesses).add_to(&mut self.report, Kind::MixedSizeRace);
        }
        let is_too_narrow = kinds.contains(&AccessKind::BlockAtomic)
            || kinds.contains(&AccessKind::ClusterAtomic)
                && !self.report.share_a_cluster(first.thread, second.thread);
        if distance == 2 && is_too_narrow {
            self.report_conflict(sync, access, accesses, false);
        } else if kinds != [AccessKind::Volatile; 2] {
            self.contention.atomic.get_or_insert(sites);
            if kinds.contains(&AccessKind::Volatile) {
                self.contention.mixed_with_atomic.get_or_insert(sites);
            }
            if distance == 2 && second.kind == AccessKind::Volatile && !access.writes {
                self.contention.early_read.get_or_insert(sites);
            }
        } else {
            self.contention.volatile.get_or_insert(sites);
        }
    }
}
