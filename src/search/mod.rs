//! The search engine. It knows nothing of CUDA, and its result does not depend on the number of
//! threads: batches have a fixed size, and their answers are read in a fixed order.

mod batch;
mod queue;

use crate::process::has_spare_threads;
use anyhow::Result;
use batch::Answer;
use queue::{PassTally, Queue};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// A set of edits that are tested together.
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
    type Edit: Send + Sync;

    fn candidates(&self) -> Vec<Candidate<Self::Edit>>;
    /// `None` unless the result is smaller.
    fn shrunk(&self, edits: &[&Self::Edit]) -> Option<Self>;
    fn clash(a: &Self::Edit, b: &Self::Edit) -> bool;
    fn tokens(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Depth {
    /// The checks that turn most candidates down.
    Screen,
    /// Every check. Nothing is accepted on less.
    Full,
}

pub trait Judge<S>: Sync {
    /// The answer, if it is known without any work.
    fn recall(&self, subject: &S, depth: Depth) -> Option<bool>;
    fn test(&self, subject: &S, depth: Depth, pass: &'static str) -> Result<bool>;
    /// These are about to be screened. It decides nothing, and may only make their tests cheaper.
    fn prepare(&self, _subjects: &[&S]) {}
    /// `subject` is the best so far.
    fn adopt(&self, subject: &S) -> Result<()>;
}

pub struct Search<S> {
    pub best: S,
    queue: Queue,
}

impl<S: Subject> Search<S> {
    pub fn new(start: S) -> Self {
        Self { best: start, queue: Queue::default() }
    }

    /// Returns whether it reached a fixpoint. After an error, `best` is still good.
    pub fn run(&mut self, judge: &impl Judge<S>, deadline: Option<Instant>) -> Result<bool> {
        loop {
            if self.run_to_a_success(judge, deadline)? {
                return Ok(true);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
        }
    }

    /// The same, but it also stops after the first round that makes the case smaller.
    pub fn run_to_a_success(
        &mut self,
        judge: &impl Judge<S>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let is_late = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let candidates = self.best.candidates();
        loop {
            let chosen = self.queue.next_batch(&self.best, &candidates);
            if chosen.is_empty() {
                return Ok(true);
            }
            if is_late() {
                return Ok(false);
            }
            let screened = batch::screen(&self.best, &chosen, judge, &is_late)?;
            let is_vain = AtomicBool::new(false);
            let merge = || {
                let answers = batch::merge(&self.best, &chosen, judge, &screened);
                is_vain.store(answers.as_ref().ok() != Some(&screened), Relaxed);
                answers
            };
            let stops = || is_vain.load(Relaxed) || is_late();
            let answers =
                rayon::join(merge, || self.look_ahead(&chosen, &screened, judge, &stops)).0?;
            self.queue.record(&self.best, &chosen, &answers);
            if let Some(smaller) = batch::union(&self.best, &chosen, &answers) {
                self.best = smaller;
                return judge.adopt(&self.best).map(|()| false);
            }
        }
    }

    /// A merge leaves most threads idle, and mostly succeeds. So they start on the batch that would
    /// follow. Nothing is decided here: the judge merely has less to do when it is really asked.
    fn look_ahead(
        &self,
        chosen: &[&Candidate<S::Edit>],
        screened: &[Answer],
        judge: &impl Judge<S>,
        stops: &(impl Fn() -> bool + Sync),
    ) {
        let hoped = has_spare_threads().then(|| batch::union(&self.best, chosen, screened));
        if let Some(hoped) = hoped.flatten().filter(|it| judge.recall(it, Depth::Full).is_none()) {
            let (mut queue, candidates) = (self.queue.clone(), hoped.candidates());
            queue.record(&self.best, chosen, screened);
            drop(batch::screen(&hoped, &queue.next_batch(&hoped, &candidates), judge, stops));
        }
    }

    /// Goes on from a smaller case that was found by other means.
    pub fn jump_to(&mut self, smaller: S, judge: &impl Judge<S>) -> Result<()> {
        self.best = smaller;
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
