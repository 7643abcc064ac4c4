//! Settles doubts by experiment: a doubtful line is rewritten, and the fault survives that or goes.

use super::{
    Change, CheckedRun, Comparison, Doubts, FIRST_RUNS, Observation, SourceDoubt, Validator,
    rewrites,
};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

/// Rewrites of one doubt. Each costs up to three builds.
const MOST_TRIED: usize = 6;

/// What became of the fault once a doubt was written away.
pub enum Effect {
    Survives(Case),
    Goes(Change),
}

impl Validator {
    /// The full examination of a changed case, unless it does not build or gains a doubt.
    fn vet(
        &self,
        tools: &Tools,
        changed: &Case,
        allowed: &Doubts,
        budget: u64,
    ) -> Result<Option<CheckedRun>> {
        let examine = || {
            let mut checked = self.examine(tools, Compiler::Nvcc, changed, budget)?;
            if checked.doubts.gained_over(allowed).is_none() {
                self.run_instrumented(tools, Compiler::Nvcc, changed, &mut checked)?;
            }
            Ok(checked)
        };
        let is_sound = |checked: &CheckedRun| {
            matches!(checked.run.outcome, Outcome::Finished { .. })
                && checked.doubts.gained_over(allowed).is_none()
        };
        Ok(optional(examine())?.filter(is_sound))
    }
}

impl Comparison {
    /// A first look, with the instrumented build's checks.
    pub fn sight_fully(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        let mut seen = self.sight_ahead(tools, case)?;
        if let Some(checked) = &mut seen.checked {
            self.validator.run_instrumented(tools, Compiler::Nvcc, case, checked)?;
        }
        Ok(seen)
    }

    /// The doubts of a changed case, if it is as valid as before and its right answer is the same.
    pub fn means_the_same(
        &self,
        tools: &Tools,
        changed: &Case,
        seen: &Observation,
    ) -> Result<Option<Doubts>> {
        let Some(before) = &seen.checked else { return Ok(Some(Doubts::default())) };
        let Some(reference) = seen.reference.in_the_interpreter(before) else { return Ok(None) };
        let after = self.validator.vet(tools, changed, &before.doubts, before.budget())?;
        let is_same = |checked: &CheckedRun| {
            reference.difference(&changed.setup, &checked.run.outcome).is_none()
        };
        Ok(after.filter(is_same).map(|checked| checked.doubts))
    }

    /// `None` if no rewrite is known that removes the doubt and keeps the meaning.
    pub fn rewrite(
        &self,
        tools: &Tools,
        case: &Case,
        seen: &Observation,
        doubt: SourceDoubt,
    ) -> Result<Option<Effect>> {
        let Some(checked) = &seen.checked else { return Ok(None) };
        let mut cure = None;
        let changes = rewrites::beyond_doubt(case.cpp(), doubt, checked.doubts.sites(doubt));
        for change in changes.into_iter().take(MOST_TRIED) {
            let changed = change.applied(case);
            if self.means_the_same(tools, &changed, seen)?.is_none_or(|left| left.has(doubt)) {
                continue;
            }
            let run = self.bad.compile(tools, Compiler::Nvcc, &changed).and_then(|built| {
                Self::difference(
                    tools,
                    &self.bad,
                    (&changed, &built),
                    &seen.reference,
                    (checked.budget(), FIRST_RUNS),
                )
            });
            match optional(run)? {
                Some(Some(difference)) if difference.is_like(&seen.difference) => {
                    return Ok(Some(Effect::Survives(changed)));
                }
                Some(None) => cure = cure.or(Some(Effect::Goes(change))),
                _ => {}
            }
        }
        Ok(cure)
    }
}
