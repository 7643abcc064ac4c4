//! Judges each access to shared or global memory against those before it.

use super::history::{Cell, Record};
use super::{Actor, Checker, History, Manner, Note, Object, Report, Stamp};
use crate::execution::Kind;
use crate::interpreter::program::{Order, SiteId};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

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
    /// It is in the user's own code, not in a library's.
    pub is_own: bool,
    /// It writes the bytes that were there.
    pub is_silent: bool,
    /// An atomic that makes up for a stale read before it, such as compare-and-swap.
    pub rechecks: bool,
    /// The agent that makes it, at the thread's request.
    pub by: Option<Stamp>,
}

/// Accesses that are no race, but whose order another schedule may change.
#[derive(Clone, Copy, Default)]
pub struct Contest {
    pub volatile: Option<[SiteId; 2]>,
    pub atomic: Option<[SiteId; 2]>,
    /// An atomic, and a volatile read by another block that may come before it.
    pub early_read: Option<[SiteId; 2]>,
    /// Some thread waited on memory, so volatile accesses may be a sound protocol.
    pub polled: bool,
}

/// A plain read that races with atomics is sound where it only seeds a compare-and-swap loop or
/// spares an `atomicMax`. That shows later, so such races wait for the end of the launch.
#[derive(Default)]
pub struct Peeks {
    rechecked: FxHashSet<SiteId>,
    /// By the sites of the read and the atomic.
    suspects: IndexMap<[SiteId; 2], Clash, FxBuildHasher>,
}

#[derive(Clone, Copy)]
struct Clash {
    object: Object,
    offset: usize,
    /// The earlier first, each with whether it writes.
    accesses: [(Record, bool); 2],
}

impl Touch {
    #[inline(always)]
    fn record(&self, actor: &Actor, time: u32) -> Record {
        let (manner, through) = (Manner::of(self.order), self.through.0 as u16);
        let (thread, time) = self.by.unwrap_or((actor.id, time));
        Record { thread, time, site: self.site, manner, through }
    }
}

impl Clash {
    fn sites(&self) -> [SiteId; 2] {
        self.accesses.map(|(record, _)| record.site)
    }

    fn race(&self) -> Kind {
        if matches!(self.object, Object::Shared(_)) { Kind::SharedRace } else { Kind::GlobalRace }
    }

    fn add_to(&self, report: &mut Report, kind: Kind) {
        report.add(kind, self.sites(), |report| {
            let [first, second] = self.accesses.map(|(record, writes)| {
                let verb = match (record.manner, writes) {
                    (Manner::Atomic | Manner::BlockAtomic, true) => "atomically writes",
                    (_, true) => "writes",
                    (_, false) => "reads",
                };
                format!("{} {verb}", report.thread(record.thread))
            });
            let lack = match kind {
                Kind::UnfencedRead => {
                    "after a flag or a shuffle that orders them, but with no fence"
                }
                Kind::UnawaitedCopy => "with no wait for the first between them",
                Kind::SameValueRace => "in no fixed order, though the value is the same",
                _ if report.is_asynchronous(self.accesses[1].0.thread) => {
                    "with nothing to order them: no barrier lies between the first and the issue of the second"
                }
                _ => match self.accesses[0].0.thread.distance(self.accesses[1].0.thread) {
                    0 => "with nothing to order them: no `__syncwarp()` or barrier lies between, and lanes need not run in step",
                    1 => "with nothing to order them: they are in different warps, and no barrier that both pass lies between",
                    _ => "with nothing to order them: blocks run in any order, and no fence and flag lie between",
                },
            };
            let (offset, object) = (self.offset, report.object(self.object));
            format!("{first} byte {offset} of {object} and {second} it, {lack}")
        });
        if let [(a, true), (b, true)] = self.accesses {
            let [a, b] = [a, b].map(|it| report.program.sites[it.site as usize].line);
            report.racing_writes.insert([a.min(b), a.max(b)]);
        }
    }
}

impl Checker<'_> {
    #[inline(always)]
    pub fn plain_access(&mut self, actor: &Actor, history: &mut History, touch: &Touch) {
        let (record, bytes_before) = (touch.record(actor, actor.time), history.bytes());
        for cell in history.cells(touch.offset, touch.len) {
            if self.promises.are_made() {
                self.watch_exchange(actor, cell, touch);
            }
            if touch.writes {
                self.plain_write(actor, cell, touch, record);
            } else {
                if let Some((agent, _)) = touch.by {
                    self.watch_proxy(actor, cell, touch, agent);
                }
                self.plain_read(actor, cell, touch, record);
            }
        }
        self.history_bytes += history.bytes() - bytes_before;
    }

    /// A volatile or atomic access, which may serve as a flag. A release needs a fresh `now`.
    pub fn signal(&mut self, actor: &mut Actor, history: &mut History, touch: &Touch, now: u32) {
        if touch.reads
            && let Some(released) = history.released(touch.offset, actor.id)
        {
            actor.acquire((touch.object, touch.offset), touch.order, &released);
        }
        let (record, bytes_before) = (touch.record(actor, actor.time_of_signal()), history.bytes());
        let mut new_strong = 0;
        for cell in history.cells(touch.offset, touch.len) {
            if self.promises.are_made() {
                self.watch_exchange(actor, cell, touch);
            }
            new_strong += usize::from(cell.strong.is_none());
            self.strong_access(actor, cell, touch, record);
        }
        history.count_strong_cell(new_strong);
        if touch.writes {
            let released = actor.release((touch.object, touch.offset), touch.order, now);
            history.release(touch.offset, actor.id, &released, touch.reads);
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
            record.manner = if touch.is_silent { Manner::Echo } else { Manner::Plain };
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
        // Whoever drew the last ticket has seen all the draws, and may reset the counter, or read it
        // at once. A read after a barrier is of a total, to which others may be yet to add.
        let is_last_draw = strong.observer == Some(actor.id)
            && (touch.writes || !actor.has_passed_a_barrier_since(strong.writes.latest.time));
        if !is_last_draw {
            for write in strong.writes.members().filter(|write| !write.precedes(actor)) {
                self.clash(actor, touch, [(*write, true), (now, touch.writes)], false);
            }
        }
        if touch.writes {
            for read in strong.reads.members().filter(|read| !read.precedes(actor)) {
                self.clash(actor, touch, [(*read, false), (now, true)], false);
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
        for write in strong.writes.members().filter(|write| !write.precedes(actor)) {
            self.contend(actor, touch, [(*write, true), now]);
        }
        if touch.writes {
            for read in cell.reads.members().filter(|read| !read.precedes(actor)) {
                self.clash(actor, touch, [(*read, false), now], false);
            }
            for read in strong.reads.members().filter(|read| !read.precedes(actor)) {
                self.contend(actor, touch, [(*read, false), now]);
            }
            strong.writes.add(record, actor);
        } else {
            strong.reads.add(record, actor);
        }
        strong.observer = touch.reads.then_some(actor.id);
    }

    /// Two strong accesses in no order.
    #[inline]
    fn contend(&mut self, actor: &Actor, touch: &Touch, accesses: [(Record, bool); 2]) {
        let [(first, _), (second, _)] = accesses;
        let (manners, sites) = ([first.manner, second.manner], [first.site, second.site]);
        let distance = first.thread.distance(second.thread);
        if distance == 2 && manners.contains(&Manner::BlockAtomic) {
            self.clash(actor, touch, accesses, false);
        } else if manners != [Manner::Volatile; 2] {
            self.contest.atomic.get_or_insert(sites);
            if distance == 2 && second.manner == Manner::Volatile && !touch.writes {
                self.contest.early_read.get_or_insert(sites);
            }
        } else {
            self.contest.volatile.get_or_insert(sites);
        }
    }

    #[cold]
    fn clash(&mut self, actor: &Actor, touch: &Touch, accesses: [(Record, bool); 2], benign: bool) {
        let clash = Clash { object: touch.object, offset: touch.offset, accesses };
        let [(first, first_writes), _] = accesses;
        let is_atomic =
            |record: Record| matches!(record.manner, Manner::Atomic | Manner::BlockAtomic);
        let is_unawaited = self.report.is_asynchronous(first.thread);
        match accesses {
            _ if is_unawaited && benign => {}
            _ if is_unawaited => clash.add_to(&mut self.report, Kind::UnawaitedCopy),
            // A shuffle or a vote is no fence, but what a lane read before it has been read.
            _ if actor.has_met(first.thread, first.time) && !first_writes => {}
            _ if actor.has_met(first.thread, first.time)
                || actor.glimpsed(first.thread, first.time) =>
            {
                clash.add_to(&mut self.report, Kind::UnfencedRead);
            }
            _ if benign && !touch.is_own => {}
            _ if benign => {
                clash.add_to(&mut self.report, Kind::SameValueRace);
            }
            [(read, false), (update, true)] | [(update, true), (read, false)]
                if read.manner.is_plain() && is_atomic(update) =>
            {
                self.peeks.suspects.entry([read.site, update.site]).or_insert(clash);
            }
            _ => clash.add_to(&mut self.report, clash.race()),
        }
    }

    pub fn end_launch(&mut self) {
        super::clock::forget_joins();
        for (sites @ [read, _], clash) in std::mem::take(&mut self.peeks.suspects) {
            if self.peeks.rechecked.contains(&read) {
                self.contest.atomic.get_or_insert(sites);
            } else {
                clash.add_to(&mut self.report, clash.race());
            }
        }
    }
}
