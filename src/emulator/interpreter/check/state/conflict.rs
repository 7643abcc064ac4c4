//! Conflicting accesses: pairs that use the same bytes, of which at least one writes, in no known order.

use super::access::MemoryAccess;
use super::history::{AccessKind, AccessRecord};
use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::report::Report;
use crate::emulator::interpreter::program::SiteId;
use crate::findings::Kind;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// Accesses that are no race, but whose order another schedule may change.
#[derive(Clone, Copy, Default)]
pub struct Contention {
    pub volatile: Option<[SiteId; 2]>,
    pub atomic: Option<[SiteId; 2]>,
    /// A volatile access or a plain read, and an atomic.
    pub mixed_with_atomic: Option<[SiteId; 2]>,
    /// There is an atomic that is not order-free, so another result need not be anyone's mistake.
    pub has_order_sensitive_atomic: bool,
    /// An atomic, and a volatile read by another block that may come before it.
    pub early_read: Option<[SiteId; 2]>,
    /// Some thread waited on memory, so volatile accesses may be a sound protocol.
    pub polled: bool,
    /// A thread read a flag that another had released. Had it come first, it might have taken an older
    /// value for the signal.
    pub has_acquired: bool,
}

/// A plain read that races with atomics is a lesser finding where it seeds a compare-and-swap loop or
/// spares an `atomicMax`. That shows later, so such races wait for the end of the launch.
#[derive(Default)]
pub struct DeferredConflicts {
    pub rechecked: FxHashSet<SiteId>,
    /// By the sites of the read and the atomic.
    pub suspects: IndexMap<[SiteId; 2], Conflict, FxBuildHasher>,
}

#[derive(Clone, Copy)]
pub struct Conflict {
    pub object: Object,
    pub offset: usize,
    /// The earlier first, each with whether it writes.
    pub accesses: [(AccessRecord, bool); 2],
}

impl Conflict {
    pub fn new(access: &MemoryAccess, accesses: [(AccessRecord, bool); 2]) -> Self {
        Self { object: access.object, offset: access.offset, accesses }
    }

    fn sites(&self) -> [SiteId; 2] {
        self.accesses.map(|(record, _)| record.site)
    }

    pub fn race(&self) -> Kind {
        if matches!(self.object, Object::Shared(_)) { Kind::SharedRace } else { Kind::GlobalRace }
    }

    pub fn detail(&self, report: &Report, kind: Kind) -> String {
        let [first, second] = self.accesses.map(|(record, writes)| {
            let verb = match (record.kind, writes) {
                (AccessKind::BarrierInit, _) => "initialises a barrier at",
                (access, true) if access.is_atomic() => "atomically writes",
                (_, true) => "writes",
                (_, false) => "reads",
            };
            format!("{} {verb}", report.describe_thread(record.thread))
        });
        let missing_order = match kind {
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
        let (offset, object) = (self.offset, report.describe_object(self.object));
        format!("{first} byte {offset} of {object} and {second} it, {missing_order}")
    }

    pub fn add_to(&self, report: &mut Report, kind: Kind) {
        report.add(kind, self.sites(), |report| self.detail(report, kind));
        if let [(a, true), (b, true)] = self.accesses {
            let [a, b] = [a, b].map(|it| report.program.sites[it.site as usize].line);
            report.racing_writes.insert([a.min(b), a.max(b)]);
        }
    }
}
