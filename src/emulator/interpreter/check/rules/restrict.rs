//! Checks that threads respect their `__restrict__` annotations.
//!
//! An instrumented build calls `__reduce_promise_begin(&pointer, id)` where the pointer's scope
//! begins and `__reduce_promise_end(id)` where it ends. The pointer, and every pointer derived from
//! it, then carries a provenance: the ids of the restricted pointers that it is based on. A restricted
//! pointer made from another has both ids, so an access through it respects both annotations.

use crate::emulator::interpreter::check::ids::ThreadId;
use crate::emulator::interpreter::check::order::Actor;
use crate::emulator::interpreter::check::shadow::Note;
use crate::emulator::interpreter::check::state::{
    Cell, Checker, Manner, Mark, Pledges, Promise, Promises, Record, Touch,
};
use crate::findings::Kind;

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
    pub fn watch_exchange(&mut self, actor: &Actor, cell: &Cell, touch: &Touch) {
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
