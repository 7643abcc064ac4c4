//! Skips the quick tests of candidates that would lose the fault for a reason that is already
//! known.
//!
//! Large deletions mostly come first in a batch. Once one has lost the fault, each deletion within
//! it may be the reason. Before a later candidate that contains such an inner deletion, the inner
//! one is tested. If that loses the fault, the candidate fails without a test of its own.

use super::{Cut, Ruling};

/// For each candidate of a batch, the candidates whose deletions it contains, largest first.
pub struct Nesting(Vec<Vec<usize>>);

impl Nesting {
    pub fn of(cuts: &[Cut]) -> Self {
        let mut by_width = Vec::from_iter(0..cuts.len());
        by_width.sort_by_key(|&at| cuts[at].width());
        let within =
            |cut: &Cut| by_width.iter().rev().copied().filter(|&it| cut.holds(&cuts[it])).collect();
        Self(cuts.iter().map(within).collect())
    }
}

/// What is known about whether the fault needs the tokens that a candidate deletes.
#[derive(Clone, Copy, PartialEq)]
enum Lead {
    None,
    /// The deletion lies within one that loses the fault, or is assumed to.
    Suspect,
    /// The quick test has not finished, and is assumed to lose the fault.
    Pending,
    /// The deletion loses the fault.
    Vital,
    /// The deletion passed, or failed for another reason.
    Cleared,
}

/// What the quick tests so far predict for a candidate.
#[derive(Debug, PartialEq)]
pub enum Prospect {
    Open,
    /// A deletion within the candidate is still being tested.
    Doubtful,
    /// A deletion within the candidate has lost the fault.
    Hopeless,
}

/// The state of each candidate during one evaluation of a batch.
pub struct Leads<'a> {
    within: &'a [Vec<usize>],
    leads: Vec<Lead>,
}

impl<'a> Leads<'a> {
    pub fn new(nesting: &'a Nesting) -> Self {
        Self { within: &nesting.0, leads: vec![Lead::None; nesting.0.len()] }
    }

    pub fn prospect(&self, at: usize) -> Prospect {
        let holds = |lead| self.within[at].iter().any(|&it| self.leads[it] == lead);
        match (holds(Lead::Vital), holds(Lead::Pending)) {
            (true, _) => Prospect::Hopeless,
            (_, true) => Prospect::Doubtful,
            _ => Prospect::Open,
        }
    }

    /// The inner deletion to test before candidate `at`. It is an innermost one, as its result
    /// applies to the most candidates.
    pub fn suspect_in(&self, at: usize) -> Option<usize> {
        let is_one = |&it: &usize| self.leads[it] == Lead::Suspect && self.within[it].is_empty();
        self.within[at].iter().copied().find(is_one).filter(|_| self.prospect(at) == Prospect::Open)
    }

    pub fn note(&mut self, at: usize, ruling: Option<Ruling>) {
        self.leads[at] = match ruling {
            None => Lead::Pending,
            Some(Ruling::LosesTheFault) => Lead::Vital,
            Some(Ruling::Passes | Ruling::IsBroken) => Lead::Cleared,
        };
        for &inner in &self.within[at] {
            if self.leads[at] != Lead::Cleared && self.leads[inner] == Lead::None {
                self.leads[inner] = Lead::Suspect;
            }
        }
    }
}
