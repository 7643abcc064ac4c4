//! Agents: the hardware that carries out asynchronous work, each as a thread of its own.
//!
//! The work is done at once, but recorded as the agent's. No thread follows an agent until a wait
//! says so, and any use of the bytes before that is a finding. An agent's work ends in order, so
//! there is one for each thing that can be awaited.

use super::clock::Clock;
use super::history::{Cell, Record};
use super::view::{Ordering, View};
use super::{Actor, Checker, Object, Report, ThreadId, Touch};
use crate::emulator::interpreter::program::Scope;
use crate::findings::Kind;

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    /// `cp.async` or `st.async`, which reach memory as threads do.
    Copy,
    BulkCopy,
    Product,
    /// Reads the tensor maps of bulk copies.
    MapReader,
}

/// Who did something, and when by its block's time.
pub type Stamp = (ThreadId, u32);

/// What was done before a barrier in memory, or a cluster's, opened.
#[derive(Default)]
pub struct Phases {
    /// From the barrier's own block, and from the rest of the cluster.
    gathering: [View; 2],
    completed: [View; 2],
}

impl Phases {
    /// The thread is `within` that scope of those who wait. `release` is the scope of an arrival that
    /// releases, and `now` a fresh time.
    pub fn arrive(&mut self, actor: &mut Actor, within: Scope, release: Option<Scope>, now: u32) {
        self.gathering[usize::from(within > Scope::Block)]
            .join(&actor.brought(within, release, now));
    }

    pub fn include(&mut self, (agent, time): Stamp) {
        self.gathering[0].add(Ordering::Full, &Clock::of_thread(agent, time + 1));
    }

    pub fn complete(&mut self) {
        self.completed = self.gathering.clone();
    }

    pub fn pass(&self, actor: &mut Actor, acquire: Option<Scope>) {
        actor.learn(&self.completed[0], Scope::Block, acquire);
        actor.learn(&self.completed[1], Scope::Cluster, acquire);
    }
}

impl Report<'_> {
    /// Agents are numbered on from the launch's last block.
    fn first_agent(&self) -> ThreadId {
        ThreadId::new(self.shape[0].iter().product(), 0)
    }

    /// What it is, and the thread that began its first work.
    pub(super) fn agent(&self, id: ThreadId) -> Option<(Agent, ThreadId)> {
        self.agents.get(id.after(self.first_agent())?).copied()
    }

    pub(super) fn is_asynchronous(&self, id: ThreadId) -> bool {
        id.is_copier() || self.agent(id).is_some()
    }
}

impl Checker<'_> {
    /// `None` if the launch leaves no number for it.
    pub fn new_agent(&mut self, agent: Agent, issuer: ThreadId) -> Option<ThreadId> {
        let id = self.report.first_agent().plus(self.report.agents.len())?;
        self.report.agents.push((agent, issuer));
        Some(id)
    }

    /// Most agents reach memory through a proxy of their own. They are in order with a thread's access
    /// only if a fence for that proxy lies between.
    pub(super) fn watch_proxy(&mut self, actor: &Actor, cell: &Cell, touch: &Touch, by: ThreadId) {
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
