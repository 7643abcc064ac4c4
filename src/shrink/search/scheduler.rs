//! Assigns tests to the worker threads: first those of the current round, then speculatively those
//! of the rounds that are likely to follow.
//!
//! Speculative work decides nothing. It only saves time if its assumption comes true.

use super::candidate_test::Generation;
use super::round::{Decision, Round, RoundState};
use super::workers::Workers;
use super::{Judge, Search, Subject};
use crate::support::process::has_spare_threads;
use anyhow::Result;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Maximum rounds in progress: the current one, and the speculative ones after it.
const MAX_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Fixpoint,
    OneSuccess,
}

struct PlannedRound<S: Subject> {
    /// The decisions that the previous round must end with for this one to follow it.
    assumed_decisions: Vec<Decision>,
    search: Search<S>,
    /// `None` until a worker is told to build the round.
    round: Option<Arc<OnceLock<Round<S>>>>,
}

impl<S: Subject> PlannedRound<S> {
    fn round(&self) -> Option<&Round<S>> {
        self.round.as_ref()?.get()
    }
}

pub struct Scheduler<'a, S: Subject, J> {
    judge: &'a J,
    goal: Goal,
    deadline: Option<Instant>,
    generation: Generation,
    planned: VecDeque<PlannedRound<S>>,
}

impl<'a, S: Subject + 'a, J: Judge<S>> Scheduler<'a, S, J> {
    /// Returns whether the search reached a fixpoint. `search` is updated after every round.
    pub fn run(
        search: &mut Search<S>,
        judge: &'a J,
        (goal, deadline): (Goal, Option<Instant>),
    ) -> Result<bool> {
        let first =
            PlannedRound { assumed_decisions: Vec::new(), search: search.clone(), round: None };
        let mut schedule = Self { judge, goal, deadline, generation: 0, planned: [first].into() };
        Workers::with(rayon::current_num_threads(), |workers| schedule.decide(search, workers))
    }

    fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn decide(&mut self, search: &mut Search<S>, workers: &mut Workers<'a>) -> Result<bool> {
        let mut has_begun = false;
        loop {
            let round = self.planned[0].round();
            let (is_over, is_past_deadline) =
                (round.map(|it| it.batch.is_empty()), self.is_past_deadline());
            if let Some(is_over) =
                is_over.filter(|is_over| *is_over || (is_past_deadline && !has_begun))
            {
                return Ok(is_over);
            }
            has_begun = round.is_some();
            match round.map(|round| round.state((self.judge, self.generation), is_past_deadline)) {
                Some(RoundState { decisions: Some(decisions), open }) if open.is_empty() => {
                    self.plan_next(0, decisions);
                    self.planned.pop_front();
                    let before = std::mem::replace(search, self.planned[0].search.clone());
                    has_begun = false;
                    if !Arc::ptr_eq(&before.best, &search.best) {
                        self.generation += 1;
                        self.judge.adopt(&search.best)?;
                        if self.goal == Goal::OneSuccess || self.is_past_deadline() {
                            return Ok(false);
                        }
                    }
                }
                state => {
                    self.assign_jobs(workers, state);
                    workers.wait()?;
                }
            }
        }
    }

    /// Plans the round after `at` on the assumption that `at` ends with `decisions`.
    fn plan_next(&mut self, at: usize, decisions: Vec<Decision>) {
        let plan = &self.planned[at];
        if self.planned.get(at + 1).is_none_or(|next| next.assumed_decisions != decisions)
            && let Some(round) = plan.round()
        {
            let search = plan.search.after(round, &decisions);
            self.planned.truncate(at + 1);
            self.planned.push_back(PlannedRound {
                assumed_decisions: decisions,
                search,
                round: None,
            });
        }
    }

    /// Gives each free thread the most urgent job. `state` is that of the current round.
    fn assign_jobs(&mut self, workers: &mut Workers<'a>, mut state: Option<RoundState<S>>) {
        let (judge, generation, is_past_deadline) =
            (self.judge, self.generation, self.is_past_deadline());
        for at in 0..MAX_ROUNDS {
            let Some(RoundState { decisions, open }) = state else {
                let plan = &mut self.planned[at];
                if plan.round.is_none() && workers.free() > 0 {
                    let (search, round) = (plan.search.clone(), Arc::new(OnceLock::new()));
                    plan.round = Some(round.clone());
                    workers.start(move || {
                        round.get_or_init(|| {
                            search.next_round((judge, generation), is_past_deadline)
                        });
                        Ok(())
                    });
                }
                return;
            };
            let is_speculative = at > 0;
            let due = open.iter().filter(|test| test.is_due_in(generation)).cloned();
            for test in due
                .filter(|test| !is_speculative || test.latest_result().is_none())
                .take(workers.free())
            {
                test.begin();
                // Errors of speculative tests are ignored. They recur if the test is ever needed.
                workers.start(move || {
                    test.run(judge, generation)
                        .or_else(|it| if is_speculative { Ok(()) } else { Err(it) })
                });
            }
            let has_time = workers.free() > 0
                && has_spare_threads()
                && !is_past_deadline
                && at + 1 < MAX_ROUNDS;
            let continues = |decisions: &Vec<Decision>| {
                !decisions.is_empty()
                    && (self.goal == Goal::Fixpoint || !decisions.contains(&Decision::Accepted))
            };
            let Some(decisions) = decisions.filter(|decisions| has_time && continues(decisions))
            else {
                // The round is waiting for the quick tests that began last, so idle threads
                // prefetch their builds.
                let slowest = open.into_iter().rev().filter(|test| test.claim_prefetch());
                for test in slowest.take(if has_spare_threads() { workers.free() } else { 0 }) {
                    workers.start(move || {
                        judge.prefetch_build(&test.subject);
                        Ok(())
                    });
                }
                return;
            };
            self.plan_next(at, decisions);
            state = self.planned[at + 1]
                .round()
                .map(|round| round.state((judge, generation), is_past_deadline));
        }
    }
}
