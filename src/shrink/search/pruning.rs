//! Skips the quick tests of candidates that would lose the fault for a reason that is already
//! known.
//!
//! Large deletions mostly come first in a batch. Once one has lost the fault, each deletion within
//! it may be the reason. Before a later candidate that contains such an inner deletion, the inner
//! one is tested. If that loses the fault, the candidate fails without a test of its own.

use super::{Deletion, TestResult};

/// For each candidate of a batch, the candidates whose deletions it contains, largest first.
pub struct Nesting(Vec<Vec<usize>>);

impl Nesting {
    pub fn of(deletions: &[Deletion]) -> Self {
        let mut by_width = Vec::from_iter(0..deletions.len());
        by_width.sort_by_key(|&at| deletions[at].width());
        let within = |deletion: &Deletion| {
            by_width.iter().rev().copied().filter(|&it| deletion.contains(&deletions[it])).collect()
        };
        Self(deletions.iter().map(within).collect())
    }
}

/// What is known about whether the fault needs the tokens that a candidate deletes.
#[derive(Clone, Copy, PartialEq)]
enum DeletionState {
    Untested,
    /// The deletion lies within one that loses the fault, or is assumed to.
    MaybeNeeded,
    /// The quick test has not finished, and is assumed to lose the fault.
    Pending,
    /// The deletion loses the fault.
    Needed,
    /// The deletion passed, or failed for another reason.
    NotNeeded,
}

/// What the quick tests so far predict for a candidate.
#[derive(Debug, PartialEq)]
pub enum Prediction {
    Unknown,
    /// A deletion within the candidate is still being tested.
    AwaitsInner,
    /// A deletion within the candidate has lost the fault.
    WillFail,
}

/// The state of each candidate during one evaluation of a batch.
pub struct Pruner<'a> {
    within: &'a [Vec<usize>],
    states: Vec<DeletionState>,
}

impl<'a> Pruner<'a> {
    pub fn new(nesting: &'a Nesting) -> Self {
        Self { within: &nesting.0, states: vec![DeletionState::Untested; nesting.0.len()] }
    }

    pub fn prediction(&self, at: usize) -> Prediction {
        let contains = |state| self.within[at].iter().any(|&it| self.states[it] == state);
        match (contains(DeletionState::Needed), contains(DeletionState::Pending)) {
            (true, _) => Prediction::WillFail,
            (_, true) => Prediction::AwaitsInner,
            _ => Prediction::Unknown,
        }
    }

    /// The inner deletion to test before candidate `at`. It is an innermost one, as its result
    /// applies to the most candidates.
    pub fn inner_to_test_first(&self, at: usize) -> Option<usize> {
        let is_innermost = |&it: &usize| {
            self.states[it] == DeletionState::MaybeNeeded && self.within[it].is_empty()
        };
        self.within[at]
            .iter()
            .copied()
            .find(is_innermost)
            .filter(|_| self.prediction(at) == Prediction::Unknown)
    }

    pub fn record(&mut self, at: usize, result: Option<TestResult>) {
        self.states[at] = match result {
            None => DeletionState::Pending,
            Some(TestResult::LosesTheFault) => DeletionState::Needed,
            Some(TestResult::Passes | TestResult::IsBroken) => DeletionState::NotNeeded,
        };
        for &inner in &self.within[at] {
            if self.states[at] != DeletionState::NotNeeded
                && self.states[inner] == DeletionState::Untested
            {
                self.states[inner] = DeletionState::MaybeNeeded;
            }
        }
    }
}
