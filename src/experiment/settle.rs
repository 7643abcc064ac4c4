//! Settles doubts by experiment: a doubtful line is rewritten, and the fault survives that or goes.

use super::{
    Change, Comparison, Doubt, Doubts, Examination, FIRST_RUNS, Guard, Sighting, rewrites,
};
use crate::answer::{Inquiry, reached};
use crate::case::Case;
use crate::execution::{Finding, Outcome};
use crate::lab::{Compiler, Lab};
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

    /// The first change after which the checks no longer make this finding, nor one of a new kind.
    pub fn cure_for(
        &self,
        lab: &Lab,
        case: &Case,
        finding: &Finding,
        budget: u64,
    ) -> Inquiry<Option<Change>> {
        let changes = changes_for(case, finding);
        if changes.is_empty() {
            return Ok(None);
        }
        let mut exam = self.examine(lab, Compiler::Nvcc, case, budget)?;
        self.deepen(lab, Compiler::Nvcc, case, &mut exam)?;
        // A run that stopped has not shown all that the source has.
        let is_whole = matches!(exam.run.outcome, Outcome::Finished { .. });
        let is_as_before = |it: &Finding| {
            exam.run.findings.iter().any(|other| (it.kind, &it.sites) == (other.kind, &other.sites))
        };
        let is_left = |it: &Finding| {
            it.kind == finding.kind && (it.sites == finding.sites || !is_as_before(it))
        };
        for change in changes {
            let budget = if is_whole { exam.budget() } else { budget };
            if let Some(after) = self.vet(lab, &change.applied(case), &exam.doubts, budget)?
                && !after.run.findings.iter().any(is_left)
            {
                return Ok(Some(change));
            }
        }
        Ok(None)
    }
}

/// What might remove the cause of a finding.
pub fn changes_for(case: &Case, finding: &Finding) -> Vec<Change> {
    let changes = match finding.promise.map(|token| token as usize) {
        Some(at)
            if case.source.tokens.get(at).is_some_and(|it| it.text.starts_with("__restrict")) =>
        {
            vec![Change::removal(case, at..at + 1)]
        }
        _ => rewrites::beyond_doubt(case.cpp(), Doubt::Finding(finding.kind), &finding.sites),
    };
    changes.into_iter().take(MOST_TRIED).collect()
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
        let Outcome::Finished { buffers, printed } = before.run.outcome.clone() else {
            return Ok(None);
        };
        // The interpreter is held to its own reference: its approximations are not a card's.
        let reference = seen.reference.clone().with_values(buffers, printed);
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
