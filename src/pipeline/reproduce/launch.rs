//! Asks the oracle about one launch: with a slice of the source if possible, and else with all of it.

use super::narrow::narrowed;
use crate::findings::Finding;
use crate::judge::experiment::{Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::oracle::{Method, Reproduced};
use crate::judge::slice::{self, NameLookup, Slicer, overloads};
use crate::judge::triage::fix;
use crate::pipeline::prepare::PreparedInput;
use crate::ptx::launch::Outcome;
use crate::ptx::names;
use crate::shrink::case::{Case, Launch, Setup};
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, NotShown, Obstacle, RunEnd, SourceFault, optional};
use crate::toolchain::tools::Compiler;

/// What the case is needed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only for the answer, so the kernel needs no name by which a reproducer could launch it.
    Check,
    Report,
}

pub struct Reproducer<'a> {
    pub prepared: PreparedInput<'a>,
    purpose: Purpose,
    /// The case with the finding that the user will be told of first.
    pub case_with_findings: Option<Case>,
    /// Findings that are no part of the answer, for the report and for the warnings of `check`.
    pub other_findings: Vec<Finding>,
}

impl<'a> Reproducer<'a> {
    pub fn new(prepared: PreparedInput<'a>, purpose: Purpose) -> Self {
        Self { prepared, purpose, case_with_findings: None, other_findings: Vec::new() }
    }

    /// Recorded launches are mostly right, so they are first tried with builds of the whole source,
    /// which they share.
    pub fn try_launch(&mut self, setup: &Setup, is_recorded: bool) -> Answer<Reproduced> {
        let prepared = self.prepared;
        let (mut reproduced, earlier_failure) =
            prepared.try_variants(setup, is_recorded, |whole| {
                let Some(comparison) = &prepared.config.comparison else {
                    return self.ask(whole);
                };
                let answer = match whole.as_cpp() {
                    Some(_) => self.ask_with_slice(comparison, whole.clone(), is_recorded),
                    None => self.ask(whole.clone()),
                };
                self.keep_other_findings(comparison, &answer, &whole)?;
                answer
            })?;
        if let Some(failure) = earlier_failure.filter(|_| reproduced.case.as_cpp().is_some()) {
            reproduced.notes.push(why_not_preprocessed(&failure));
        }
        Ok(reproduced)
    }

    /// Triage checks the launch that shows the fault again. Other launches' findings must be kept now.
    fn keep_other_findings(
        &mut self,
        comparison: &Comparison,
        answer: &Answer<Reproduced>,
        whole: &Case,
    ) -> Answer {
        let PreparedInput { tools, config, .. } = self.prepared;
        let (validator, budget) = (&comparison.validator, comparison.first_budget());
        let check = |case| validator.run_checks(tools, Compiler::Nvcc, case, budget);
        // An answer leaves out waived findings, and those less severe than the one that it reports.
        let checked = match answer {
            Err(NotShown::Absent(absence)) => {
                self.other_findings.extend_from_slice(&absence.non_fatal.list);
                (!validator.waivers.is_empty()).then(|| check(whole))
            }
            Err(NotShown::SourceFault(SourceFault::Checked(_, reach)))
                if *reach != RunEnd::NotBegun =>
            {
                self.case_with_findings.as_ref().map(check)
            }
            // No triage will follow.
            Ok(reproduced) if self.purpose == Purpose::Check => Some(match config.method() {
                // The oracle has made this instrumented build, so it is in the cache.
                Method::Compares => fix::examine(tools, validator, &reproduced.case, budget),
                _ => check(&reproduced.case),
            }),
            _ => None,
        };
        if let Some(checked) = checked.map(optional).transpose()?.flatten() {
            self.other_findings.extend(checked.run.findings);
        }
        Ok(())
    }

    fn ask(&mut self, case: Case) -> Answer<Reproduced> {
        let PreparedInput { tools, config, .. } = self.prepared;
        if let Some(comparison) = &config.comparison
            && let Some(part) = optional(narrowed(
                self.prepared,
                comparison,
                &case,
                self.purpose == Purpose::Check,
            ))?
            .flatten()
            && let Some(mut reproduced) = optional(config.ask(tools, part))?
        {
            let [before, after] = [&case, &reproduced.case].map(|it| it.setup.launches[0].grid);
            reproduced.notes.push(format!("the launch is long, so its grid of {before:?} is first cut to the {after:?} blocks that go wrong"));
            return Ok(reproduced);
        }
        phase(format!("asking the oracle about {} tokens", case.source.count()));
        let answer = config.ask(tools, case.clone());
        self.keep_case_with_findings(&answer, &case);
        answer
    }

    fn keep_case_with_findings<T>(&mut self, answer: &Answer<T>, case: &Case) {
        let is_most_severe = match answer {
            Err(NotShown::SourceFault(_)) => true,
            Err(NotShown::Absent(absence)) => (absence.non_fatal.list.first())
                .is_some_and(|it| it.kind.is_fatal() || self.case_with_findings.is_none()),
            _ => false,
        };
        if is_most_severe {
            self.case_with_findings = Some(case.clone());
        }
    }

    fn ask_with_slice(
        &mut self,
        comparison: &Comparison,
        mut whole: Case,
        is_recorded: bool,
    ) -> Answer<Reproduced> {
        let slicer = Slicer::new(self.prepared.tools, &comparison.bad);
        let launches_as_given = whole.setup.launches.clone();
        if is_recorded {
            self.try_whole_source(comparison, &whole)?;
        }
        let named = match slicer.with_nameable_kernels(&whole) {
            Err(NotShown::CannotTell(Obstacle::Unnameable(_)))
                if self.purpose == Purpose::Check =>
            {
                return self.ask(whole);
            }
            named => named?,
        };
        let named = match slicer.with_distinct_kernels(named.clone()) {
            Err(NotShown::CannotTell(Obstacle::Unusable(_))) if is_recorded => {
                self.with_overloads_cast(comparison, &whole, named)?
            }
            distinct => distinct?,
        };
        if !is_recorded {
            whole = named.clone();
        }
        let is_hazard = self.prepared.config.method() == Method::Checks;
        let bindings = [NameLookup::Exact, NameLookup::Spelling];
        for binding in bindings.into_iter().filter(|_| slice::is_worthwhile(&named)) {
            phase(format!("slicing {} tokens", named.source.count()));
            let Some(slice) = slicer.slice(&named, binding)? else { continue };
            let slice = overloads::with_plain_kernels(slice, &launches_as_given);
            let answer = self.ask(slice.clone());
            let holds_for_the_whole = match &answer {
                // Any valid program on which two builds disagree is worth reporting.
                Ok(_) if !is_hazard => true,
                // The slice has had more checks than a large source gets, so its answer says more.
                Err(NotShown::Absent(_)) if !is_hazard => {
                    match self.try_whole_source(comparison, &whole) {
                        Err(NotShown::Absent(_)) => true,
                        other => other.map(|()| false)?,
                    }
                }
                Ok(_) | Err(NotShown::Absent(_) | NotShown::SourceFault(_)) => {
                    self.runs_alike(comparison, &whole, &slice)?
                }
                Err(NotShown::CannotTell(Obstacle::DoesNotCompile { .. })) => false,
                Err(_) => true,
            };
            if holds_for_the_whole {
                return answer;
            }
        }
        self.ask(Case { shares_its_build: false, ..named })
    }

    /// A cheap test that gives `Ok` unless the whole source plainly lacks the fault, or is itself wrong.
    fn try_whole_source(&mut self, comparison: &Comparison, whole: &Case) -> Answer {
        let PreparedInput { tools, config, .. } = self.prepared;
        phase(format!("building and running the whole source, of {} tokens", whole.source.count()));
        let answer = match config.method() {
            Method::Checks if whole.source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT => Ok(()),
            Method::Checks => config.ask(tools, whole.clone()).map(drop),
            _ => comparison.require_difference(tools, whole),
        };
        self.keep_case_with_findings(&answer, whole);
        match answer {
            // A part of the grid may yet be found to go wrong.
            Err(NotShown::CannotTell(Obstacle::TooLong(_))) => Ok(()),
            other => other,
        }
    }

    /// A slice that lacks an overload or a specialisation may still compile, and mean something
    /// else. So its findings count only if the whole source has the same result and findings.
    fn runs_alike(&self, comparison: &Comparison, whole: &Case, slice: &Case) -> Answer<bool> {
        phase("checking the slice against the whole source");
        let (tools, budget) = (self.prepared.tools, comparison.first_budget());
        let run = |case| {
            let run = comparison.validator.run_checks(tools, Compiler::Nvcc, case, budget)?.run;
            let findings: Vec<_> = run.findings.into_iter().map(|it| (it.kind, it.sites)).collect();
            let result = Some(run.outcome).filter(|it| matches!(it, Outcome::Finished { .. }));
            Answer::Ok((result, findings))
        };
        Ok(run(whole)? == run(slice)?)
    }

    /// Selects each kernel's overload with a cast. A recorded kernel's mangled name says which it is.
    fn with_overloads_cast(
        &self,
        comparison: &Comparison,
        whole: &Case,
        mut named: Case,
    ) -> Answer<Case> {
        let built =
            comparison.validator.build.compile(self.prepared.tools, Compiler::Nvcc, whole)?;
        for (Launch { kernel, .. }, entry) in named.setup.launches.iter_mut().zip(built.ptx.symbols)
        {
            if let Some(cast) = names::with_cast(&entry) {
                *kernel = cast;
            }
        }
        Ok(named)
    }
}

fn why_not_preprocessed(failure: &NotShown) -> String {
    let why = match failure {
        NotShown::CannotTell(obstacle) => {
            obstacle.first_error().map_or(obstacle.to_string(), Into::into)
        }
        _ => "the fault is gone".into(),
    };
    format!("the source is reduced as it stands, with its macros; once preprocessed, {why}")
}
