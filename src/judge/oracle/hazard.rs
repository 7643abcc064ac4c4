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
    Absence, Answer, Findings, NotShown, does_not_show, fault_is_gone, shows,
};
use crate::toolchain::executor::RunOn;
use crate::toolchain::tools::{Compiler, Tools};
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

    fn start(&self, tools: &Tools, question: &Question, case: Case) -> Answer<Started> {
        let validator = question.builds()?.validator.clone();
        let mut checked = validator.examine(tools, Compiler::Nvcc, &case, BUDGET_ALONE)?;
        question.builds()?.require_launchable(tools, &checked.built, &case)?;
        let needs_instrumentation = validator.faults(&checked).is_empty();
        if needs_instrumentation {
            validator.require_valid(&checked)?;
            validator.run_instrumented(tools, Compiler::Nvcc, &case, &mut checked)?;
        }
        let is_undefined = |it: &&Finding| !it.kind.is_fatal() && it.kind.is_error();
        let faults = validator.faults(&checked);
        // A line that races with itself is often only led astray, by a race between two others.
        let alike = faults.iter().copied().filter(|fault| fault.kind == faults[0].kind);
        let first = alike.min_by_key(|fault| fault.sites.first() == fault.sites.last());
        let Some(finding) = first
            .or(checked.run.findings.iter().filter(|it| !validator.waives(it)).find(is_undefined))
            .cloned()
        else {
            let lesser = Findings { list: validator.lesser_findings(&checked), cure: None };
            return Err(NotShown::Absent(Absence {
                why: "the checker finds no hazard in this launch.".into(),
                lesser,
                is_clean_miss: true,
            }));
        };
        let (evidence, budget) = (finding.to_string(), checked.budget());
        let mut cause = Cause::new(Some(&checked));
        cause.hold(&case, &checked, |it| *it == finding);
        let (kind, sites) = (finding.kind, finding.lines());
        let oracle = SameHazard {
            hazard: Hazard { validator, kind, needs_instrumentation, budget },
            sites,
            cause,
            doubts: checked.doubts,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
        };
        Ok(Started { oracle: Arc::new(oracle), case, evidence, notes: Vec::new() })
    }
}

impl SameHazard {
    fn judge(&self, tools: &Tools, case: &Case) -> Answer {
        self.cause.require_barriers(case)?;
        let checked = self.hazard.examine(tools, self.compiler, case)?;
        let is_same =
            |finding: &Finding| finding.kind == self.hazard.kind && finding.lines() == self.sites;
        if !checked.run.findings.iter().any(is_same) || checked.is_beyond_the_interpreter() {
            return match checked.run.outcome {
                Outcome::Finished { .. } => fault_is_gone("the finding is gone"),
                _ => does_not_show("the run ends before the finding, or not at all"),
            };
        }
        self.cause.require_fit_for_a_card(&checked.built)?;
        match checked.doubts.gained_over(&self.doubts) {
            Some(gained) => does_not_show(format!("it gains a doubt: {gained}")),
            None => self.cause.require_same(&checked),
        }
    }
}

impl Oracle for SameHazard {
    fn key(&self) -> Key {
        cache::key(&("hazard", self))
    }

    fn test(&self, tools: &Tools, case: &Case, _: Depth) -> Answer {
        self.judge(tools, case)
    }

    fn adopted(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        let serves = self.may_use_nvrtc && shows(fast.test(tools, case, Depth::Full))?;
        let mut next = if serves { fast } else { self.clone() };
        next.doubts = next.hazard.examine(tools, next.compiler, case)?.doubts;
        Ok(Some(Arc::new(next)))
    }

    fn without_shortcuts(&self) -> Option<Arc<dyn Oracle>> {
        Some(Arc::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn settled(&self, _: &Tools, _: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        // Its names are about to change.
        Ok(Some(Arc::new(Self { cause: Cause::default(), ..self.clone() })))
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Hazard(&self.hazard)
    }
}
