//! The recorded launches that wait to be visited. New kernels and shapes come first.

use crate::launches::card::{Novelty, Overlap, RecordedLaunch};
use crate::support::cancel::{self, TICK};
use crate::support::sync::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Beyond this, whoever adds a launch waits. Repeats may take half.
const MAX_BYTES: usize = 1 << 30;

pub enum Job {
    Launch(Arc<RecordedLaunch>),
    Overlap(Overlap),
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By novelty, and then in their order.
    jobs: BTreeMap<(Novelty, u64), Job>,
    added: u64,
    bytes: usize,
    /// Set once no more will be added, to the time after which repeats are left.
    closed: Option<Instant>,
    is_stopped: bool,
}

impl Job {
    pub fn novelty(&self) -> Novelty {
        match self {
            Self::Launch(launch) => launch.novelty,
            Self::Overlap(Overlap { launches: [first, later], .. }) => {
                first.novelty.max(later.novelty).max(Novelty::Shape)
            }
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Launch(launch) => launch.bytes(),
            // Its launches are shared with other overlaps.
            Self::Overlap(overlap) => overlap.launches[1].bytes() / 8,
        }
    }
}

impl Queue {
    /// Returns `None` if the queue is stopped meanwhile.
    fn wait_until(&self, is_ready: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        let mut state = lock(&self.state);
        while !state.is_stopped && !cancel::is_cancelled() {
            if is_ready(&state) {
                return Some(state);
            }
            state =
                self.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    pub fn has_room_for_repeats(&self) -> bool {
        lock(&self.state).bytes < MAX_BYTES / 2
    }

    pub fn push(&self, job: Job) {
        drop(self.wait_until(|state| state.bytes < MAX_BYTES));
        let state = &mut *lock(&self.state);
        (state.added, state.bytes) = (state.added + 1, state.bytes + job.bytes());
        state.jobs.insert((job.novelty(), state.added), job);
        self.changed.notify_all();
    }

    /// Waits for a job. `None` once there will be no more.
    pub fn pop(&self) -> Option<Job> {
        let mut state =
            self.wait_until(|state| !state.jobs.is_empty() || state.closed.is_some())?;
        let is_late = state.closed.is_some_and(|until| Instant::now() >= until);
        let job = state
            .jobs
            .first_entry()
            .filter(|it| !is_late || it.key().0 != Novelty::Repeat)?
            .remove();
        state.bytes -= job.bytes();
        self.changed.notify_all();
        Some(job)
    }

    pub fn close(&self, repeats_until: Instant) {
        lock(&self.state).closed = Some(repeats_until);
        self.changed.notify_all();
    }

    pub fn stop(&self) {
        lock(&self.state).is_stopped = true;
        self.changed.notify_all();
    }

    pub fn is_stopped(&self) -> bool {
        lock(&self.state).is_stopped
    }

    /// The jobs that nobody took.
    pub fn take_rest(&self) -> Vec<Job> {
        std::mem::take(&mut lock(&self.state).jobs).into_values().collect()
    }
}
