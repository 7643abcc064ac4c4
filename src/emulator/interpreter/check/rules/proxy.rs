//! Checks that a proxy fence lies between a thread's access and an async agent's access to the same bytes.

use crate::emulator::interpreter::check::ids::{AgentKind, Object, ThreadId};
use crate::emulator::interpreter::check::order::{Ordering, ThreadSync};
use crate::emulator::interpreter::check::state::{AccessRecord, Checker, MemoryAccess, ShadowCell};
use crate::findings::Kind;

impl Checker<'_> {
    /// Most agents reach memory through a proxy of their own. They are in order with a thread's access
    /// only if a fence for that proxy lies between.
    pub fn check_proxy_fence(
        &mut self,
        sync: &ThreadSync,
        cell: &ShadowCell,
        access: &MemoryAccess,
        by: ThreadId,
    ) {
        let (ordering, fence) = match (self.report.agent(by), access.object) {
            (None | Some((AgentKind::Copy, _)), _) => return,
            (Some((AgentKind::MapReader, _)), _) => {
                (Ordering::MapAcquired, "releasing and acquiring `fence.proxy.tensormap`")
            }
            (_, Object::Shared(_)) => {
                (Ordering::AsyncShared, "`fence.proxy.async` for shared memory")
            }
            _ => (Ordering::AsyncGlobal, "`fence.proxy.async` for global memory"),
        };
        // CUTLASS refills a stage that threads have read with no such fence.
        let (kind, second) = match access.writes {
            true => (Kind::MissingProxyFenceOnReuse, "overwrites"),
            false => (Kind::MissingProxyFence, "reads"),
        };
        let reads = cell.reads.members().filter(|_| access.writes).map(|read| (read, "reads"));
        for (&AccessRecord { thread, time, site, .. }, first) in
            reads.chain([(&cell.write, "writes")])
        {
            let needs_one = time != 0
                && !self.report.is_asynchronous(thread)
                && sync.follows_in_practice(thread, time);
            if needs_one && !sync.knows(ordering, thread, time) {
                self.report.add(kind, [site, access.site], |report| {
                    format!(
                        "{} {first} byte {} of {} and {} {second} it, with no {fence} between them",
                        report.describe_thread(thread),
                        access.offset,
                        report.describe_object(access.object),
                        report.describe_thread(by)
                    )
                });
            }
        }
    }
}
