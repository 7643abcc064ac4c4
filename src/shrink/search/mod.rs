//! The search engine: a parallel, greedy delta debugger. It knows nothing of CUDA. Its result does
//! not depend on the number of threads, since batches have a fixed size and results are read in a
//! fixed order.

mod candidate_test;
mod deletion;
mod pruning;
mod queue;
mod round;
mod scheduler;
mod workers;

pub use deletion::Deletion;

use anyhow::Result;
use candidate_test::Generation;
use queue::{PassStats, Queue};
use round::{Decision, Round};
use scheduler::{Goal, Scheduler};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A set of edits that are tested together.
#[derive(Clone)]
pub struct Candidate<Edit> {
    pub pass: &'static str,
    /// Identifies the same change across successive cases, so that its failures are remembered.
    pub id: u64,
    /// The estimated benefit if the candidate is accepted, in tokens.
    pub gain: f64,
    /// Whether to try this candidate before all others, because it makes later tests much cheaper.
    pub is_priority: bool,
    /// Whether the candidate rarely succeeds. After a failure, it is retried only once the case has
    /// shrunk substantially.
    pub is_unlikely: bool,
    pub edits: Vec<Edit>,
}

/// A test case that the search can reduce.
pub trait Subject: Sized + Send + Sync {
    type Edit: Clone + Send + Sync;

    fn candidates(&self) -> Vec<Candidate<Self::Edit>>;
    /// Applies `edits`. Returns `None` unless the result is smaller.
    fn shrunk(&self, edits: &[&Self::Edit]) -> Option<Self>;
    fn deletion(&self, edits: &[Self::Edit]) -> Deletion;
    /// Whether two edits cannot be applied together.
    fn conflicts(a: &Self::Edit, b: &Self::Edit) -> bool;
    fn tokens(&self) -> usize;
}

/// How thorough a test is.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Depth {
    /// Only the cheap checks, which reject most candidates.
    Quick,
    /// Every check. A candidate is accepted only after this.
    Full,
}

/// The result of testing a candidate.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum TestResult {
    Passes,
    /// The candidate built and ran, but the fault is gone.
    LosesTheFault,
    /// Any other failure, such as a compile error. A larger deletion may still succeed.
    IsBroken,
}

/// The interestingness test, which decides whether a candidate still shows the fault.
pub trait Judge<S>: Sync {
    /// Returns the cached result, if there is one.
    fn recall(&self, subject: &S, depth: Depth) -> Option<TestResult>;
    fn test(&self, subject: &S, depth: Depth, pass: &'static str) -> Result<TestResult>;
    /// Announces the subjects of the next quick tests. This may make those cheaper, but must not
    /// change their results.
    fn prepare(&self, _subjects: &[&S]) {}
    /// Called on an idle thread while another runs the quick test of `subject`. This must not
    /// change any result either.
    fn prefetch_build(&self, _subject: &S) {}
    /// Announces that `subject` is the new best case. Tests that began earlier may still be
    /// running.
    fn adopt(&self, subject: &S) -> Result<()>;
}

pub struct Search<S: Subject> {
    pub best: Arc<S>,
    /// The candidates of `best`, computed on first use.
    candidates: Arc<OnceLock<Vec<Candidate<S::Edit>>>>,
    queue: Queue,
}

impl<S: Subject> Clone for Search<S> {
    fn clone(&self) -> Self {
        let Self { best, candidates, queue } = self;
        Self { best: best.clone(), candidates: candidates.clone(), queue: queue.clone() }
    }
}

impl<S: Subject> Search<S> {
    pub fn new(start: S) -> Self {
        Self { best: Arc::new(start), candidates: Arc::default(), queue: Queue::default() }
    }

    /// Searches until no candidate succeeds or the deadline passes, and returns true in the first
    /// case. `best` stays valid after an error.
    pub fn run(&mut self, judge: &impl Judge<S>, deadline: Option<Instant>) -> Result<bool> {
        Scheduler::run(self, judge, (Goal::Fixpoint, deadline))
    }

    /// Like `run`, but also stops after the first round that makes the case smaller.
    pub fn run_to_a_success(
        &mut self,
        judge: &impl Judge<S>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        Scheduler::run(self, judge, (Goal::OneSuccess, deadline))
    }

    /// The candidates that the next round may test, in order.
    pub fn next_candidates(&self) -> Vec<S> {
        self.next_batch().into_iter().filter_map(|it| apply(&*self.best, &[it])).collect()
    }

    fn next_batch(&self) -> Vec<&Candidate<S::Edit>> {
        self.queue.next_batch(&*self.best, self.candidates.get_or_init(|| self.best.candidates()))
    }

    fn next_round(&self, judge: (&impl Judge<S>, Generation), is_past_deadline: bool) -> Round<S> {
        let batch = self.next_batch().into_iter().cloned().collect();
        Round::new(self.best.clone(), batch, judge, is_past_deadline)
    }

    /// The state of the search if `round` ends with `decisions`.
    fn after(&self, round: &Round<S>, decisions: &[Decision]) -> Self {
        let mut next = self.clone();
        next.queue.record(&*self.best, &round.batch, decisions);
        if let Some(smaller) = round.result(decisions) {
            next.move_to(smaller);
        }
        next
    }

    fn move_to(&mut self, smaller: S) {
        (self.best, self.candidates) = (Arc::new(smaller), Arc::default());
    }

    /// Continues from a smaller case that was found outside the search, for example by slicing.
    pub fn jump_to(&mut self, smaller: S, judge: &impl Judge<S>) -> Result<()> {
        self.move_to(smaller);
        self.queue.start_new_generation();
        judge.adopt(&self.best)
    }

    pub fn pass_stats(&self) -> &BTreeMap<&'static str, PassStats> {
        &self.queue.pass_stats
    }
}

impl<Edit> Candidate<Edit> {
    fn conflicts_with<S: Subject<Edit = Edit>>(&self, other: &Self) -> bool {
        self.edits.iter().any(|a| other.edits.iter().any(|b| S::conflicts(a, b)))
    }
}

fn apply<S: Subject>(subject: &S, candidates: &[&Candidate<S::Edit>]) -> Option<S> {
    subject.shrunk(&candidates.iter().flat_map(|candidate| &candidate.edits).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests;
