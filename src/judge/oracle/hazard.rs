//! `hazard`: the checker makes the same finding, at the same lines of the input.

use super::cause::Cause;
use super::interface::{CachePolicy, Oracle, Reproduced, Transitions};
use super::settings::{InputTraits, Settings};
use super::spec::{Method, Query, Spec};
use crate::findings::{Finding, Site};
use crate::judge::experiment::{BUDGET_WITHOUT_GPU, Comparison, Doubts, Fault, Hazard};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::toolchain::answer::{
    Absence, Answer, Findings, NotShown, does_not_show, fault_is_gone, shows,
};
use crate::toolchain::executor::RunOn;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const NO_HAZARD: &str = "the checker finds no hazard in this launch.";

pub struct AnyHazard;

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
    fn usage(&self) -> &'static str {
        "hazard"
    }

    fn method(&self) -> Method {
        Method::Checks
    }

    fn comparison(
        &self,
        _: &str,
        settings: &Settings,
        input: &InputTraits,
    ) -> Result<Option<Comparison>> {
        let on_the_cpu = Settings { run_on: RunOn::cpu(), ..settings.clone() };
        let build =
            on_the_cpu.build("", &[input.targets.last().copied().unwrap_or(settings.control)])?;
        Ok(Some(settings.comparison(input, (build.unoptimised(input.language), build), None)))
    }

    fn start(&self, tools: &Tools, query: Query, case: Case) -> Answer<Reproduced> {
        let validator = query.builds()?.validator.clone();
        let mut checked = validator.examine(tools, Compiler::Nvcc, &case, BUDGET_WITHOUT_GPU)?;
        query.builds()?.require_launchable(tools, &checked.built, &case)?;
        let needs_instrumentation = validator.fatal_findings(&checked).is_empty();
        if needs_instrumentation {
            validator.require_valid(&checked)?;
            validator.run_instrumented(tools, Compiler::Nvcc, &case, &mut checked)?;
        }
        let is_undefined = |it: &&Finding| !it.kind.is_fatal() && it.kind.is_error();
        let fatal = validator.fatal_findings(&checked);
        // A line that races with itself is often only the result of a race between two other lines.
        let alike = fatal.iter().copied().filter(|it| it.kind == fatal[0].kind);
        let first = alike.min_by_key(|it| it.sites.first() == it.sites.last());
        let Some(finding) = first
            .or(checked.run.findings.iter().filter(|it| !validator.waives(it)).find(is_undefined))
            .cloned()
        else {
            let non_fatal =
                Findings { list: validator.non_fatal_findings(&checked), ..Findings::default() };
            return Err(NotShown::Absent(Absence {
                why: NO_HAZARD.into(),
                non_fatal,
                is_valid_without_fault: true,
            }));
        };
        let (evidence, budget) = (finding.to_string(), checked.budget());
        let mut cause = Cause::new(Some(&checked));
        cause.require_one_of(&case, &checked, |it| *it == finding);
        let (kind, sites) = (finding.kind, finding.lines());
        let oracle = SameHazard {
            hazard: Hazard { validator, kind, needs_instrumentation, budget },
            sites,
            cause,
            doubts: checked.doubts,
            compiler: Compiler::Nvcc,
            may_use_nvrtc: true,
        };
        Ok(Reproduced { oracle: Arc::new(oracle), case, evidence, notes: Vec::new() })
    }
}

impl Oracle for SameHazard {
    fn cache_policy(&self) -> CachePolicy {
        CachePolicy::keyed_by(&("hazard", self))
    }

    fn test(&self, tools: &Tools, case: &Case, _: Depth) -> Answer {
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
        self.cause.require_valid_on_a_gpu(&checked.built)?;
        match checked.doubts.gained_over(&self.doubts) {
            Some(gained) => does_not_show(format!("it gains a doubt: {gained}")),
            None => self.cause.require_same(&checked),
        }
    }

    fn transitions(&self) -> &dyn Transitions {
        self
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Hazard(&self.hazard)
    }
}

impl Transitions for SameHazard {
    fn after_accepting(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let fast = Self { compiler: Compiler::Nvrtc, ..self.clone() };
        let nvrtc_shows_it = self.may_use_nvrtc && shows(fast.test(tools, case, Depth::Full))?;
        let mut next = if nvrtc_shows_it { fast } else { self.clone() };
        next.doubts = next.hazard.examine(tools, next.compiler, case)?.doubts;
        Ok(Some(Arc::new(next)))
    }

    fn with_nvcc_only(&self) -> Option<Arc<dyn Oracle>> {
        Some(Arc::new(Self { compiler: Compiler::Nvcc, may_use_nvrtc: false, ..self.clone() }))
    }

    fn for_result(&self, _: &Tools, _: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        // The cause refers to the input's names, which are about to change.
        Ok(Some(Arc::new(Self { cause: Cause::default(), ..self.clone() })))
    }
}
