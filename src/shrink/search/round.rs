//! One round of the search. Each candidate of a batch gets a quick test alone, and then the union
//! of those that passed gets a full test.
//!
//! This module runs no tests. It evaluates the results so far in a fixed order, and says which are
//! missing.

use super::leads::{Leads, Nesting, Prospect};
use super::test::{Era, Test};
use super::{Candidate, Depth, Judge, Ruling, Subject, apply};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// After this many candidates have made the union fail, the remaining ones wait for the next batch.
const MOST_CULPRITS: usize = 3;
/// The minimum probability of a predicted outcome for the next round to be started speculatively.
const LEAST_CHANCE: f64 = 0.5;
/// Passing tests take longer, so an unfinished quick test is this many times as likely to pass.
const LATE_LUCK: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Accepted,
    Failed,
    /// The candidate was not decided, for example because it conflicts with an accepted one.
    Moot,
}

/// A test, or `None` if the edits make nothing smaller, which counts as a failure.
type Question<S> = Option<Arc<Test<S>>>;

pub struct Round<S: Subject> {
    base: Arc<S>,
    pub batch: Vec<Candidate<S::Edit>>,
    screens: Vec<Question<S>>,
    /// For each candidate, the earlier ones that conflict with it.
    rivals: Vec<Vec<usize>>,
    nesting: Nesting,
    /// The full tests of unions, keyed by the indices of their candidates.
    unions: Mutex<FxHashMap<Vec<usize>, Question<S>>>,
}

/// The state of a round, given the results so far.
pub struct Outlook<S> {
    /// The decisions are final if `open` is empty. Until then they are a prediction, or `None` if
    /// no prediction is likely enough.
    pub fates: Option<Vec<Fate>>,
    /// The tests that the round is waiting for, most urgent first.
    pub open: Vec<Arc<Test<S>>>,
}

impl<S: Subject> Round<S> {
    pub fn new(
        base: Arc<S>,
        batch: Vec<Candidate<S::Edit>>,
        (judge, era): (&impl Judge<S>, Era),
        is_late: bool,
    ) -> Self {
        let screen = |candidate: &Candidate<S::Edit>| {
            Some(Test::new(
                apply(&*base, &[candidate])?,
                (Depth::Quick, candidate.pass),
                (judge, era),
            ))
        };
        let screens: Vec<_> = batch.par_iter().map(screen).collect();
        let unknown = screens.iter().flatten().filter(|test| test.guess().is_none() && !is_late);
        judge.prepare(&Vec::from_iter(unknown.map(|test| &test.subject)));
        let rivals_of =
            |at: usize| Vec::from_iter((0..at).filter(|&it| batch[at].clashes::<S>(&batch[it])));
        let rivals = (0..batch.len()).into_par_iter().map(rivals_of).collect();
        let nesting = Nesting::of(&Vec::from_iter(batch.iter().map(|it| base.cut(&it.edits))));
        Self { base, batch, screens, rivals, nesting, unions: Mutex::default() }
    }

    /// The case that the accepted candidates give together.
    pub fn result(&self, fates: &[Fate]) -> Option<S> {
        self.union(&accepted(fates))
    }

    fn union(&self, members: &[usize]) -> Option<S> {
        apply(&*self.base, &Vec::from_iter(members.iter().map(|&at| &self.batch[at])))
    }

    /// Evaluates the results so far. Past the deadline, quick tests that have not started are
    /// skipped.
    pub fn outlook(&self, (judge, era): (&impl Judge<S>, Era), is_late: bool) -> Outlook<S> {
        let mut walk = Walk { round: self, judge, era, open: Vec::new() };
        let fates = walk.screen(is_late).and_then(|screened| walk.merge(screened));
        Outlook { fates, open: walk.open }
    }
}

fn accepted(fates: &[Fate]) -> Vec<usize> {
    (0..fates.len()).filter(|&at| fates[at] == Fate::Accepted).collect()
}

/// One pass over a round's results, which collects the tests that are still open.
struct Walk<'a, S: Subject, J> {
    round: &'a Round<S>,
    judge: &'a J,
    era: Era,
    open: Vec<Arc<Test<S>>>,
}

impl<S: Subject, J: Judge<S>> Walk<'_, S, J> {
    /// Returns the test's latest result, if any. The test stays open until it has a result from the
    /// current epoch.
    fn ask(&mut self, question: &Question<S>) -> Option<Ruling> {
        let Some(test) = question else { return Some(Ruling::IsBroken) };
        self.open.extend((!test.is_answered_in(self.era)).then(|| test.clone()));
        test.guess()
    }

    /// Decides each candidate by its quick test, unless it conflicts with an earlier success or is
    /// pruned. Unfinished tests are assumed to fail. Returns `None` if that assumption is unlikely.
    fn screen(&mut self, is_late: bool) -> Option<Vec<Fate>> {
        let Round { screens, rivals, nesting, .. } = self.round;
        let (mut fates, mut is_unknown) =
            (vec![Fate::Moot; screens.len()], vec![false; screens.len()]);
        let (mut leads, mut perhaps_moot, era) = (Leads::new(nesting), Vec::new(), self.era);
        let is_given_up = |at: usize| is_late && screens[at].iter().any(|it| it.is_due_in(era));
        for (at, question) in screens.iter().enumerate() {
            if is_given_up(at) || rivals[at].iter().any(|&rival| fates[rival] == Fate::Accepted) {
                continue;
            }
            if let Some(suspect) = leads.suspect_in(at).filter(|&it| !is_given_up(it)) {
                leads.note(suspect, self.ask(&screens[suspect]));
            }
            let prospect = leads.prospect(at);
            if prospect == Prospect::Hopeless {
                fates[at] = Fate::Failed;
                continue;
            }
            let answer = self.ask(question);
            fates[at] = if answer == Some(Ruling::Passes) { Fate::Accepted } else { Fate::Failed };
            is_unknown[at] = answer.is_none();
            if prospect == Prospect::Open {
                leads.note(at, answer);
            }
            let may_wait =
                prospect == Prospect::Doubtful || rivals[at].iter().any(|&rival| is_unknown[rival]);
            if answer.is_none() && may_wait {
                perhaps_moot.extend(self.open.pop());
            }
        }
        self.open.extend(perhaps_moot);
        let count = |fate| fates.iter().filter(|it| **it == fate).count() as f64;
        let unknown = is_unknown.iter().filter(|it| **it).count() as f64;
        let (passed, failed) = (count(Fate::Accepted), count(Fate::Failed) - unknown);
        let rate = LATE_LUCK * (passed + 0.25) / (passed + failed + 1.0);
        ((1.0 - rate).max(0.0).powf(unknown) >= LEAST_CHANCE).then_some(fates)
    }

    /// Of the candidates that passed the quick test alone, keeps those that pass the full test
    /// together.
    fn merge(&mut self, mut fates: Vec<Fate>) -> Option<Vec<Fate>> {
        let (mut kept, mut waiting) = (Vec::new(), accepted(&fates));
        for _ in 0..MOST_CULPRITS {
            let count = self.longest_prefix(&kept, &waiting)?;
            kept.extend(waiting.drain(..count));
            if waiting.is_empty() {
                break;
            }
            fates[waiting.remove(0)] = Fate::Failed;
        }
        waiting.iter().for_each(|&at| fates[at] = Fate::Moot);
        Some(fates)
    }

    /// Bisects for a prefix of `waiting` that passes together with `kept`, but fails with one more
    /// candidate. Returns its length.
    fn longest_prefix(&mut self, kept: &[usize], waiting: &[usize]) -> Option<usize> {
        let (round, judge) = (self.round, (self.judge, self.era));
        let prefix = |count: usize| {
            let mut unions = round.unions.lock().unwrap_or_else(PoisonError::into_inner);
            let question =
                unions.entry([kept, &waiting[..count]].concat()).or_insert_with_key(|members| {
                    Some(Test::new(round.union(members)?, (Depth::Full, "merge"), judge))
                });
            question.clone()
        };
        let all = waiting.len();
        let (mut good, mut bad, mut probe) = (0, all + 1, all);
        while good + 1 < bad {
            // The whole union usually passes, so assume that it does until the result is in.
            match self.ask(&prefix(probe)).or((probe == all).then_some(Ruling::Passes)) {
                Some(Ruling::Passes) => good = probe,
                Some(_) => bad = probe,
                None => {
                    for later in probes_after(good..bad, probe, rayon::current_num_threads() / 2) {
                        self.ask(&prefix(later));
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
fn probes_after(open: Range<usize>, first: usize, most: usize) -> Vec<usize> {
    let mut probes = Vec::new();
    let mut ranges = VecDeque::from([open.start..first, first..open.end]);
    while let Some(range) = ranges.pop_front().filter(|_| probes.len() + 1 < most) {
        if range.len() > 1 {
            let middle = range.start.midpoint(range.end);
            probes.push(middle);
            ranges.extend([range.start..middle, middle..range.end]);
        }
    }
    probes
}
