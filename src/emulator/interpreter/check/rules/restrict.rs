//! Checks that threads respect their `__restrict__` annotations.
//!
//! An instrumented build calls `__reduce_promise_begin(&pointer, id)` where the pointer's scope
//! begins and `__reduce_promise_end(id)` where it ends. The pointer, and every pointer derived from
//! it, then carries a provenance: the ids of the restricted pointers that it is based on. A restricted
//! pointer made from another has both ids, so an access through it respects both annotations.

use crate::emulator::interpreter::check::ids::ThreadId;
use crate::emulator::interpreter::check::order::ThreadSync;
use crate::emulator::interpreter::check::shadow::Tag;
use crate::emulator::interpreter::check::state::{
    AccessKind, AccessRecord, Checker, MemoryAccess, RestrictScope, RestrictState, ScopedAccess,
    ShadowCell, ThreadScopes,
};
use crate::findings::Kind;

impl Checker<'_> {
    #[inline(always)]
    pub fn has_restrict_scopes(&self) -> bool {
        self.restrict.is_active()
    }

    /// Gives the new note of the pointer. The actor's time must be fresh.
    pub fn begin_restrict_scope(
        &mut self,
        by: &ThreadSync,
        id: u32,
        stack_position: Option<usize>,
        old: Tag,
    ) -> Tag {
        let restrict = &mut self.restrict;
        restrict.threads.entry(by.id).or_default().live.push(RestrictScope {
            id,
            start: by.clone(),
            stack_position,
        });
        restrict.entries += 1;
        restrict.derive(old, id)
    }

    pub fn end_restrict_scope(&mut self, thread: ThreadId, id: u32) {
        let Some(scopes) = self.restrict.threads.get_mut(&thread) else { return };
        if let Some(place) = scopes.live.iter().rposition(|scope| scope.id == id) {
            scopes.live.remove(place);
            self.restrict.entries -= 1;
        }
        if scopes.live.is_empty() {
            self.end_restrict_scopes(thread);
        }
    }

    pub fn end_restrict_scopes(&mut self, thread: ThreadId) {
        if let Some(scopes) = self.restrict.threads.remove(&thread) {
            self.restrict.entries -= scopes.live.len() + scopes.access_count;
        }
    }

    /// The note for a pointer that is stored on the stack: a restricted variable keeps its
    /// promise whatever is assigned to it.
    pub fn tag_assigned_pointer(&mut self, thread: ThreadId, position: usize, tag: Tag) -> Tag {
        let live = self.restrict.threads.get(&thread).map_or(&[][..], |scopes| &scopes.live);
        match live.iter().rfind(|scope| scope.stack_position == Some(position)) {
            Some(&RestrictScope { id, .. }) => self.restrict.derive(tag, id),
            None => tag,
        }
    }

    /// Looks for bytes that one thread reaches both through a promise and around it.
    pub fn check_restrict_alias(&mut self, sync: &ThreadSync, address: u64, access: &MemoryAccess) {
        let RestrictState { provenances, threads, entries } = &mut self.restrict;
        let Some(ThreadScopes { live, accesses, access_count }) = threads.get_mut(&sync.id) else {
            return;
        };
        let MemoryAccess { writes, provenance, site, .. } = *access;
        let end = address + access.len as u64;
        for unit in address / 8..end.div_ceil(8) {
            let (from, to) = (address.max(unit * 8), end.min(unit * 8 + 8));
            let bytes = (((1u32 << (to - from)) - 1) << (from % 8)) as u8;
            let accesses = accesses.entry(unit).or_default();
            let conflicting = accesses.iter().filter(|earlier| {
                earlier.provenance != provenance
                    && earlier.bytes & bytes != 0
                    && (earlier.writes || writes)
            });
            for earlier in conflicting {
                let is_based_on = |tag: Tag, id| provenances[tag.0 as usize].contains(&id);
                let broken = live.iter().filter(|RestrictScope { id, start, .. }| {
                    start.time <= earlier.time
                        && is_based_on(earlier.provenance, *id) != is_based_on(provenance, *id)
                });
                for scope in broken {
                    let (sites, id) = ([earlier.site, site], Some(scope.id));
                    self.report.add_with_annotation(Kind::RestrictAlias, sites, id, |report| {
                        format!(
                            "{} reaches byte {} of {} both through a `__restrict__` pointer and \
                             through another, and writes it",
                            report.describe_thread(sync.id),
                            access.offset,
                            report.describe_object(access.object)
                        )
                    });
                }
            }
            let new = ScopedAccess { bytes, writes, provenance, time: sync.time, site };
            let key = |earlier: &ScopedAccess| (earlier.bytes, earlier.writes, earlier.provenance);
            if let Some(alike) = accesses.iter_mut().find(|earlier| key(earlier) == key(&new)) {
                *alike = new;
            } else {
                accesses.push(new);
                *access_count += 1;
                *entries += 1;
            }
        }
    }

    /// Looks for a write by one thread to bytes that another accesses under a promise. An atomic
    /// or volatile access is never moved or merged, so it relies on no promise.
    pub fn check_restrict_exchange(
        &mut self,
        sync: &ThreadSync,
        cell: &ShadowCell,
        access: &MemoryAccess,
    ) {
        let Self { restrict, report, .. } = self;
        let mut exchange = |id, holder, writer, sites| {
            // The compiler moves no access across the wait for an agent.
            if report.agent(writer).is_some() {
                return;
            }
            report.add_with_annotation(Kind::RestrictExchange, sites, Some(id), |report| {
                format!(
                    "{} accesses byte {} of {} through a `__restrict__` pointer, and {} writes it \
                     within that pointer's scope",
                    report.describe_thread(holder),
                    access.offset,
                    report.describe_object(access.object),
                    report.describe_thread(writer)
                )
            });
        };
        let is_foreign = |record: &&AccessRecord| {
            record.time != 0 && record.thread != sync.id && record.thread != sync.id.copier()
        };
        if AccessKind::of(access.order).is_plain() {
            let strong = cell.strong.iter().flat_map(|strong| strong.writes.members());
            for write in std::iter::once(&cell.write).chain(strong).filter(is_foreign) {
                for scope in restrict.scopes_of(sync.id, access.provenance) {
                    if !write.precedes(&scope.start) {
                        exchange(scope.id, sync.id, write.thread, [write.site, access.site]);
                    }
                }
            }
        }
        if access.writes {
            for held in cell.reads.members().chain([&cell.write]).filter(is_foreign) {
                for scope in restrict.scopes_of(held.thread, held.provenance()) {
                    if scope.start.time <= held.time {
                        exchange(scope.id, held.thread, sync.id, [held.site, access.site]);
                    }
                }
            }
        }
    }
}
