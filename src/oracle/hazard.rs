//! `hazard`: the checker makes the same finding, at the same lines of the input.

use super::guard::{Examination, Guard, Hazards};
use super::{Oracle, Question, Started, answered};
use crate::cache::{self, Key};
use crate::case::Case;
use crate::execution::{Finding, Kind, Site};
use crate::exit::Stop;
use crate::lab::{Compiler, Lab};
use crate::search::Depth;
use anyhow::{Result, bail};
use std::collections::BTreeSet;

pub const FIRST_BUDGET: u64 = 1 << 32;

#[derive(Clone, serde::Serialize)]
pub struct Hazard {
    pub guard: Guard,
    pub kind: Kind,
    sites: BTreeSet<Site>,
    needs_marks: bool,
    hazards: Hazards,
    compiler: Compiler,
    may_use_nvrtc: bool,
    budget: u64,
}

impl Hazard {
    pub fn start(lab: &Lab, guard: Guard, case: Case) -> Result<Started> {
        let mut exam = guard.examine(lab, Compiler::Nvcc, &case, FIRST_BUDGET)?;
        let needs_marks = guard.faults(&exam).is_empty();
        if needs_marks {
            guard.require_valid(&exam)?;
            guard.deepen(lab, Compiler::Nvcc, &case, &mut exam)?;
        }
        let is_undefined = |finding: &&Finding| {
            matches!(finding.kind, Kind::SignedOverflow | Kind::IndeterminateValue)
                || finding.kind.breaks_restrict()
        };
        let faults = guard.faults(&exam);
        // A line that races with itself is often only led astray, by a race between two others.
        let alike = faults.iter().copied().filter(|fault| fault.kind == faults[0].kind);
        let cause = alike.min_by_key(|fault| fault.sites.first() == fault.sites.last());
        let Some(finding) = cause.or(exam.run.findings.iter().find(is_undefined)).cloned() else {
            bail!(Stop::NotShown("the checker finds no hazard in this launch".into()));
        };
        let (evidence, budget) = (finding.to_string(), exam.budget());
        let (kind, sites) = (finding.kind, finding.sites.into_iter().collect());
        let oracle = Self {
            guard,
            kind,
            sites,
            needs_marks,
            hazards: exam.hazards,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
            budget,
        };
        Ok(Started { oracle: Box::new(oracle), case, evidence, notes: Vec::new() })
    }

    pub fn examine(&self, lab: &Lab, compiler: Compiler, case: &Case) -> Result<Examination> {
        let mut exam = self.guard.examine(lab, compiler, case, self.budget)?;
        if self.needs_marks {
            self.guard.deepen(lab, compiler, case, &mut exam)?;
        }
        Ok(exam)
    }
}

impl Oracle for Hazard {
    fn key(&self) -> Key {
        cache::key(&("hazard", self))
    }

    fn test(&self, lab: &Lab, case: &Case, _: Depth) -> Result<()> {
        let exam = self.examine(lab, self.compiler, case)?;
        let is_same = |finding: &Finding| {
            finding.kind == self.kind
                && finding.sites.iter().cloned().collect::<BTreeSet<_>>() == self.sites
        };
        if !exam.run.findings.iter().any(is_same) || exam.is_beyond_the_interpreter() {
            bail!(Stop::NotShown("the finding is gone".into()));
        }
        match exam.hazards.gained_over(&self.hazards) {
            Some(gained) => bail!(Stop::NotShown(format!("it gains a hazard: {gained}"))),
            None => Ok(()),
        }
    }

    fn adopt(&mut self, lab: &Lab, case: &Case) -> Result<()> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        if self.may_use_nvrtc && answered(fast.test(lab, case, Depth::Full))?.is_some() {
            *self = fast;
        }
        self.hazards = self.examine(lab, self.compiler, case)?.hazards;
        Ok(())
    }

    fn without_shortcuts(&self) -> Option<Box<dyn Oracle>> {
        Some(Box::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn subject(&self) -> Question<'_> {
        Question::Hazard(self)
    }
}
