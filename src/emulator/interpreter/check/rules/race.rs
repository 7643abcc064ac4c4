//! Race detection: checks each access to shared or global memory against the earlier ones, and records it.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::Actor;
use crate::emulator::interpreter::check::state::{
    Cell, Checker, Clash, History, Manner, Record, Touch,
};
use crate::findings::Kind;

impl Checker<'_> {
    #[inline(always)]
    pub fn plain_access(&mut self, actor: &Actor, history: &mut History, touch: &Touch) {
        let (record, bytes_before) = (touch.record(actor), history.bytes());
        if self.watches(touch.object) {
            self.check_all_readers(actor, history, touch, record);
        }
        for cell in history.cells(touch.offset, touch.len) {
            if self.promises.are_made() {
                self.watch_exchange(actor, cell, touch);
            }
            if let Some((agent, _)) = touch.by {
                self.watch_proxy(actor, cell, touch, agent);
            }
            if touch.writes {
                self.plain_write(actor, cell, touch, record);
            } else {
                self.plain_read(actor, cell, touch, record);
            }
        }
        self.history_bytes += history.bytes() - bytes_before;
    }

    /// A volatile or atomic access, which may serve as a flag. `now` is a fresh time.
    pub fn signal(&mut self, actor: &mut Actor, history: &mut History, touch: &Touch, now: u32) {
        if touch.reads
            && let Some(released) = history.released(touch.offset, actor)
        {
            actor.acquire((touch.object, touch.offset), touch.order, &released);
        }
        let (record, bytes_before) = (touch.record(actor), history.bytes());
        if self.watches(touch.object) {
            self.check_all_readers(actor, history, touch, record);
        }
        self.contest.has_tickets |=
            record.manner.is_atomic() && touch.reads && !touch.is_order_free;
        let mut new_strong = 0;
        for (index, cell) in history.cells(touch.offset, touch.len).iter_mut().enumerate() {
            if self.promises.are_made() {
                self.watch_exchange(actor, cell, touch);
            }
            new_strong += usize::from(cell.strong.is_none());
            if index == 0 && self.report.program.has_volatile && touch.by.is_none() {
                self.watch_handover(
                    actor,
                    cell.strong.get_or_insert_default(),
                    (touch, record),
                    now,
                );
            }
            self.strong_access(actor, cell, touch, record);
        }
        history.count_strong_cell(new_strong);
        if touch.writes {
            let released = actor.release((touch.object, touch.offset), touch.order, now);
            history.release(touch.offset, actor, &released, touch.reads);
        }
        self.history_bytes += history.bytes() - bytes_before;
    }

    #[inline(always)]
    fn plain_read(&mut self, actor: &Actor, cell: &mut Cell, touch: &Touch, record: Record) {
        if !cell.write.precedes(actor) {
            let is_benign = cell.write.manner == Manner::Echo;
            self.clash(actor, touch, [(cell.write, true), (record, false)], is_benign);
        }
        if cell.strong.is_some() {
            self.plain_after_strong(actor, cell, touch, record);
        }
        actor.note_read_at(record.site);
        cell.reads.add(record, actor);
    }

    #[inline(always)]
    fn plain_write(&mut self, actor: &Actor, cell: &mut Cell, touch: &Touch, mut record: Record) {
        if !cell.write.precedes(actor) {
            self.clash(actor, touch, [(cell.write, true), (record, true)], touch.is_silent);
            if touch.is_silent {
                record.manner = Manner::Echo;
            }
        }
        if cell.reads.may_hide_a_race(actor) {
            self.suspect_page(touch);
        }
        for read in cell.reads.members().filter(|read| !read.precedes(actor)) {
            self.clash(
                actor,
                touch,
                [(*read, false), (record, true)],
                record.manner == Manner::Echo,
            );
        }
        if cell.strong.is_some() {
            self.plain_after_strong(actor, cell, touch, record);
        }
        cell.write = record;
        cell.reads.clear();
    }

    fn plain_after_strong(&mut self, actor: &Actor, cell: &mut Cell, touch: &Touch, now: Record) {
        let Some(strong) = &mut cell.strong else { return };
        if !strong.is_last_draw(actor, touch.writes) {
            for &(mut write) in strong.writes.members() {
                // What no volatile or atomic access has read is data, and no flag.
                write.time += u32::from(write.is_backdated && strong.observer.is_none());
                if !write.precedes(actor) {
                    self.clash(actor, touch, [(write, true), (now, touch.writes)], false);
                }
            }
            if strong.writes.may_hide_a_race(actor) {
                self.suspect_page(touch);
            }
        }
        if touch.writes {
            for read in strong.reads.members().filter(|read| !read.precedes(actor)) {
                self.clash(actor, touch, [(*read, false), (now, true)], false);
            }
            if strong.reads.may_hide_a_race(actor) {
                self.suspect_page(touch);
            }
            **strong = Default::default();
        }
    }

    fn strong_access(&mut self, actor: &Actor, cell: &mut Cell, touch: &Touch, record: Record) {
        let now = (record, touch.writes);
        if !cell.write.precedes(actor) {
            self.clash(actor, touch, [(cell.write, true), now], false);
        }
        if touch.rechecks {
            // A global seed may be from before a barrier, if nobody has read it since.
            let latest = cell.reads.latest;
            let is_seed = matches!(touch.object, Object::Global(_))
                && latest.thread == actor.id
                && latest.time != 0;
            self.peeks
                .rechecked
                .extend(is_seed.then_some(latest.site).or(cell.reads.read_by(actor)));
        }
        let strong = cell.strong.get_or_insert_default();
        let is_mixed = std::mem::replace(&mut strong.size, touch.element) != touch.element;
        // Two volatile accesses are no flag and its reset, so their true times count.
        let is_unordered = |earlier: &&Record| {
            let are_volatile = [earlier.manner, record.manner] == [Manner::Volatile; 2];
            !actor.follows(
                earlier.thread,
                earlier.time + u32::from(earlier.is_backdated && are_volatile),
            )
        };
        for write in strong.writes.members().filter(is_unordered) {
            self.contend(actor, touch, [(*write, true), now], is_mixed);
        }
        if touch.writes {
            if cell.reads.may_hide_a_race(actor) {
                self.suspect_page(touch);
            }
            for read in cell.reads.members().filter(|read| !read.precedes(actor)) {
                self.clash(actor, touch, [(*read, false), now], false);
            }
            for read in strong.reads.members().filter(is_unordered) {
                self.contend(actor, touch, [(*read, false), now], is_mixed);
            }
            strong.writes.add(record, actor);
        } else {
            strong.reads.add(record, actor);
        }
        strong.observer = touch.reads.then_some(actor.id);
    }

    /// Two strong accesses in no order.
    #[inline]
    fn contend(
        &mut self,
        actor: &Actor,
        touch: &Touch,
        accesses: [(Record, bool); 2],
        is_mixed: bool,
    ) {
        let [(first, _), (second, _)] = accesses;
        let (manners, sites) = ([first.manner, second.manner], [first.site, second.site]);
        let distance = first.thread.distance(second.thread);
        if is_mixed {
            Clash::new(touch, accesses).add_to(&mut self.report, Kind::MixedSizeRace);
        }
        let is_too_narrow = manners.contains(&Manner::BlockAtomic)
            || manners.contains(&Manner::ClusterAtomic)
                && !self.report.share_a_cluster(first.thread, second.thread);
        if distance == 2 && is_too_narrow {
            self.clash(actor, touch, accesses, false);
        } else if manners != [Manner::Volatile; 2] {
            self.contest.atomic.get_or_insert(sites);
            if manners.contains(&Manner::Volatile) {
                self.contest.beside_atomic.get_or_insert(sites);
            }
            if distance == 2 && second.manner == Manner::Volatile && !touch.writes {
                self.contest.early_read.get_or_insert(sites);
            }
        } else {
            self.contest.volatile.get_or_insert(sites);
        }
    }
}
