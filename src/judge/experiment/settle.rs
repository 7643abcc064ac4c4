//! Settles doubts by experiment: a doubtful line is rewritten, and the fault survives that or goes.

use super::{
    Change, Comparison, Doubt, Doubts, Examination, FIRST_RUNS, Guard, Sighting, rewrites,
};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::toolchain::answer::{Inquiry, reached};
use crate::toolchain::lab::{Compiler, Lab};
use anyhow::Result;

/// Rewrites of one doubt. Each costs up to three builds.
const MOST_TRIED: usize = 6;

/// What became of the fault once a doubt was written away.
pub enum Effect {
    Survives(Case),
    Goes(Change),
}

impl Guard {
    /// The full examination of a changed case, unless it does not build or gains a doubt.
    fn vet(
        &self,
        lab: &Lab,
        changed: &Case,
        allowed: &Doubts,
        budget: u64,
    ) -> Result<Option<Examination>> {
        let examine = || {
            let mut exam = self.examine(lab, Compiler::Nvcc, changed, budget)?;
            if exam.doubts.gained_over(allowed).is_none() {
                self.deepen(lab, Compiler::Nvcc, changed, &mut exam)?;
            }
            Ok(exam)
        };
        let is_sound = |exam: &Examination| {
            matches!(exam.run.outcome, Outcome::Finished { .. })
                && exam.doubts.gained_over(allowed).is_none()
        };
        Ok(reached(examine())?.filter(is_sound))
    }
}

impl Comparison {
    /// A first look, with the marked build's checks.
    pub fn sight_fully(&self, lab: &Lab, case: &Case) -> Inquiry<Sighting> {
        let mut seen = self.sight_ahead(lab, case)?;
        if let Some(exam) = &mut seen.exam {
            self.guard.deepen(lab, Compiler::Nvcc, case, exam)?;
        }
        Ok(seen)
    }

    /// The doubts of a changed case, if it is as valid as before and its right answer is the same.
    pub fn means_the_same(
        &self,
        lab: &Lab,
        changed: &Case,
        seen: &Sighting,
    ) -> Result<Option<Doubts>> {
        let Some(before) = &seen.exam else { return Ok(Some(Doubts::default())) };
        let Some(reference) = seen.reference.in_the_interpreter(before) else { return Ok(None) };
        let after = self.guard.vet(lab, changed, &before.doubts, before.budget())?;
        let is_same =
            |exam: &Examination| reference.difference(&changed.setup, &exam.run.outcome).is_none();
        Ok(after.filter(is_same).map(|exam| exam.doubts))
    }

    /// `None` if no rewrite is known that removes the doubt and keeps the meaning.
    pub fn rewrite(
        &self,
        lab: &Lab,
        case: &Case,
        seen: &Sighting,
        doubt: Doubt,
    ) -> Result<Option<Effect>> {
        let Some(exam) = &seen.exam else { return Ok(None) };
        let mut cure = None;
        let changes = rewrites::beyond_doubt(case.cpp(), doubt, exam.doubts.sites(doubt));
        for change in changes.into_iter().take(MOST_TRIED) {
            let changed = change.applied(case);
            if self.means_the_same(lab, &changed, seen)?.is_none_or(|left| left.has(doubt)) {
                continue;
            }
            let run = self.bad.compile(lab, Compiler::Nvcc, &changed).and_then(|built| {
                Self::difference(
                    lab,
                    &self.bad,
                    (&changed, &built),
                    &seen.reference,
                    (exam.budget(), FIRST_RUNS),
                )
            });
            match reached(run)? {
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
