//! Checks that a proxy fence lies between a thread's access and an async agent's access to the same bytes.

use crate::emulator::interpreter::check::ids::{Agent, Object, ThreadId};
use crate::emulator::interpreter::check::order::{Actor, Ordering};
use crate::emulator::interpreter::check::state::{Cell, Checker, Record, Touch};
use crate::findings::Kind;

impl Checker<'_> {
    /// Most agents reach memory through a proxy of their own. They are in order with a thread's access
    /// only if a fence for that proxy lies between.
    pub fn watch_proxy(&mut self, actor: &Actor, cell: &Cell, touch: &Touch, by: ThreadId) {
        let (ordering, fence) = match (self.report.agent(by), touch.object) {
            (None | Some((Agent::Copy, _)), _) => return,
            (Some((Agent::MapReader, _)), _) => {
                (Ordering::MapAcquired, "releasing and acquiring `fence.proxy.tensormap`")
            }
            (_, Object::Shared(_)) => {
                (Ordering::AsyncShared, "`fence.proxy.async` for shared memory")
            }
            _ => (Ordering::AsyncGlobal, "`fence.proxy.async` for global memory"),
        };
        // CUTLASS refills a stage that threads have read with no such fence.
        let (kind, second) = match touch.writes {
            true => (Kind::MissingProxyFenceOnReuse, "overwrites"),
            false => (Kind::MissingProxyFence, "reads"),
        };
        let reads = cell.reads.members().filter(|_| touch.writes).map(|read| (read, "reads"));
        for (&Record { thread, time, site, .. }, first) in reads.chain([(&cell.write, "writes")]) {
            let needs_one = time != 0
                && !self.report.is_asynchronous(thread)
                && actor.follows_in_practice(thread, time);
            if needs_one && !actor.knows(ordering, thread, time) {
                self.report.add(kind, [site, touch.site], |report| {
                    format!(
                        "{} {first} byte {} of {} and {} {second} it, with no {fence} between them",
                        report.thread(thread),
                        touch.offset,
                        report.object(touch.object),
                        report.thread(by)
                    )
                });
            }
        }
    }
}
