//! One test of a candidate, and its status.

use super::{Depth, Judge, TestResult};
use crate::support::sync;
use anyhow::Result;
use std::sync::{Arc, Mutex, MutexGuard};

/// The number of cases that have been accepted. The judge compares candidates with the latest one,
/// so a result from an earlier generation is only a prediction.
pub type Generation = u64;

pub struct Test<S> {
    pub subject: S,
    depth: Depth,
    pass: &'static str,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    latest_result: Option<TestResult>,
    result_generation: Option<Generation>,
    is_running: bool,
    is_prefetch_claimed: bool,
}

impl<S> Test<S> {
    /// Creates the test, which has its result already if the judge has one cached.
    pub fn new(
        subject: S,
        (depth, pass): (Depth, &'static str),
        (judge, generation): (&impl Judge<S>, Generation),
    ) -> Arc<Self> {
        let latest_result = judge.recall(&subject, depth);
        let status = Status {
            latest_result,
            result_generation: latest_result.map(|_| generation),
            ..Status::default()
        };
        Arc::new(Self { subject, depth, pass, status: Mutex::new(status) })
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        sync::lock(&self.status)
    }

    /// The latest result, which may be from an earlier generation.
    pub fn latest_result(&self) -> Option<TestResult> {
        self.status().latest_result
    }

    pub fn has_result_from(&self, generation: Generation) -> bool {
        self.status().result_generation == Some(generation)
    }

    /// Whether the test must be started: it has no result from `generation`, and is not running.
    pub fn is_due_in(&self, generation: Generation) -> bool {
        let status = self.status();
        status.result_generation != Some(generation) && !status.is_running
    }

    pub fn begin(&self) {
        self.status().is_running = true;
    }

    /// Returns true for only one caller, and only while a quick test is running for the first time.
    pub fn claim_prefetch(&self) -> bool {
        let mut status = self.status();
        let wants_one =
            self.depth == Depth::Quick && status.is_running && status.latest_result.is_none();
        wants_one && !std::mem::replace(&mut status.is_prefetch_claimed, true)
    }

    /// Runs the test. After an error, it is predicted to fail and remains due.
    pub fn run(&self, judge: &impl Judge<S>, generation: Generation) -> Result<()> {
        let result = judge.test(&self.subject, self.depth, self.pass);
        let (latest_result, result_generation) = (
            Some(*result.as_ref().unwrap_or(&TestResult::IsBroken)),
            result.is_ok().then_some(generation),
        );
        *self.status() = Status { latest_result, result_generation, ..Status::default() };
        result.map(drop)
    }
}
