//! The result of running an unoptimised build in the interpreter with its checks on, and the right
//! answer that follows from it.

use super::build::Built;
use super::difference::{Difference, Reference, Tolerance};
use super::doubt::{Doubts, FOUND_ONLY_BY_INSTRUMENTATION, SourceDoubt};
use super::instrument::{self, RestrictAnnotation};
use crate::emulator::interpreter::{InvalidAccesses, Run, Settings, run_past_invalid_accesses};
use crate::findings::{Finding, Kind};
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::shrink::source::Source;
use crate::shrink::types::padding;
use crate::toolchain::answer::{Answer, unusable};
use crate::toolchain::tools::Tools;

/// The errors that a `-G` build can hide, and that the instrumented build shows.
pub(super) const HIDDEN_BY_DEBUG_BUILD: [Kind; 5] = [
    Kind::OutOfBounds,
    Kind::MissingReturn,
    Kind::Misaligned,
    Kind::OverlappingCopy,
    Kind::FalseAssumption,
];

pub struct CheckedRun {
    pub built: Built,
    pub run: Run,
    pub doubts: Doubts,
    /// The `__restrict__` annotations that the instrumented build found violated.
    pub violated_restricts: Vec<RestrictAnnotation>,
    /// Whether a finding ended this run, or that of the instrumented build.
    pub(super) has_stopped: bool,
    /// Whether a verdict may rest on this run. If so, the case is instrumented even where nothing
    /// suggests that it needs to be.
    pub(super) supports_a_verdict: bool,
}

impl CheckedRun {
    /// Adds what the run of the instrumented build found.
    pub(super) fn merge_instrumented(&mut self, source: &Source, instrumented: Run) {
        let (has_stopped, known) =
            (!matches!(instrumented.outcome, Outcome::Finished { .. }), self.run.findings.clone());
        for finding in &instrumented.findings {
            if finding.kind == Kind::IndeterminateValue {
                // The instrumentation reads every operand, even one that the program ignores, so this
                // is only a doubt.
                self.doubts.add(SourceDoubt::Finding(finding.kind), finding.sites.clone());
            } else if is_new(finding, &known, &instrumented.findings) {
                self.doubts.add(SourceDoubt::Finding(finding.kind), finding.sites.clone());
                self.run.findings.push(finding.clone());
                self.has_stopped |= has_stopped;
            }
        }
        if self.run.findings.iter().all(|finding| finding.restrict_id.is_none()) {
            return;
        }
        let is_violated = |restrict: &RestrictAnnotation| {
            self.run.findings.iter().any(|finding| restrict.is_violated_in(finding))
        };
        self.violated_restricts =
            instrument::restrict_annotations(source).into_iter().filter(is_violated).collect();
    }

    /// Whether `finding` is an access that is wider than its variable's declared alignment allows,
    /// where the variable happens to be aligned. That is an error, but must not hide another that makes
    /// the builds differ.
    pub fn is_harmless_here(&self, finding: &Finding) -> bool {
        finding.kind == Kind::Misaligned && !self.has_stopped
    }

    /// Whether the interpreter gave up, which says nothing against the source.
    pub fn is_beyond_the_interpreter(&self) -> bool {
        matches!(self.run.outcome, Outcome::Refused(_) | Outcome::TimedOut)
    }

    /// Whether another build of the same case stops at a misaligned access.
    pub fn is_misaligned_in(&self, tools: &Tools, case: &Case, built: &Built) -> Answer<bool> {
        let settings = single_schedule(self.budget(), Settings::default());
        let findings = checked_run(tools, case.files(), built, settings)?.findings;
        Ok(findings.iter().any(|finding| finding.kind == Kind::Misaligned))
    }

    /// Whether the result changes once shared variables are aligned no better than they are declared.
    pub fn depends_on_shared_addresses(
        &self,
        tools: &Tools,
        case: &Case,
        reference: &Reference,
    ) -> Answer<bool> {
        let Some(reference) = reference.in_the_interpreter(self) else { return Ok(false) };
        let settings =
            Settings { budget: self.budget(), shifts_shared: true, ..Settings::default() };
        let shifted = tools.interpret(&self.built.ptx, &self.built.plan, &settings)?.outcome;
        Ok(reference.difference(&case.setup, &shifted).is_some())
    }

    /// The right answer, from a valid run. With `spans_machines`, it will be compared with the results
    /// of another executor, whose tensor cores and texture filters may round differently.
    pub fn reference(
        &self,
        tools: &Tools,
        case: &Case,
        tolerance: Tolerance,
        spans_machines: bool,
    ) -> Answer<Reference> {
        let settings =
            Settings { budget: self.budget(), is_relocated: true, ..Settings::default() };
        let relocated = tools.interpret(&self.built.ptx, &self.built.plan, &settings)?.outcome;
        let (
            Outcome::Finished { buffers, printed },
            Outcome::Finished { buffers: other, printed: text },
        ) = (&self.run.outcome, &relocated)
        else {
            return unusable(
                "whether the unoptimised build ends depends on where its objects lie, or on the clock, \
                 so there is no right answer to compare with. Look for an address that is used as a number",
            );
        };
        let result = (buffers.clone(), printed.clone());
        let mut others = self.run.rescheduled.results.clone();
        if spans_machines {
            others.extend(self.built.coarsely_rounded(tools, self.budget())?);
        }
        Ok(Reference::new(&case.setup, result, &others, tolerance)
            .without_address_dependent(other, text)
            .without(padding::of_buffers(&self.built.ptx, &self.built.plan)))
    }

    /// The instructions that a smaller case may execute before it counts as endless.
    pub fn budget(&self) -> u64 {
        // Rounded, so that runs of the same code share a cache entry.
        (self.run.steps.saturating_mul(4) + 100_000).next_power_of_two()
    }
}

impl Reference {
    /// The right answer for runs in the interpreter, whose approximate instructions differ from a
    /// card's.
    pub fn in_the_interpreter(&self, checked: &CheckedRun) -> Option<Self> {
        let Outcome::Finished { buffers, printed } = checked.run.outcome.clone() else {
            return None;
        };
        Some(self.clone().with_values(buffers, printed))
    }

    /// How a build's PTX differs if its out-of-bounds accesses do not trap: first when such loads give
    /// zeros, and then when they give `GARBAGE_BYTE`.
    pub fn past_invalid_accesses(
        &self,
        (case, built): (&Case, &Built),
        checked: &CheckedRun,
    ) -> [(Option<Difference>, InvalidAccesses); 2] {
        let reference = self.in_the_interpreter(checked);
        [0, Self::GARBAGE_BYTE].map(|filler| {
            let settings = Settings { budget: checked.budget(), ..Settings::default() };
            let (Run { outcome, .. }, invalid_accesses) =
                run_past_invalid_accesses(&built.ptx, &built.plan, &settings, filler);
            (
                reference.as_ref().and_then(|it| it.difference(&case.setup, &outcome)),
                invalid_accesses,
            )
        })
    }
}

/// Whether a finding of the instrumented run adds to those `known` from the plain run, and to the
/// `others` of its own run.
fn is_new(finding: &Finding, known: &[Finding], others: &[Finding]) -> bool {
    let has = |list: &[Finding], kind| list.iter().any(|it| it.kind == kind);
    let has_here = |list: &[Finding], kind| {
        let is_here = |it: &Finding| it.sites.first() == finding.sites.first();
        list.iter().any(|it| it.kind == kind && is_here(it))
    };
    match finding.kind {
        Kind::Uninitialised => !has(known, Kind::Uninitialised),
        // A misaligned cast adds nothing to a misaligned access, nor does pointer overflow to an
        // out-of-bounds access.
        Kind::UnderAligned => {
            !has(known, Kind::UnderAligned)
                && !has(known, Kind::Misaligned)
                && !has(others, Kind::Misaligned)
        }
        Kind::PointerOverflow if has_here(others, Kind::OutOfBounds) => false,
        kind => {
            let is_same = |it: &Finding| {
                (it.kind, &it.sites, it.restrict_id) == (kind, &finding.sites, finding.restrict_id)
            };
            let needs_instrumentation = kind == Kind::SignedOverflow
                || kind.breaks_restrict()
                || HIDDEN_BY_DEBUG_BUILD.contains(&kind)
                || FOUND_ONLY_BY_INSTRUMENTATION.contains(&kind);
            needs_instrumentation && !known.iter().any(is_same)
        }
    }
}

/// Settings for a second build of a case, when the first has already tried other thread schedules.
pub(super) fn single_schedule(budget: u64, settings: Settings) -> Settings {
    Settings { budget, has_one_schedule: true, ..settings }
}

/// Interprets a build with the checks on.
pub(super) fn checked_run(
    tools: &Tools,
    user_files: Vec<String>,
    built: &Built,
    settings: Settings,
) -> Answer<Run> {
    let mut run = tools.interpret(
        &built.ptx,
        &built.plan,
        &Settings { checked: true, user_files: user_files.clone(), ..settings },
    )?;
    run.findings
        .iter_mut()
        .flat_map(|it| &mut it.sites)
        .for_each(|site| _ = site.use_label(&user_files));
    Ok(run)
}
