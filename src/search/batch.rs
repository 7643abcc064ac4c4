//! Tests one batch in parallel, then the union of its successes.
//!
//! Decisions are taken by a walk in fixed order. Threads only work ahead of that walk.

use super::{Candidate, Depth, Judge, Subject, apply};
use anyhow::Result;
use rayon::prelude::*;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// After this many successes that spoil the union, the rest wait for the next batch.
const MOST_CULPRITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    Failed,
    /// Something else came first, and nothing was learnt.
    Moot,
}

type Batch<'a, S> = [&'a Candidate<<S as Subject>::Edit>];

/// The case that the accepted candidates give together.
pub fn union<S: Subject>(base: &S, batch: &Batch<S>, answers: &[Answer]) -> Option<S> {
    let accepted = batch.iter().zip(answers).filter(|(_, answer)| **answer == Answer::Accepted);
    apply(base, &accepted.map(|(candidate, _)| *candidate).collect::<Vec<_>>())
}

/// Of the candidates that passed the screen alone, keeps those that pass every check together.
pub fn merge<S: Subject>(
    base: &S,
    batch: &Batch<S>,
    judge: &impl Judge<S>,
    screened: &[Answer],
) -> Result<Vec<Answer>> {
    let mut answers = screened.to_vec();
    let mut waiting: Vec<_> =
        (0..batch.len()).filter(|&at| answers[at] == Answer::Accepted).collect();
    let mut accepted = Vec::new();
    for _ in 0..MOST_CULPRITS {
        let prefix = |count: usize| {
            let members =
                accepted.iter().chain(&waiting[..count]).map(|&index: &usize| batch[index]);
            apply(base, &members.collect::<Vec<_>>())
        };
        let count = longest_prefix(waiting.len(), prefix, judge)?;
        accepted.extend(waiting.drain(..count));
        if waiting.is_empty() {
            break;
        }
        answers[waiting.remove(0)] = Answer::Failed;
    }
    waiting.iter().for_each(|&index| answers[index] = Answer::Moot);
    Ok(answers)
}

/// Tests each candidate that clashes with no success before it.
pub fn screen<S: Subject>(
    base: &S,
    batch: &Batch<S>,
    judge: &impl Judge<S>,
    is_late: &(impl Fn() -> bool + Sync),
) -> Result<Vec<Answer>> {
    let subjects: Vec<_> = batch.par_iter().map(|candidate| apply(base, &[candidate])).collect();
    let recall = |subject: &Option<S>| {
        subject.as_ref().map_or(Some(false), |s| judge.recall(s, Depth::Screen))
    };
    let known: Vec<OnceLock<bool>> = subjects
        .par_iter()
        .map(|subject| recall(subject).map_or_else(OnceLock::new, OnceLock::from))
        .collect();
    let unknown =
        subjects.iter().zip(&known).filter(|(_, known)| known.get().is_none() && !is_late());
    judge.prepare(&Vec::from_iter(unknown.filter_map(|(subject, _)| subject.as_ref())));
    // Takes an unknown answer for a failure. It is right once all that it lists is known.
    let walk = || {
        let mut matter: Vec<(usize, bool)> = Vec::new();
        for (index, candidate) in batch.iter().enumerate() {
            if !matter.iter().any(|&(other, passed)| passed && candidate.clashes::<S>(batch[other]))
            {
                matter.push((index, known[index].get() == Some(&true)));
            }
        }
        matter
    };
    while !is_late() && walk().iter().any(|&(index, _)| known[index].get().is_none()) {
        let next = AtomicUsize::new(0);
        let work = |_: rayon::BroadcastContext| -> Result<()> {
            loop {
                let index = next.fetch_add(1, Relaxed);
                if index >= batch.len() || is_late() {
                    return Ok(());
                }
                if let (None, Some(subject)) = (known[index].get(), &subjects[index])
                    && walk().iter().any(|&(other, _)| other == index)
                {
                    let _ =
                        known[index].set(judge.test(subject, Depth::Screen, batch[index].pass)?);
                }
            }
        };
        rayon::broadcast(work).into_iter().collect::<Result<()>>()?;
    }
    let mut answers = vec![Answer::Moot; batch.len()];
    for (index, passed) in walk().into_iter().filter(|&(index, _)| known[index].get().is_some()) {
        answers[index] = if passed { Answer::Accepted } else { Answer::Failed };
    }
    Ok(answers)
}

/// A count up to `all` whose prefix passes while the next one does not, by bisection.
fn longest_prefix<S: Subject>(
    all: usize,
    prefix: impl Fn(usize) -> Option<S> + Sync,
    judge: &impl Judge<S>,
) -> Result<usize> {
    let known: Vec<OnceLock<bool>> = (0..=all).map(|_| OnceLock::new()).collect();
    let learn = |count: usize| -> Result<()> {
        if known[count].get().is_none() {
            let answer = prefix(count)
                .map_or(Ok(false), |subject| judge.test(&subject, Depth::Full, "merge"));
            let _ = known[count].set(answer?);
        }
        Ok(())
    };
    let (mut good, mut bad, mut probe) = (0, all + 1, all);
    while good + 1 < bad {
        if let Some(answer) =
            prefix(probe).map_or(Some(false), |subject| judge.recall(&subject, Depth::Full))
        {
            let _ = known[probe].set(answer);
        } else if known[probe].get().is_none() {
            // The whole union mostly passes. After that, spare threads take the probes that may follow.
            let spare = if probe == all { 0 } else { rayon::current_num_threads() / 2 };
            let ahead = probes(good..bad, probe, spare);
            ahead.into_par_iter().with_max_len(1).try_for_each(learn)?;
        }
        if known[probe].get() == Some(&true) {
            good = probe
        } else {
            bad = probe
        }
        probe = good.midpoint(bad);
    }
    Ok(good)
}

/// `first`, then the probes of the bisection after it, nearest first.
fn probes(open: std::ops::Range<usize>, first: usize, most: usize) -> Vec<usize> {
    let mut probes = vec![first];
    let mut ranges = std::collections::VecDeque::from([open.start..first, first..open.end]);
    while let Some(range) = ranges.pop_front().filter(|_| probes.len() < most) {
        if range.len() > 1 {
            let middle = range.start.midpoint(range.end);
            probes.push(middle);
            ranges.extend([range.start..middle, middle..range.end]);
        }
    }
    probes
}
