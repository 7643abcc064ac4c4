//! Checks one launch for `reduce sanitize`, and looks for fixes for its findings.

use super::results::SanitizeResults;
use crate::findings::{Finding, Kind};
use crate::judge::experiment::instrument::RestrictAnnotation;
use crate::judge::experiment::{CheckedRun, Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::slice::{Binding, Slicer, overloads};
use crate::judge::triage::fix::{Search, TestedFix};
use crate::pipeline::prepare::PreparedInput;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, Origins};
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, Fix, NotShown, RunEnd, SourceFault, optional, unusable};
use crate::toolchain::tools::{Compiler, Tools};
use std::time::Instant;

/// A search for a fix costs several builds and runs, so only the first errors of short launches get one.
const MAX_FIX_SEARCHES: usize = 3;
const MAX_STEPS_TO_SEARCH: u64 = 1 << 30;

pub struct Sanitizer<'a> {
    tools: &'a Tools,
    origins: &'a Origins,
    comparison: &'a Comparison,
    results: &'a mut SanitizeResults,
    fix_searches: usize,
    /// The case whose finding ended the run, if one did.
    pub trapped_case: Option<Case>,
}

/// The searches for fixes in one launch. One fix serves all findings of a kind.
#[derive(Default)]
struct Fixes {
    found: Vec<TestedFix>,
    searched: Vec<Kind>,
}

impl Fixes {
    fn known_for(&self, kind: Kind) -> Option<Fix> {
        self.found.iter().find(|it| it.removes.contains(&kind)).map(|it| it.fix.clone())
    }
}

/// The name of the case's first kernel, without its template arguments.
fn first_kernel(case: &Case) -> &str {
    case.setup.launches[0].kernel.split('<').next().unwrap_or_default()
}

impl<'a> Sanitizer<'a> {
    pub fn new(
        PreparedInput { tools, input, .. }: PreparedInput<'a>,
        comparison: &'a Comparison,
        results: &'a mut SanitizeResults,
    ) -> Self {
        Self {
            tools,
            origins: &input.origins,
            comparison,
            results,
            fix_searches: 0,
            trapped_case: None,
        }
    }

    /// `Ok` if the launch ran to its end, with or without findings.
    pub fn check(&mut self, mut whole: Case, is_recorded: bool) -> Answer {
        let (tools, comparison) = (self.tools, self.comparison);
        let validator = &comparison.validator;
        phase(format!("checking launch {}", self.results.launches.len() + 1));
        if !is_recorded && whole.as_cpp().is_some() {
            let slicer = Slicer::new(tools, &comparison.bad);
            let named = optional(slicer.with_nameable_kernels(&whole))?;
            whole = named.map_or(Ok(whole), |named| slicer.with_distinct_kernels(named))?;
        }
        let built = validator.build.compile(tools, Compiler::Nvcc, &whole)?;
        comparison.require_launchable(tools, &built, &whole)?;
        let mut checked = validator.run_checks(tools, Compiler::Nvcc, &whole, u64::MAX)?;
        let is_finished = matches!(checked.run.outcome, Outcome::Finished { .. });
        self.results.add_coverage(&whole, Some(checked.run.extent).filter(|_| !is_finished));
        // An error from here on, such as the time limit, must not lose what has been found.
        let instrumented =
            if is_finished { self.run_instrumented(&whole, &mut checked) } else { Ok(None) };
        let (waived, findings): (Vec<_>, Vec<_>) =
            checked.run.findings.iter().cloned().partition(|finding| validator.waives(finding));
        if checked.run.rescheduled.has_unfinished_run {
            self.results.note(format!(
                "`{}` traps or takes too long when its threads run in another order, so its result \
                 may depend on theirs",
                first_kernel(&whole)
            ));
        }
        waived.into_iter().for_each(|finding| self.results.add_waived(finding));
        if matches!(checked.run.outcome, Outcome::Trapped(..))
            && findings.iter().any(|it| it.kind.is_fatal())
        {
            self.trapped_case = Some(whole);
            let reach = if checked.run.hit_unmapped_address {
                RunEnd::UnmappedAddress
            } else {
                RunEnd::Stopped
            };
            return Err(NotShown::SourceFault(SourceFault::checked(findings, reach)));
        }
        self.add_findings(findings, &checked, instrumented.as_ref().ok().and_then(Option::as_ref));
        instrumented?;
        match &checked.run.outcome {
            Outcome::Finished { .. } => Ok(()),
            Outcome::Trapped(_, why) => unusable(format!("a waived finding ends the run: {why}")),
            Outcome::Refused(why) => unusable(format!("the interpreter cannot run this: {why}")),
            Outcome::TimedOut if checked.run.extent.launch < whole.setup.launches.len() => {
                unusable(
                    "the time limit passed; raise --time-limit or -j, or make the launch smaller",
                )
            }
            Outcome::TimedOut => unusable(
                "the time limit passed before other schedules were tried; raise --time-limit",
            ),
        }
    }

    /// Fixes are tried on `instrumented`, the case that had the instrumented run.
    fn add_findings(
        &mut self,
        findings: Vec<Finding>,
        checked: &CheckedRun,
        instrumented: Option<&Case>,
    ) {
        let mut fixes = Fixes::default();
        for mut finding in findings {
            if self.results.has(&finding) {
                continue;
            }
            let fix =
                instrumented.and_then(|case| self.fix_for(finding.kind, case, checked, &mut fixes));
            let broken = checked.violated_restricts.iter().find(|it| it.is_violated_in(&finding));
            if let Some(RestrictAnnotation { pointer, site, .. }) = broken.filter(|_| fix.is_none())
            {
                let at = self.origins.place(site);
                finding.detail += &format!("; the `__restrict__` is on `{pointer}` at {at}");
            }
            self.results.findings.push((finding, fix));
        }
    }

    fn fix_for(
        &mut self,
        kind: Kind,
        case: &Case,
        before: &CheckedRun,
        fixes: &mut Fixes,
    ) -> Option<Fix> {
        let is_affordable =
            self.fix_searches < MAX_FIX_SEARCHES && before.run.steps <= MAX_STEPS_TO_SEARCH;
        if kind.is_error()
            && is_affordable
            && fixes.known_for(kind).is_none()
            && !fixes.searched.contains(&kind)
        {
            phase("looking for a fix");
            self.fix_searches += 1;
            fixes.searched.push(kind);
            let (tools, validator, original) =
                (self.tools, &self.comparison.validator, (case, self.origins));
            let search = Search { tools, validator, original, before, budget: before.budget() };
            fixes.found.extend(search.run(kind).ok()?);
        }
        fixes.known_for(kind)
    }

    /// Adds the instrumented build's findings to `checked`. Returns the case that was instrumented:
    /// `whole`, or a slice of it.
    fn run_instrumented(&mut self, whole: &Case, checked: &mut CheckedRun) -> Answer<Option<Case>> {
        let Some(source) = whole.as_cpp() else { return Ok(None) };
        let case = if source.tokens.len() > MAX_TOKENS_TO_INSTRUMENT {
            optional(self.equivalent_slice(whole, checked))?.flatten()
        } else {
            Some(whole.clone())
        };
        if let Some(case) = &case {
            phase("checking __restrict__, signed arithmetic and the bounds of locals");
            self.comparison.validator.run_instrumented(
                self.tools,
                Compiler::Nvcc,
                case,
                checked,
            )?;
        }
        if case.is_none() || checked.doubts.lacks_instrumentation {
            if self.tools.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return unusable(
                    "the time limit passed before all checks had run; raise --time-limit",
                );
            }
            let kernel = first_kernel(whole);
            self.results.note(format!(
                "`{kernel}` did not get all checks of the instrumented build, which may miss signed overflow, \
                 misuse of `__restrict__` and the bounds of inlined locals"
            ));
        }
        Ok(case)
    }

    fn equivalent_slice(&self, whole: &Case, checked: &CheckedRun) -> Answer<Option<Case>> {
        phase(format!("slicing {} tokens", whole.source.count()));
        let slicer = Slicer::new(self.tools, &self.comparison.bad);
        let slice = slicer.slice(&slicer.with_nameable_kernels(whole)?, Binding::Exact)?;
        let Some(slice) = slice else { return Ok(None) };
        let slice = overloads::with_plain_kernels(slice, &whole.setup.launches);
        // A slice that lacks an overload may still compile, and mean something else.
        let run = self
            .comparison
            .validator
            .run_checks(self.tools, Compiler::Nvcc, &slice, checked.budget())?
            .run;
        Ok((run.outcome == checked.run.outcome).then_some(slice))
    }
}
