//! One round of the search. Each candidate of a batch gets a quick test alone, and then the union
//! of those that passed gets a full test.
//!
//! This module runs no tests. It evaluates the results so far in a fixed order, and says which are
//! missing.

use super::candidate_test::{Generation, Test};
use super::pruning::{Nesting, Prediction, Pruner};
use super::{Candidate, Depth, Judge, Subject, TestResult, apply};
use crate::support::sync;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// After this many candidates have made the union fail, the remaining ones wait for the next batch.
const MAX_UNION_FAILURES: usize = 3;
/// The minimum probability of a predicted outcome for the next round to be started speculatively.
const MIN_PREDICTION_CHANCE: f64 = 0.5;
/// Passing tests take longer, so an unfinished quick test is this many times as likely to pass.
const UNFINISHED_PASS_FACTOR: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Accepted,
    Failed,
    /// The candidate was not decided, for example because it conflicts with an accepted one.
    Skipped,
}

/// A test, or `None` if the edits make nothing smaller, which counts as a failure.
type MaybeTest<S> = Option<Arc<Test<S>>>;

pub struct Round<S: Subject> {
    base: Arc<S>,
    pub batch: Vec<Candidate<S::Edit>>,
    quick_tests: Vec<MaybeTest<S>>,
    /// For each candidate, the earlier ones that conflict with it.
    conflicts: Vec<Vec<usize>>,
    nesting: Nesting,
    /// The full tests of unions, keyed by the indices of their candidates.
    unions: Mutex<FxHashMap<Vec<usize>, MaybeTest<S>>>,
}

/// The state of a round, given the results so far.
pub struct RoundState<S> {
    /// The decisions are final if `open` is empty. Until then they are a prediction, or `None` if
    /// no prediction is likely enough.
    pub decisions: Option<Vec<Decision>>,
    /// The tests that the round is waiting for, most urgent first.
    pub open: Vec<Arc<Test<S>>>,
}

impl<S: Subject> Round<S> {
    pub fn new(
        base: Arc<S>,
        batch: Vec<Candidate<S::Edit>>,
        (judge, generation): (&impl Judge<S>, Generation),
        is_past_deadline: bool,
    ) -> Self {
        let quick_test = |candidate: &Candidate<S::Edit>| {
            Some(Test::new(
                apply(&*base, &[candidate])?,
                (Depth::Quick, candidate.pass),
                (judge, generation),
            ))
        };
        let quick_tests: Vec<_> = batch.par_iter().map(quick_test).collect();
        let unknown = quick_tests
            .iter()
            .flatten()
            .filter(|test| test.latest_result().is_none() && !is_past_deadline);
        judge.prepare(&Vec::from_iter(unknown.map(|test| &test.subject)));
        let conflicts_of = |at: usize| {
            Vec::from_iter((0..at).filter(|&it| batch[at].conflicts_with::<S>(&batch[it])))
        };
        let conflicts = (0..batch.len()).into_par_iter().map(conflicts_of).collect();
        let nesting = Nesting::of(&Vec::from_iter(batch.iter().map(|it| base.deletion(&it.edits))));
        Self { base, batch, quick_tests, conflicts, nesting, unions: Mutex::default() }
    }

    /// The case that the accepted candidates give together.
    pub fn result(&self, decisions: &[Decision]) -> Option<S> {
        self.union(&accepted(decisions))
    }

    fn union(&self, members: &[usize]) -> Option<S> {
        apply(&*self.base, &Vec::from_iter(members.iter().map(|&at| &self.batch[at])))
    }

    /// Evaluates the results so far. Past the deadline, quick tests that have not started are
    /// skipped.
    pub fn state(
        &self,
        (judge, generation): (&impl Judge<S>, Generation),
        is_past_deadline: bool,
    ) -> RoundState<S> {
        let mut evaluation = Evaluation { round: self, judge, generation, open: Vec::new() };
        let decisions =
            evaluation.decide_alone(is_past_deadline).and_then(|alone| evaluation.merge(alone));
        RoundState { decisions, open: evaluation.open }
    }
}

fn accepted(decisions: &[Decision]) -> Vec<usize> {
    (0..decisions.len()).filter(|&at| decisions[at] == Decision::Accepted).collect()
}

/// One pass over a round's results, which collects the tests that are still open.
struct Evaluation<'a, S: Subject, J> {
    round: &'a Round<S>,
    judge: &'a J,
    generation: Generation,
    open: Vec<Arc<Test<S>>>,
}

impl<S: Subject, J: Judge<S>> Evaluation<'_, S, J> {
    /// Returns the test's latest result, if any. The test stays open until it has a result from the
    /// current generation.
    fn result_of(&mut self, test: &MaybeTest<S>) -> Option<TestResult> {
        let Some(test) = test else { return Some(TestResult::IsBroken) };
        self.open.extend((!test.has_result_from(self.generation)).then(|| test.clone()));
        test.latest_result()
    }

    /// Decides each candidate by its quick test, unless it conflicts with an earlier success or is
    /// pruned. Unfinished tests are assumed to fail. Returns `None` if that assumption is unlikely.
    fn decide_alone(&mut self, is_past_deadline: bool) -> Option<Vec<Decision>> {
        let Round { quick_tests, conflicts, nesting, .. } = self.round;
        let (mut decisions, mut is_unknown) =
            (vec![Decision::Skipped; quick_tests.len()], vec![false; quick_tests.len()]);
        let (mut pruner, mut deferred, generation) =
            (Pruner::new(nesting), Vec::new(), self.generation);
        let is_abandoned = |at: usize| {
            is_past_deadline && quick_tests[at].iter().any(|it| it.is_due_in(generation))
        };
        for (at, test) in quick_tests.iter().enumerate() {
            if is_abandoned(at)
                || conflicts[at].iter().any(|&other| decisions[other] == Decision::Accepted)
            {
                continue;
            }
            if let Some(inner) = pruner.inner_to_test_first(at).filter(|&it| !is_abandoned(it)) {
                pruner.record(inner, self.result_of(&quick_tests[inner]));
            }
            let prediction = pruner.prediction(at);
            if prediction == Prediction::WillFail {
                decisions[at] = Decision::Failed;
                continue;
            }
            let result = self.result_of(test);
            decisions[at] = if result == Some(TestResult::Passes) {
                Decision::Accepted
            } else {
                Decision::Failed
            };
            is_unknown[at] = result.is_none();
            if prediction == Prediction::Unknown {
                pruner.record(at, result);
            }
            let may_wait = prediction == Prediction::AwaitsInner
                || conflicts[at].iter().any(|&other| is_unknown[other]);
            if result.is_none() && may_wait {
                deferred.extend(self.open.pop());
            }
        }
        self.open.extend(deferred);
        let count = |decision| decisions.iter().filter(|it| **it == decision).count() as f64;
        let unknown = is_unknown.iter().filter(|it| **it).count() as f64;
        let (passed, failed) = (count(Decision::Accepted), count(Decision::Failed) - unknown);
        let rate = UNFINISHED_PASS_FACTOR * (passed + 0.25) / (passed + failed + 1.0);
        ((1.0 - rate).max(0.0).powf(unknown) >= MIN_PREDICTION_CHANCE).then_some(decisions)
    }

    /// Of the candidates that passed the quick test alone, keeps those that pass the full test
    /// together.
    fn merge(&mut self, mut decisions: Vec<Decision>) -> Option<Vec<Decision>> {
        let (mut kept, mut waiting) = (Vec::new(), accepted(&decisions));
        for _ in 0..MAX_UNION_FAILURES {
            let count = self.longest_prefix(&kept, &waiting)?;
            kept.extend(waiting.drain(..count));
            if waiting.is_empty() {
                break;
            }
            decisions[waiting.remove(0)] = Decision::Failed;
        }
        waiting.iter().for_each(|&at| decisions[at] = Decision::Skipped);
        Some(decisions)
    }

    /// Bisects for a prefix of `waiting` that passes together with `kept`, but fails with one more
    /// candidate. Returns its length.
    fn longest_prefix(&mut self, kept: &[usize], waiting: &[usize]) -> Option<usize> {
        let (round, judge) = (self.round, (self.judge, self.generation));
        let prefix = |count: usize| {
            let mut unions = sync::lock(&round.unions);
            let test =
                unions.entry([kept, &waiting[..count]].concat()).or_insert_with_key(|members| {
                    Some(Test::new(round.union(members)?, (Depth::Full, "merge"), judge))
                });
            test.clone()
        };
        let all = waiting.len();
        let (mut good, mut bad, mut probe) = (0, all + 1, all);
        while good + 1 < bad {
            // The whole union usually passes, so assume that it does until the result is in.
            match self.result_of(&prefix(probe)).or((probe == all).then_some(TestResult::Passes)) {
                Some(TestResult::Passes) => good = probe,
                Some(_) => bad = probe,
                None => {
                    for later in probes_after(good..bad, probe, rayon::current_num_threads() / 2) {
                        self.result_of(&prefix(later));
                    }
                    return None;
                }
            }
            probe = good.midpoint(bad);
        }
        Some(good)
    }
}

/// The points that a bisection of `open` may test after `first`, in breadth-first order.
fn probes_after(open: Range<usize>, first: usize, max_count: usize) -> Vec<usize> {
    let mut probes = Vec::new();
    let mut ranges = VecDeque::from([open.start..first, first..open.end]);
    while let Some(range) = ranges.pop_front().filter(|_| probes.len() + 1 < max_count) {
        if range.len() > 1 {
            let middle = range.start.midpoint(range.end);
            probes.push(middle);
            ranges.extend([range.start..middle, middle..range.end]);
        }
    }
    probes
}
