//! Agents: the hardware that carries out asynchronous work, each as a thread of its own.
//!
//! The work is done at once, but recorded as the agent's. No thread follows an agent until a wait
//! says so, and any use of the bytes before that is a finding. An agent's work ends in order, so
//! there is one for each thing that can be awaited.

use super::clock::Clock;
use super::history::Cell;
use super::{Actor, Checker, Report, ThreadId, Touch};
use crate::execution::Kind;

#[derive(Clone, Copy)]
pub enum Agent {
    Copy,
    Product,
}

/// Who did something, and when by its block's time.
pub type Stamp = (ThreadId, u32);

/// What was done before a barrier in memory, or a cluster's, opened.
#[derive(Default)]
pub struct Phases {
    gathering: Clock,
    completed: Clock,
}

impl Phases {
    /// `now` is a fresh time.
    pub fn arrive(&mut self, actor: &mut Actor, releases: bool, now: u32) {
        self.gathering.join(&actor.brought(releases, now));
    }

    pub fn include(&mut self, (agent, time): Stamp) {
        self.gathering.join(&Clock::of_thread(agent, time + 1));
    }

    pub fn complete(&mut self) {
        self.completed = self.gathering.clone();
    }

    pub fn pass(&self, actor: &mut Actor, acquires: bool) {
        actor.learn(&self.completed, acquires);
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

    pub fn proxy_fence(&mut self, actor: &mut Actor, now: u32) {
        self.proxied.join(&actor.brought(true, now));
    }

    /// An agent sees a thread's write only after a proxy fence, by any thread that follows the write.
    pub(super) fn watch_proxy(
        &mut self,
        actor: &Actor,
        cell: &Cell,
        touch: &Touch,
        agent: ThreadId,
    ) {
        let write = cell.write;
        let needs_one =
            write.time != 0 && !self.report.is_asynchronous(write.thread) && write.precedes(actor);
        if needs_one && !self.proxied.covers(write.thread, write.time) {
            self.report.add(Kind::MissingProxyFence, [write.site, touch.site], |report| {
                format!(
                    "{} writes byte {} of {} and {} reads it, with no `fence.proxy.async` between them",
                    report.thread(write.thread),
                    touch.offset,
                    report.object(touch.object),
                    report.thread(agent)
                )
            });
        }
    }
}
