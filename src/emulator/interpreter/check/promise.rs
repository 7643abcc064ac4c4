//! Holds threads to their `__restrict__` promises.
//!
//! An instrumented build calls `__reduce_promise_begin(&pointer, id)` where the pointer's scope
//! begins and `__reduce_promise_end(id)` where it ends. The pointer, and all that is derived from
//! it, then carries a *lineage*: the ids of the promises that it descends from. A restricted
//! pointer made from another has both ids, so an access through it honours both.

use super::history::{Cell, Record};
use super::{Actor, Checker, Interned, Manner, Note, ThreadId, Touch};
use crate::emulator::interpreter::program::SiteId;
use crate::findings::Kind;
use rustc_hash::FxHashMap;

pub struct Promises {
    /// Sorted ids. The first is empty, for a pointer with no note.
    pub(super) lineages: Interned<Vec<u32>>,
    threads: FxHashMap<ThreadId, Pledges>,
    /// Live promises and marks, of all threads.
    entries: usize,
}

/// The live promises of one thread, and what it has accessed since the first of them.
#[derive(Default)]
struct Pledges {
    live: Vec<Promise>,
    /// By address, in units of eight bytes.
    marks: FxHashMap<u64, Vec<Mark>>,
    mark_count: usize,
}

struct Promise {
    id: u32,
    /// The thread as it was when the promise began.
    start: Actor,
    /// Where on the stack the pointer variable lies.
    home: Option<usize>,
}

struct Mark {
    bytes: u8,
    writes: bool,
    through: Note,
    time: u32,
    site: SiteId,
}

impl Promises {
    pub fn new() -> Self {
        Self { lineages: Interned::from_iter([vec![]]), threads: FxHashMap::default(), entries: 0 }
    }

    #[inline(always)]
    pub fn are_made(&self) -> bool {
        self.entries != 0
    }

    pub fn bytes(&self) -> usize {
        self.entries * size_of::<Promise>()
    }

    fn descend(&mut self, parent: Note, id: u32) -> Note {
        let mut ids = self.lineages[parent.as_lineage().0 as usize].clone();
        if let Err(place) = ids.binary_search(&id) {
            ids.insert(place, id);
        }
        self.lineage(ids)
    }

    pub(super) fn lineage(&mut self, ids: Vec<u32>) -> Note {
        // A record has 16 bits for its lineage. With no room left, a pointer is in no lineage.
        if self.lineages.len() > u16::MAX.into() {
            return Note(self.lineages.get_index_of(&ids).unwrap_or(0) as u32);
        }
        Note(self.lineages.insert_full(ids).0 as u32)
    }

    /// The live promises of `thread` that a pointer of this lineage descends from.
    fn behind(&self, thread: ThreadId, lineage: Note) -> impl Iterator<Item = &Promise> {
        let ids = &self.lineages[lineage.0 as usize];
        let pledges = if ids.is_empty() { None } else { self.threads.get(&thread) };
        let live = pledges.into_iter().flat_map(|pledges| &pledges.live);
        live.filter(move |promise| ids.contains(&promise.id))
    }
}

impl Checker<'_> {
    #[inline(always)]
    pub fn has_promises(&self) -> bool {
        self.promises.are_made()
    }

    /// Gives the new note of the pointer. The actor's time must be fresh.
    pub fn begin_promise(&mut self, by: &Actor, id: u32, home: Option<usize>, old: Note) -> Note {
        let promises = &mut self.promises;
        promises.threads.entry(by.id).or_default().live.push(Promise {
            id,
            start: by.clone(),
            home,
        });
        promises.entries += 1;
        promises.descend(old, id)
    }

    pub fn end_promise(&mut self, thread: ThreadId, id: u32) {
        let Some(pledges) = self.promises.threads.get_mut(&thread) else { return };
        if let Some(place) = pledges.live.iter().rposition(|promise| promise.id == id) {
            pledges.live.remove(place);
            self.promises.entries -= 1;
        }
        if pledges.live.is_empty() {
            self.end_promises(thread);
        }
    }

    pub fn end_promises(&mut self, thread: ThreadId) {
        if let Some(pledges) = self.promises.threads.remove(&thread) {
            self.promises.entries -= pledges.live.len() + pledges.mark_count;
        }
    }

    /// The note for a pointer that is stored on the stack: a restricted variable keeps its
    /// promise whatever is assigned to it.
    pub fn assign(&mut self, thread: ThreadId, position: usize, note: Note) -> Note {
        let live = self.promises.threads.get(&thread).map_or(&[][..], |pledges| &pledges.live);
        match live.iter().rfind(|promise| promise.home == Some(position)) {
            Some(&Promise { id, .. }) => self.promises.descend(note, id),
            None => note,
        }
    }

    /// Looks for bytes that one thread reaches both through a promise and around it.
    pub fn watch_alias(&mut self, actor: &Actor, address: u64, touch: &Touch) {
        let Promises { lineages, threads, entries } = &mut self.promises;
        let Some(Pledges { live, marks, mark_count }) = threads.get_mut(&actor.id) else { return };
        let Touch { writes, through, site, .. } = *touch;
        let end = address + touch.len as u64;
        for unit in address / 8..end.div_ceil(8) {
            let (from, to) = (address.max(unit * 8), end.min(unit * 8 + 8));
            let bytes = (((1u32 << (to - from)) - 1) << (from % 8)) as u8;
            let marks = marks.entry(unit).or_default();
            let clashing = marks.iter().filter(|mark| {
                mark.through != through && mark.bytes & bytes != 0 && (mark.writes || writes)
            });
            for mark in clashing {
                let honours = |lineage: Note, id| lineages[lineage.0 as usize].contains(&id);
                let broken = live.iter().filter(|Promise { id, start, .. }| {
                    start.time <= mark.time && honours(mark.through, *id) != honours(through, *id)
                });
                for promise in broken {
                    let (sites, id) = ([mark.site, site], Some(promise.id));
                    self.report.add_with_promise(Kind::RestrictAlias, sites, id, |report| {
                        format!(
                            "{} reaches byte {} of {} both through a `__restrict__` pointer and \
                             through another, and writes it",
                            report.thread(actor.id),
                            touch.offset,
                            report.object(touch.object)
                        )
                    });
                }
            }
            let new = Mark { bytes, writes, through, time: actor.time, site };
            let key = |mark: &Mark| (mark.bytes, mark.writes, mark.through);
            if let Some(alike) = marks.iter_mut().find(|mark| key(mark) == key(&new)) {
                *alike = new;
            } else {
                marks.push(new);
                *mark_count += 1;
                *entries += 1;
            }
        }
    }

    /// Looks for a write by one thread to bytes that another accesses under a promise. An atomic
    /// or volatile access is never moved or merged, so it relies on no promise.
    pub(super) fn watch_exchange(&mut self, actor: &Actor, cell: &Cell, touch: &Touch) {
        let Self { promises, report, .. } = self;
        let mut exchange = |id, holder, writer, sites| {
            // The compiler moves no access across the wait for an agent.
            if report.agent(writer).is_some() {
                return;
            }
            report.add_with_promise(Kind::RestrictExchange, sites, Some(id), |report| {
                format!(
                    "{} accesses byte {} of {} through a `__restrict__` pointer, and {} writes it \
                     within that pointer's scope",
                    report.thread(holder),
                    touch.offset,
                    report.object(touch.object),
                    report.thread(writer)
                )
            });
        };
        let is_foreign = |record: &&Record| {
            record.time != 0 && record.thread != actor.id && record.thread != actor.id.copier()
        };
        if Manner::of(touch.order).is_plain() {
            let strong = cell.strong.iter().flat_map(|strong| strong.writes.members());
            for write in std::iter::once(&cell.write).chain(strong).filter(is_foreign) {
                for promise in promises.behind(actor.id, touch.through) {
                    if !write.precedes(&promise.start) {
                        exchange(promise.id, actor.id, write.thread, [write.site, touch.site]);
                    }
                }
            }
        }
        if touch.writes {
            for held in cell.reads.members().chain([&cell.write]).filter(is_foreign) {
                for promise in promises.behind(held.thread, held.lineage()) {
                    if promise.start.time <= held.time {
                        exchange(promise.id, held.thread, actor.id, [held.site, touch.site]);
                    }
                }
            }
        }
    }
}
