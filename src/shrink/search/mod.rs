//! The search engine. It knows nothing of CUDA, and its result does not depend on the number of
//! threads: batches have a fixed size, and their answers are read in a fixed order.

mod crew;
mod cut;
mod leads;
mod queue;
mod round;
mod schedule;
mod test;

pub use cut::Cut;

use anyhow::Result;
use queue::{PassTally, Queue};
use round::{Fate, Round};
use schedule::{Goal, Schedule};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use test::Era;

/// A set of edits that are tested together.
#[derive(Clone)]
pub struct Candidate<Edit> {
    pub pass: &'static str,
    /// The same for the same change to a later case, so that a failure is remembered.
    pub id: u64,
    /// What its success would bring, in tokens.
    pub worth: f64,
    /// It makes later tests much cheaper, so it is tried before anything else is.
    pub is_opening: bool,
    /// After a failure it is worth another test only once the case has changed a good deal.
    pub is_long_shot: bool,
    pub edits: Vec<Edit>,
}

/// What is being made smaller.
pub trait Subject: Sized + Send + Sync {
    type Edit: Clone + Send + Sync;

    fn candidates(&self) -> Vec<Candidate<Self::Edit>>;
    /// `None` unless the result is smaller.
    fn shrunk(&self, edits: &[&Self::Edit]) -> Option<Self>;
    fn cut(&self, edits: &[Self::Edit]) -> Cut;
    fn clash(a: &Self::Edit, b: &Self::Edit) -> bool;
    fn tokens(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Depth {
    /// The checks that turn most candidates down.
    Quick,
    /// Every check. Nothing is accepted on less.
    Full,
}

/// What a test says of a candidate.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Ruling {
    Passes,
    /// It could be tested, and the fault is gone.
    LosesTheFault,
    /// Any other failure, such as an error of the compiler. A wider cut may mend it.
    IsBroken,
}

pub trait Judge<S>: Sync {
    /// The answer, if it is known without any work.
    fn recall(&self, subject: &S, depth: Depth) -> Option<Ruling>;
    fn test(&self, subject: &S, depth: Depth, pass: &'static str) -> Result<Ruling>;
    /// These are about to be screened. It decides nothing, and may only make their tests cheaper.
    fn prepare(&self, _subjects: &[&S]) {}
    /// Another thread is screening `subject`, and this one has nothing to do. It decides nothing either.
    fn prefetch_build(&self, _subject: &S) {}
    /// `subject` is the best so far. Tests that began before may still be running.
    fn adopt(&self, subject: &S) -> Result<()>;
}

pub struct Search<S: Subject> {
    pub best: Arc<S>,
    /// Those of `best`.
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

    /// Returns whether it reached a fixpoint. After an error, `best` is still good.
    pub fn run(&mut self, judge: &impl Judge<S>, deadline: Option<Instant>) -> Result<bool> {
        Schedule::run(self, judge, (Goal::Fixpoint, deadline))
    }

    /// The same, but it also stops after the first round that makes the case smaller.
    pub fn run_to_a_success(
        &mut self,
        judge: &impl Judge<S>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        Schedule::run(self, judge, (Goal::OneSuccess, deadline))
    }

    /// What the next round may screen, in its order.
    pub fn next_candidates(&self) -> Vec<S> {
        self.next_batch().into_iter().filter_map(|it| apply(&*self.best, &[it])).collect()
    }

    fn next_batch(&self) -> Vec<&Candidate<S::Edit>> {
        self.queue.next_batch(&*self.best, self.candidates.get_or_init(|| self.best.candidates()))
    }

    fn next_round(&self, judge: (&impl Judge<S>, Era), is_late: bool) -> Round<S> {
        let batch = self.next_batch().into_iter().cloned().collect();
        Round::new(self.best.clone(), batch, judge, is_late)
    }

    /// Where the search stands if `round` ends in `fates`.
    fn after(&self, round: &Round<S>, fates: &[Fate]) -> Self {
        let mut next = self.clone();
        next.queue.record(&*self.best, &round.batch, fates);
        if let Some(smaller) = round.result(fates) {
            next.move_to(smaller);
        }
        next
    }

    fn move_to(&mut self, smaller: S) {
        (self.best, self.candidates) = (Arc::new(smaller), Arc::default());
    }

    /// Goes on from a smaller case that was found by other means.
    pub fn jump_to(&mut self, smaller: S, judge: &impl Judge<S>) -> Result<()> {
        self.move_to(smaller);
        self.queue.note_a_change();
        judge.adopt(&self.best)
    }

    pub fn tallies(&self) -> &BTreeMap<&'static str, PassTally> {
        &self.queue.tallies
    }
}

impl<Edit> Candidate<Edit> {
    fn clashes<S: Subject<Edit = Edit>>(&self, other: &Self) -> bool {
        self.edits.iter().any(|a| other.edits.iter().any(|b| S::clash(a, b)))
    }
}

fn apply<S: Subject>(subject: &S, candidates: &[&Candidate<S::Edit>]) -> Option<S> {
    subject.shrunk(&candidates.iter().flat_map(|candidate| &candidate.edits).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests;
