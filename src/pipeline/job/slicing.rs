//! Shrinks a large case between rounds of the search: constants and types are replaced by their
//! values, and what is then unused is sliced away.

use super::judge::CaseJudge;
use crate::judge::slice::resolve::Rewrite;
use crate::judge::slice::{NameLookup, Slicer, with_aliased_arguments};
use crate::report::PassReport;
use crate::shrink::case::{Case, LARGE};
use crate::shrink::search::{Depth, Judge, Search, TestResult};
use anyhow::Result;
use std::time::Instant;

pub const PASS: &str = "slice";
/// Below this many tokens a round of the search costs no more than a run of the front end.
const SMALL_TOKENS: usize = 500;
/// The tests that one set of rewrites may take, to find the part of it that keeps the fault.
const MAX_TESTS: usize = 24;
/// Rounds of the search between two slicing steps.
const ROUNDS: usize = 3;

pub struct Slicing<'a> {
    pub slicer: Slicer<'a>,
    pub judge: &'a CaseJudge<'a>,
    pub deadline: Option<Instant>,
    pub stats: &'a mut PassReport,
}

impl Slicing<'_> {
    /// Alternates slicing and searching until the case is small, or the search has nothing left to try.
    pub fn run(&mut self, search: &mut Search<Case>) -> Result<()> {
        if let Some(aliased) = with_aliased_arguments(&search.best)
            && self.shows(&aliased, Depth::Full)?
        {
            search.jump_to(aliased, self.judge)?;
        }
        // The first rounds leave the most code unused, so they are followed by slicing sooner.
        let mut lengths = 1..ROUNDS;
        while self.should_continue(&search.best) {
            let before = search.best.source.count();
            let step = self.step(&search.best)?;
            self.take(search, step)?;
            if search.best.source.count() * 5 < before * 4 {
                continue;
            }
            for rounds_left in (0..lengths.next().unwrap_or(ROUNDS)).rev() {
                if search.run_to_a_success(self.judge, self.deadline)? {
                    return Ok(());
                }
                // While tests are slow, it pays to slice after every round.
                if rounds_left > 0
                    && search.best.source.count() > LARGE
                    && self.should_continue(&search.best)
                {
                    let sliced = self.slice(&search.best)?;
                    self.take(search, sliced)?;
                }
            }
        }
        Ok(())
    }

    fn should_continue(&self, case: &Case) -> bool {
        case.source.count() > SMALL_TOKENS
            && self.deadline.is_none_or(|deadline| Instant::now() < deadline)
    }

    fn shows(&mut self, case: &Case, depth: Depth) -> Result<bool> {
        self.stats.candidates += 1;
        let known = self.judge.recall(case, depth);
        Ok(known.map_or_else(|| self.judge.test(case, depth, PASS), Ok)? == TestResult::Passes)
    }

    fn step(&mut self, whole: &Case) -> Result<Option<Case>> {
        let guesses = self.slicer.guessed_specialisations(whole)?;
        let specialised = self
            .apply_most(whole, &guesses)?
            .map(|it| self.sliced_or_whole(it, whole))
            .transpose()?
            .flatten();
        let case = specialised.as_ref().unwrap_or(whole);
        let rewrites = self.slicer.resolutions(case)?;
        let resolved = self
            .apply_most(case, &rewrites)?
            .map(|it| self.sliced_or_whole(it, case))
            .transpose()?
            .flatten();
        match resolved {
            Some(resolved) => Ok(Some(resolved)),
            None => Ok(self.slice(case)?.or(specialised)),
        }
    }

    /// The slice of `edited`, or else itself, if that is smaller than `before` and passes every check.
    fn sliced_or_whole(&mut self, edited: Case, before: &Case) -> Result<Option<Case>> {
        for smaller in self.slicer.slice(&edited, NameLookup::Exact)?.into_iter().chain([edited]) {
            if smaller.size() < before.size() && self.shows(&smaller, Depth::Full)? {
                return Ok(Some(smaller));
            }
        }
        Ok(None)
    }

    fn slice(&mut self, case: &Case) -> Result<Option<Case>> {
        let Some(sliced) = self.slicer.slice(case, NameLookup::Exact)? else { return Ok(None) };
        Ok((sliced.size() < case.size() && self.shows(&sliced, Depth::Full)?).then_some(sliced))
    }

    fn take(&mut self, search: &mut Search<Case>, smaller: Option<Case>) -> Result<()> {
        let Some(smaller) = smaller else { return Ok(()) };
        self.stats.successes += 1;
        self.stats.tokens_removed +=
            search.best.source.count().saturating_sub(smaller.source.count()) as u64;
        search.jump_to(smaller, self.judge)
    }

    /// The case with as many of the rewrites as are found to keep the fault, by halving.
    fn apply_most(&mut self, case: &Case, rewrites: &[Rewrite]) -> Result<Option<Case>> {
        let (mut accepted, mut best) = (Vec::<&Rewrite>::new(), None);
        let mut untried = std::collections::VecDeque::from([rewrites]);
        for _ in 0..MAX_TESTS {
            let Some(group) =
                untried.pop_front().filter(|it| !it.is_empty() && self.should_continue(case))
            else {
                break;
            };
            let edited = case.edited(accepted.iter().copied().chain(group).flatten());
            if self.shows(&edited, Depth::Quick)? {
                accepted.extend(group);
                best = Some(edited);
            } else if group.len() > 1 {
                untried.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
            }
        }
        Ok(best)
    }
}
