//! Resolves doubts by experiment: rewrites the doubtful lines, and sees whether the fault remains.

use super::{
    Change, CheckedRun, Comparison, Doubts, FIRST_RUNS, Observation, SourceDoubt, Validator,
    rewrites,
};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

/// The most rewrites to try for one doubt. Each costs up to three builds.
const MAX_REWRITES: usize = 6;

/// What happened to the fault when a rewrite removed a doubt.
pub enum Effect {
    Survives(Case),
    Goes(Change),
}

impl Validator {
    /// Checks a rewritten case, with instrumentation. Returns `None` if it does not build, does not
    /// finish or gains a doubt.
    fn check_rewritten(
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
        let is_valid = |checked: &CheckedRun| {
            matches!(checked.run.outcome, Outcome::Finished { .. })
                && checked.doubts.gained_over(allowed).is_none()
        };
        Ok(optional(examine())?.filter(is_valid))
    }
}

impl Comparison {
    /// Like `observe`, with the checks of the instrumented build too.
    pub fn observe_instrumented(&self, tools: &Tools, case: &Case) -> Answer<Observation> {
        let mut observation = self.observe_and_prefetch(tools, case)?;
        if let Some(checked) = &mut observation.checked {
            self.validator.run_instrumented(tools, Compiler::Nvcc, case, checked)?;
        }
        Ok(observation)
    }

    /// The doubts of a changed case, if it is as valid as before and its right answer is the same.
    pub fn doubts_if_equivalent(
        &self,
        tools: &Tools,
        changed: &Case,
        observation: &Observation,
    ) -> Result<Option<Doubts>> {
        let Some(before) = &observation.checked else { return Ok(Some(Doubts::default())) };
        let Some(reference) = observation.reference.in_the_interpreter(before) else {
            return Ok(None);
        };
        let after =
            self.validator.check_rewritten(tools, changed, &before.doubts, before.budget())?;
        let is_same = |checked: &CheckedRun| {
            reference.difference(&changed.setup, &checked.run.outcome).is_none()
        };
        Ok(after.filter(is_same).map(|checked| checked.doubts))
    }

    /// Tries the rewrites for `doubt`. Returns `None` if no known rewrite removes it and keeps the
    /// meaning.
    pub fn rewrite(
        &self,
        tools: &Tools,
        case: &Case,
        observation: &Observation,
        doubt: SourceDoubt,
    ) -> Result<Option<Effect>> {
        let (Some(checked), Some(source)) = (&observation.checked, case.as_cpp()) else {
            return Ok(None);
        };
        let mut fix = None;
        let changes = rewrites::for_doubt(source, doubt, checked.doubts.sites(doubt));
        for change in changes.into_iter().take(MAX_REWRITES) {
            let changed = change.applied(case);
            if self
                .doubts_if_equivalent(tools, &changed, observation)?
                .is_none_or(|doubts| doubts.has(doubt))
            {
                continue;
            }
            let run = self.bad.compile(tools, Compiler::Nvcc, &changed).and_then(|built| {
                Self::difference(
                    tools,
                    &self.bad,
                    (&changed, &built),
                    &observation.reference,
                    (checked.budget(), FIRST_RUNS),
                )
            });
            match optional(run)? {
                Some(Some(difference)) if difference.is_like(&observation.difference) => {
                    return Ok(Some(Effect::Survives(changed)));
                }
                Some(None) => fix = fix.or(Some(Effect::Goes(change))),
                _ => {}
            }
        }
        Ok(fix)
    }
}
