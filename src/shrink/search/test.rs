//! One test of a candidate, and its status.

use super::{Depth, Judge, Ruling};
use anyhow::Result;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The number of cases that have been accepted. The judge compares candidates with the latest one,
/// so a result from an earlier epoch is only a prediction.
pub type Era = u64;

pub struct Test<S> {
    pub subject: S,
    depth: Depth,
    pass: &'static str,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    guess: Option<Ruling>,
    answered_in: Option<Era>,
    is_running: bool,
    has_a_helper: bool,
}

impl<S> Test<S> {
    /// Creates the test, which has its result already if the judge has one cached.
    pub fn new(
        subject: S,
        (depth, pass): (Depth, &'static str),
        (judge, era): (&impl Judge<S>, Era),
    ) -> Arc<Self> {
        let guess = judge.recall(&subject, depth);
        let status = Status { guess, answered_in: guess.map(|_| era), ..Status::default() };
        Arc::new(Self { subject, depth, pass, status: Mutex::new(status) })
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The latest result, which may be from an earlier epoch.
    pub fn guess(&self) -> Option<Ruling> {
        self.status().guess
    }

    pub fn is_answered_in(&self, era: Era) -> bool {
        self.status().answered_in == Some(era)
    }

    /// Whether the test must be started: it has no result from `epoch`, and is not running.
    pub fn is_due_in(&self, era: Era) -> bool {
        let status = self.status();
        status.answered_in != Some(era) && !status.is_running
    }

    pub fn begin(&self) {
        self.status().is_running = true;
    }

    /// Returns true for only one caller, and only while a quick test is running for the first time.
    pub fn takes_a_helper(&self) -> bool {
        let mut status = self.status();
        let wants_one = self.depth == Depth::Quick && status.is_running && status.guess.is_none();
        wants_one && !std::mem::replace(&mut status.has_a_helper, true)
    }

    /// Runs the test. After an error, it is predicted to fail and remains due.
    pub fn run(&self, judge: &impl Judge<S>, era: Era) -> Result<()> {
        let answer = judge.test(&self.subject, self.depth, self.pass);
        let (guess, answered_in) =
            (Some(*answer.as_ref().unwrap_or(&Ruling::IsBroken)), answer.is_ok().then_some(era));
        *self.status() = Status { guess, answered_in, ..Status::default() };
        answer.map(drop)
    }
}
