//! `hazard`: the checker makes the same finding, at the same lines of the input.

use super::cause::Cause;
use super::{About, Entry, Manner, Options, Oracle, Question, Spec, Started};
use crate::findings::{Finding, Site};
use crate::judge::experiment::{BUDGET_ALONE, Comparison, Doubts, Fault, Hazard};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cache::{self, Key};
use crate::toolchain::answer::{
    Absence, Answer, Early, Findings, Inquiry, does_not_show, fault_is_gone,
};
use crate::toolchain::executor::RunOn;
use crate::toolchain::lab::{Compiler, Lab};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const HAZARD: Entry = Entry { usage: "hazard", spec: &AnyHazard };

struct AnyHazard;

#[derive(Clone, serde::Serialize)]
struct SameHazard {
    hazard: Hazard,
    sites: BTreeSet<Site>,
    cause: Cause,
    doubts: Doubts,
    compiler: Compiler,
    may_use_nvrtc: bool,
}

impl Spec for AnyHazard {
    fn manner(&self) -> Manner {
        Manner::Checks
    }

    fn comparison(&self, options: &Options, about: &About) -> Result<Option<Comparison>> {
        let on_the_cpu = Options { run_on: RunOn::cpu(), ..options.clone() };
        let build =
            on_the_cpu.build("", &[about.targets.last().copied().unwrap_or(options.control)])?;
        Ok(Some(options.comparison(about, (build.unoptimised(about.language), build), None)))
    }

    fn start(&self, lab: &Lab, question: &Question, case: Case) -> Inquiry<Started> {
        let guard = question.builds()?.guard.clone();
        let mut exam = guard.examine(lab, Compiler::Nvcc, &case, BUDGET_ALONE)?;
        question.builds()?.require_launchable(lab, &exam.built, &case)?;
        let needs_marks = guard.faults(&exam).is_empty();
        if needs_marks {
            guard.require_valid(&exam)?;
            guard.deepen(lab, Compiler::Nvcc, &case, &mut exam)?;
        }
        let is_undefined = |it: &&Finding| !it.kind.is_fault() && it.kind.is_error();
        let faults = guard.faults(&exam);
        // A line that races with itself is often only led astray, by a race between two others.
        let alike = faults.iter().copied().filter(|fault| fault.kind == faults[0].kind);
        let first = alike.min_by_key(|fault| fault.sites.first() == fault.sites.last());
        let Some(finding) = first
            .or(exam.run.findings.iter().filter(|it| !guard.waives(it)).find(is_undefined))
            .cloned()
        else {
            let lesser = Findings { list: guard.lesser_findings(&exam), cure: None };
            return Err(Early::DoesNotShow(Absence {
                why: "the checker finds no hazard in this launch.".into(),
                lesser,
                is_clean_miss: true,
            }));
        };
        let (evidence, budget) = (finding.to_string(), exam.budget());
        let mut cause = Cause::new(Some(&exam));
        cause.hold(&case, &exam, |it| *it == finding);
        let (kind, sites) = (finding.kind, finding.lines());
        let oracle = SameHazard {
            hazard: Hazard { guard, kind, needs_marks, budget },
            sites,
            cause,
            doubts: exam.doubts,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
        };
        Ok(Started { oracle: Arc::new(oracle), case, evidence, notes: Vec::new() })
    }
}

impl SameHazard {
    fn judge(&self, lab: &Lab, case: &Case) -> Inquiry<()> {
        self.cause.require_barriers(case)?;
        let exam = self.hazard.examine(lab, self.compiler, case)?;
        let is_same =
            |finding: &Finding| finding.kind == self.hazard.kind && finding.lines() == self.sites;
        if !exam.run.findings.iter().any(is_same) || exam.is_beyond_the_interpreter() {
            return match exam.run.outcome {
                Outcome::Finished { .. } => fault_is_gone("the finding is gone"),
                _ => does_not_show("the run ends before the finding, or not at all"),
            };
        }
        self.cause.require_fit_for_a_card(&exam.built)?;
        match exam.doubts.gained_over(&self.doubts) {
            Some(gained) => does_not_show(format!("it gains a doubt: {gained}")),
            None => self.cause.require_same(&exam),
        }
    }
}

impl Oracle for SameHazard {
    fn key(&self) -> Key {
        cache::key(&("hazard", self))
    }

    fn test(&self, lab: &Lab, case: &Case, _: Depth) -> Result<Answer> {
        Answer::of(self.judge(lab, case))
    }

    fn adopted(&self, lab: &Lab, case: &Case) -> Inquiry<Option<Arc<dyn Oracle>>> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        let serves = self.may_use_nvrtc && fast.test(lab, case, Depth::Full)?.shows();
        let mut next = if serves { fast } else { self.clone() };
        next.doubts = next.hazard.examine(lab, next.compiler, case)?.doubts;
        Ok(Some(Arc::new(next)))
    }

    fn without_shortcuts(&self) -> Option<Arc<dyn Oracle>> {
        Some(Arc::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn settled(&self, _: &Lab, _: &Case) -> Inquiry<Option<Arc<dyn Oracle>>> {
        // Its names are about to change.
        Ok(Some(Arc::new(Self { cause: Cause::default(), ..self.clone() })))
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Hazard(&self.hazard)
    }
}
