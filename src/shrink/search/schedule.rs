//! Assigns tests to the worker threads: first those of the current round, then speculatively those
//! of the rounds that are likely to follow.
//!
//! Speculative work decides nothing. It only saves time if its assumption comes true.

use super::crew::Crew;
use super::round::{Fate, Outlook, Round};
use super::test::Era;
use super::{Judge, Search, Subject};
use crate::support::process::has_spare_threads;
use anyhow::Result;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Maximum rounds in progress: the current one, and the speculative ones after it.
const MOST_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Fixpoint,
    OneSuccess,
}

struct Step<S: Subject> {
    /// The decisions that the previous round must end with for this one to follow it.
    premise: Vec<Fate>,
    search: Search<S>,
    /// `None` until a worker is told to build the round.
    round: Option<Arc<OnceLock<Round<S>>>>,
}

impl<S: Subject> Step<S> {
    fn round(&self) -> Option<&Round<S>> {
        self.round.as_ref()?.get()
    }
}

pub struct Schedule<'a, S: Subject, J> {
    judge: &'a J,
    goal: Goal,
    deadline: Option<Instant>,
    era: Era,
    steps: VecDeque<Step<S>>,
}

impl<'a, S: Subject + 'a, J: Judge<S>> Schedule<'a, S, J> {
    /// Returns whether the search reached a fixpoint. `search` is updated after every round.
    pub fn run(
        search: &mut Search<S>,
        judge: &'a J,
        (goal, deadline): (Goal, Option<Instant>),
    ) -> Result<bool> {
        let first = Step { premise: Vec::new(), search: search.clone(), round: None };
        let mut schedule = Self { judge, goal, deadline, era: 0, steps: [first].into() };
        Crew::with(rayon::current_num_threads(), |crew| schedule.decide(search, crew))
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn decide(&mut self, search: &mut Search<S>, crew: &mut Crew<'a>) -> Result<bool> {
        let mut has_begun = false;
        loop {
            let round = self.steps[0].round();
            let (is_over, is_late) = (round.map(|it| it.batch.is_empty()), self.is_late());
            if let Some(is_over) = is_over.filter(|is_over| *is_over || (is_late && !has_begun)) {
                return Ok(is_over);
            }
            has_begun = round.is_some();
            match round.map(|round| round.outlook((self.judge, self.era), is_late)) {
                Some(Outlook { fates: Some(fates), open }) if open.is_empty() => {
                    self.expect(0, fates);
                    self.steps.pop_front();
                    let before = std::mem::replace(search, self.steps[0].search.clone());
                    has_begun = false;
                    if !Arc::ptr_eq(&before.best, &search.best) {
                        self.era += 1;
                        self.judge.adopt(&search.best)?;
                        if self.goal == Goal::OneSuccess || self.is_late() {
                            return Ok(false);
                        }
                    }
                }
                outlook => {
                    self.employ(crew, outlook);
                    crew.wait()?;
                }
            }
        }
    }

    /// Plans the round after `at` on the assumption that `at` ends with `decisions`.
    fn expect(&mut self, at: usize, fates: Vec<Fate>) {
        let step = &self.steps[at];
        if self.steps.get(at + 1).is_none_or(|next| next.premise != fates)
            && let Some(round) = step.round()
        {
            let search = step.search.after(round, &fates);
            self.steps.truncate(at + 1);
            self.steps.push_back(Step { premise: fates, search, round: None });
        }
    }

    /// Gives each free thread the most urgent job. `state` is that of the current round.
    fn employ(&mut self, crew: &mut Crew<'a>, mut outlook: Option<Outlook<S>>) {
        let (judge, era, is_late) = (self.judge, self.era, self.is_late());
        for at in 0..MOST_ROUNDS {
            let Some(Outlook { fates, open }) = outlook else {
                let step = &mut self.steps[at];
                if step.round.is_none() && crew.free() > 0 {
                    let (search, round) = (step.search.clone(), Arc::new(OnceLock::new()));
                    step.round = Some(round.clone());
                    crew.start(move || {
                        round.get_or_init(|| search.next_round((judge, era), is_late));
                        Ok(())
                    });
                }
                return;
            };
            let is_guess = at > 0;
            let due = open.iter().filter(|test| test.is_due_in(era)).cloned();
            for test in due.filter(|test| !is_guess || test.guess().is_none()).take(crew.free()) {
                test.begin();
                // Errors of speculative tests are ignored. They recur if the test is ever needed.
                crew.start(move || {
                    test.run(judge, era).or_else(|it| if is_guess { Ok(()) } else { Err(it) })
                });
            }
            let has_time =
                crew.free() > 0 && has_spare_threads() && !is_late && at + 1 < MOST_ROUNDS;
            let goes_on = |fates: &Vec<Fate>| {
                !fates.is_empty()
                    && (self.goal == Goal::Fixpoint || !fates.contains(&Fate::Accepted))
            };
            let Some(fates) = fates.filter(|fates| has_time && goes_on(fates)) else {
                // The round is waiting for the quick tests that began last, so idle threads
                // prefetch their builds.
                let slowest = open.into_iter().rev().filter(|test| test.takes_a_helper());
                for test in slowest.take(if has_spare_threads() { crew.free() } else { 0 }) {
                    crew.start(move || {
                        judge.prefetch_build(&test.subject);
                        Ok(())
                    });
                }
                return;
            };
            self.expect(at, fates);
            outlook = self.steps[at + 1].round().map(|round| round.outlook((judge, era), is_late));
        }
    }
}
