//! Judges each access to shared or global memory against those before it.

use super::history::{Cell, Record, Strong};
use super::view::Ordering;
use super::{Actor, Checker, History, Manner, Note, Object, Report, Stamp};
use crate::emulator::interpreter::program::{Order, SiteId};
use crate::findings::Kind;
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

/// Accesses that are no race, but whose order another schedule may change.
#[derive(Clone, Copy, Default)]
pub struct Contest {
    pub volatile: Option<[SiteId; 2]>,
    pub atomic: Option<[SiteId; 2]>,
    /// A volatile access or a plain read, and an atomic.
    pub beside_atomic: Option<[SiteId; 2]>,
    /// There is an atomic that is not order-free, so another result need not be anyone's mistake.
    pub has_tickets: bool,
    /// An atomic, and a volatile read by another block that may come before it.
    pub early_read: Option<[SiteId; 2]>,
    /// Some thread waited on memory, so volatile accesses may be a sound protocol.
    pub polled: bool,
}

/// A plain read that races with atomics is a lesser finding where it seeds a compare-and-swap loop or
/// spares an `atomicMax`. That shows later, so such races wait for the end of the launch.
#[derive(Default)]
pub struct Peeks {
    rechecked: FxHashSet<SiteId>,
    /// By the sites of the read and the atomic.
    suspects: IndexMap<[SiteId; 2], Clash, FxBuildHasher>,
}

#[derive(Clone, Copy)]
pub struct Clash {
    object: Object,
    offset: usize,
    /// The earlier first, each with whether it writes.
    accesses: [(Record, bool); 2],
}

impl Touch {
    #[inline(always)]
    fn record(&self, actor: &Actor) -> Record {
        let manner =
            if self.initialises_barrier { Manner::BarrierInit } else { Manner::of(self.order) };
        let (site, through) = (self.site, self.through.0 as u16);
        let is_backdated = self.by.is_none() && !manner.is_plain() && actor.has_just_fenced();
        let (thread, time) = self.by.unwrap_or((actor.id, actor.time - u32::from(is_backdated)));
        Record { thread, time, site, manner, is_backdated, through }
    }
}

impl Strong {
    /// Whoever drew the last ticket has seen all the draws, and may reset the counter, or read it
    /// at once. A read after a barrier is of a total, to which others may be yet to add.
    pub(super) fn is_last_draw(&self, actor: &Actor, writes: bool) -> bool {
        self.observer == Some(actor.id)
            && (writes || !actor.has_passed_a_barrier_since(self.writes.latest.time))
    }
}

impl Clash {
    pub(super) fn new(touch: &Touch, accesses: [(Record, bool); 2]) -> Self {
        Self { object: touch.object, offset: touch.offset, accesses }
    }

    fn sites(&self) -> [SiteId; 2] {
        self.accesses.map(|(record, _)| record.site)
    }

    fn race(&self) -> Kind {
        if matches!(self.object, Object::Shared(_)) { Kind::SharedRace } else { Kind::GlobalRace }
    }

    pub(super) fn detail(&self, report: &Report, kind: Kind) -> String {
        let [first, second] = self.accesses.map(|(record, writes)| {
            let verb = match (record.manner, writes) {
                (Manner::BarrierInit, _) => "initialises a barrier at",
                (manner, true) if manner.is_atomic() => "atomically writes",
                (_, true) => "writes",
                (_, false) => "reads",
            };
            format!("{} {verb}", report.thread(record.thread))
        });
        let lack = match kind {
            Kind::UnfencedRead => "after a flag or a shuffle that orders them, but with no fence",
            Kind::MissingFence => {
                "after a flag that was set with no fence before it, or too narrow a one"
            }
            Kind::UnfencedVolatile => "after a flag that was read with no fence after it",
            Kind::RacyRead => "in no fixed order, though an atomic follows the plain read",
            Kind::MixedSizeRace => "in no fixed order, and with different sizes",
            Kind::MissingSyncwarp => {
                "with only a shuffle, a vote or a matrix instruction between, which orders no memory"
            }
            Kind::NarrowScope => "in an order whose barrier or fence has the scope of one block",
            Kind::UnfencedInit => "after a relaxed arrival, with no fence before that",
            Kind::UnawaitedCopy => "with no wait for the first between them",
            Kind::SameValueRace => "in no fixed order, though the value is the same",
            _ if report.is_asynchronous(self.accesses[1].0.thread) => {
                "with nothing to order them: no barrier lies between the first and the issue of the second"
            }
            _ => match self.accesses[0].0.thread.distance(self.accesses[1].0.thread) {
                0 => {
                    "with nothing to order them: no `__syncwarp()` or barrier lies between, and lanes need not run in step"
                }
                1 => {
                    "with nothing to order them: they are in different warps, and no barrier that both pass lies between"
                }
                _ => {
                    "with nothing to order them: blocks run in any order, and no fence and flag lie between"
                }
            },
        };
        let (offset, object) = (self.offset, report.object(self.object));
        format!("{first} byte {offset} of {object} and {second} it, {lack}")
    }

    fn add_to(&self, report: &mut Report, kind: Kind) {
        report.add(kind, self.sites(), |report| self.detail(report, kind));
        if let [(a, true), (b, true)] = self.accesses {
            let [a, b] = [a, b].map(|it| report.program.sites[it.site as usize].line);
            report.racing_writes.insert([a.min(b), a.max(b)]);
        }
    }
}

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

    #[cold]
    pub(super) fn clash(
        &mut self,
        actor: &Actor,
        touch: &Touch,
        accesses: [(Record, bool); 2],
        benign: bool,
    ) {
        let clash = Clash::new(touch, accesses);
        let [(first @ Record { thread, time, .. }, first_writes), (second, _)] = accesses;
        let knows = |ordering| actor.knows(ordering, thread, time);
        let has_heard = |ordering| knows(ordering) || actor.glimpsed(ordering, thread, time);
        let (is_shared, is_init) =
            (matches!(touch.object, Object::Shared(_)), first.manner == Manner::BarrierInit);
        let is_unawaited = self.report.is_asynchronous(thread);
        let is_of_another_block =
            self.report.agent(thread).is_some_and(|(_, issuer)| issuer.distance(actor.id) == 2);
        let kind = match accesses {
            _ if is_shared && knows(Ordering::SharedMemory) => return,
            _ if is_init && has_heard(Ordering::BarrierInit) => return,
            _ if knows(Ordering::NarrowScope) => Kind::NarrowScope,
            _ if is_init && has_heard(Ordering::UnfencedInit) => Kind::UnfencedInit,
            _ if is_unawaited && benign => return,
            _ if is_unawaited && is_of_another_block && !is_shared => clash.race(),
            _ if is_unawaited => Kind::UnawaitedCopy,
            _ if touch.is_internal
                && !first_writes
                && time >= actor.last_matrix
                && actor.has_met(thread, time) =>
            {
                return;
            }
            // What a lane read before a shuffle has been read, and a warp's matrix accesses stay in order.
            _ if actor.has_met(thread, time) && (!first_writes || time < actor.last_matrix) => {
                Kind::MissingSyncwarp
            }
            _ if actor.has_met(thread, time) => Kind::UnfencedRead,
            _ if has_heard(Ordering::Full) || is_shared && has_heard(Ordering::SharedMemory) => {
                let has_plain = first.manner.is_plain() || second.manner.is_plain();
                if has_plain { Kind::UnfencedRead } else { Kind::UnfencedVolatile }
            }
            _ if benign && touch.is_internal => return,
            _ if benign => Kind::SameValueRace,
            [(read, false), (update, true)] | [(update, true), (read, false)]
                if read.manner.is_plain() && update.manner.is_atomic() =>
            {
                self.peeks.suspects.entry([read.site, update.site]).or_insert(clash);
                return;
            }
            _ => clash.race(),
        };
        clash.add_to(&mut self.report, kind);
    }

    pub fn end_launch(&mut self) {
        super::clock::forget_joins();
        for (sites @ [read, _], clash) in std::mem::take(&mut self.peeks.suspects) {
            if self.peeks.rechecked.contains(&read) {
                self.contest.atomic.get_or_insert(sites);
                self.contest.beside_atomic.get_or_insert(sites);
                clash.add_to(&mut self.report, Kind::RacyRead);
            } else {
                clash.add_to(&mut self.report, clash.race());
            }
        }
    }
}
