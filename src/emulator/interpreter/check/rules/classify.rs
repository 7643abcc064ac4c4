//! Decides which kind of finding, if any, a pair of conflicting accesses is.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::{Actor, Ordering, forget_joins};
use crate::emulator::interpreter::check::state::{Checker, Clash, Manner, Record, Touch};
use crate::findings::Kind;

impl Checker<'_> {
    #[cold]
    pub fn clash(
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
        forget_joins();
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
