//! Decides which kind of finding, if any, a pair of conflicting accesses is.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::{Ordering, ThreadSync, forget_joins};
use crate::emulator::interpreter::check::state::{
    AccessKind, AccessRecord, Checker, Conflict, MemoryAccess,
};
use crate::findings::Kind;

impl Checker<'_> {
    #[cold]
    pub fn report_conflict(
        &mut self,
        sync: &ThreadSync,
        access: &MemoryAccess,
        accesses: [(AccessRecord, bool); 2],
        benign: bool,
    ) {
        let conflict = Conflict::new(access, accesses);
        let [(first @ AccessRecord { thread, time, .. }, first_writes), (second, _)] = accesses;
        let knows = |ordering| sync.knows(ordering, thread, time);
        let is_observed =
            |ordering| knows(ordering) || sync.would_follow_with_fence(ordering, thread, time);
        let (is_shared, is_init) =
            (matches!(access.object, Object::Shared(_)), first.kind == AccessKind::BarrierInit);
        let is_unawaited = self.report.is_asynchronous(thread);
        let is_of_another_block =
            self.report.agent(thread).is_some_and(|(_, issuer)| issuer.distance(sync.id) == 2);
        let kind = match accesses {
            _ if is_shared && knows(Ordering::SharedMemory) => return,
            _ if is_init && is_observed(Ordering::BarrierInit) => return,
            _ if knows(Ordering::NarrowScope) => Kind::NarrowScope,
            _ if is_init && is_observed(Ordering::UnfencedInit) => Kind::UnfencedInit,
            _ if is_unawaited && benign => return,
            _ if is_unawaited && is_of_another_block && !is_shared => conflict.race(),
            _ if is_unawaited => Kind::UnawaitedCopy,
            _ if access.is_internal
                && !first_writes
                && time >= sync.last_matrix
                && sync.has_collective_since(thread, time) =>
            {
                return;
            }
            // What a lane read before a shuffle has been read, and a warp's matrix accesses stay in order.
            _ if sync.has_collective_since(thread, time)
                && (!first_writes || time < sync.last_matrix) =>
            {
                Kind::MissingSyncwarp
            }
            _ if sync.has_collective_since(thread, time) => Kind::UnfencedRead,
            _ if is_observed(Ordering::Full)
                || is_shared && is_observed(Ordering::SharedMemory) =>
            {
                let has_plain = first.kind.is_plain() || second.kind.is_plain();
                if has_plain { Kind::UnfencedRead } else { Kind::UnfencedVolatile }
            }
            _ if benign && access.is_internal => return,
            _ if benign => Kind::SameValueRace,
            [(read, false), (update, true)] | [(update, true), (read, false)]
                if read.kind.is_plain() && update.kind.is_atomic() =>
            {
                self.deferred.suspects.entry([read.site, update.site]).or_insert(conflict);
                return;
            }
            _ => conflict.race(),
        };
        conflict.add_to(&mut self.report, kind);
    }

    pub fn end_launch(&mut self) {
        forget_joins();
        for (sites @ [read, _], conflict) in std::mem::take(&mut self.deferred.suspects) {
            if self.deferred.rechecked.contains(&read) {
                self.contention.atomic.get_or_insert(sites);
                self.contention.mixed_with_atomic.get_or_insert(sites);
                conflict.add_to(&mut self.report, Kind::RacyRead);
            } else {
                conflict.add_to(&mut self.report, conflict.race());
            }
        }
    }
}
