//! The validator keeps every candidate a valid program. It runs an unoptimised build in the interpreter
//! with its checks on, and an instrumented build for the errors that PTX does not show.

use super::builds::{Builds, CaseBuilds, SourceFacts};
use super::checked_run::{CheckedRun, HIDDEN_BY_DEBUG_BUILD, checked_run, single_schedule};
use super::instrument::Level;
use super::{Build, Built, SourceDoubt, Waiver, shared_memory, static_doubts};
use crate::emulator::interpreter::{Run, Settings};
use crate::findings::{Finding, Kind};
use crate::ptx::Feature;
use crate::ptx::launch::Outcome;
use crate::shrink::case::Case;
use crate::toolchain::answer::{
    Answer, NotShown, Obstacle, RunEnd, SourceFault, cannot_tell, optional, unusable,
};
use crate::toolchain::tools::{Compiler, Tools};
use serde::Serialize;

/// Complete instrumentation makes a run many times longer, so a longer case gets it only once it has
/// shrunk.
const MAX_STEPS_TO_INSTRUMENT: u64 = 1 << 27;
/// A lower limit for instrumenting a case only because it indexes rows of an array. Most tiled kernels
/// do, and overrunning a row is only a warning.
const MAX_STEPS_TO_INSTRUMENT_ROWS: u64 = 1 << 24;

#[derive(Clone, Serialize)]
pub struct Validator {
    /// An unoptimised (`-G`) build that runs in the interpreter.
    pub build: Build,
    pub waivers: Vec<Waiver>,
}

/// A kind of finding that the `hazard` oracle preserves, and how a case is checked for it.
#[derive(Clone, Serialize)]
pub struct Hazard {
    pub validator: Validator,
    pub kind: Kind,
    /// Whether only the instrumented build shows the finding.
    pub needs_instrumentation: bool,
    pub budget: u64,
}

impl Hazard {
    pub fn examine(&self, tools: &Tools, compiler: Compiler, case: &Case) -> Answer<CheckedRun> {
        let mut checked = self.validator.examine(tools, compiler, case, self.budget)?;
        if self.needs_instrumentation {
            self.validator.run_instrumented(tools, compiler, case, &mut checked)?;
        }
        Ok(checked)
    }
}

/// How many of a long launch's first blocks the instrumented build must run, if that is not all.
///
/// An instruction of a `-G` build is signed or unsigned whatever its operands. So if its first wrap is
/// no overflow, nor are its later ones.
fn blocks_that_tell_of_overflow(checked: &CheckedRun, facts: SourceFacts) -> Option<u32> {
    let [launch] = &checked.built.plan.launches[..] else { return None };
    let needed = checked.run.last_block_with_a_new_wrap? + 1;
    let is_enough = checked.run.steps > MAX_STEPS_TO_INSTRUMENT
        && !(checked.supports_a_verdict
            || launch.grouping.is_cooperative
            || facts.has_wide_integers());
    Some(needed).filter(|_| is_enough && needed < launch.grid.iter().product())
}

impl Validator {
    /// Makes the waivers apply to any line. This is for a reduced case that has passed under them, and
    /// whose line numbers are about to change.
    pub fn forget_lines(&mut self) {
        self.waivers.iter_mut().for_each(Waiver::drop_location);
    }

    /// Makes the checked run without listing the doubts, so the result cannot support a verdict.
    pub fn run_checks(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<CheckedRun> {
        self.check(tools, &CaseBuilds::new(tools, compiler, case), budget)
    }

    /// Like `run_checks`, for any source of builds.
    pub fn check(&self, tools: &Tools, builds: &dyn Builds, budget: u64) -> Answer<CheckedRun> {
        let built = builds.compile(&self.build, None)?;
        let settings = Settings { budget, ..builds.settings() };
        let mut run = self.run_with_real_alignment(tools, builds, &built, settings)?;
        let source = builds.source().case.as_cpp();
        run.findings.extend(source.and_then(|it| shared_memory::overlaid_arrays(it, &built)));
        run.findings.extend(builds.unwritten_member(&built, &run));
        let has_stopped = !matches!(run.outcome, Outcome::Finished { .. });
        let (doubts, violated_restricts) = Default::default();
        Ok(CheckedRun {
            built,
            run,
            doubts,
            violated_restricts,
            has_stopped,
            supports_a_verdict: false,
        })
    }

    /// Makes a checked run. An access that is too wide for a shared variable's declared alignment
    /// becomes a warning if the target's build aligns the variable well enough.
    fn run_with_real_alignment(
        &self,
        tools: &Tools,
        builds: &dyn Builds,
        built: &Built,
        settings: Settings,
    ) -> Answer<Run> {
        let (source, files) = (builds.source(), builds.source().files());
        let mut run = checked_run(tools, files.to_vec(), built, settings.clone())?;
        let is_misaligned = |finding: &Finding| finding.kind == Kind::Misaligned;
        if source.case.as_cpp().is_none() || !run.findings.iter().any(is_misaligned) {
            return Ok(run);
        }
        let Some(realigned) = shared_memory::with_real_alignment(builds, &self.build, built)?
        else {
            return Ok(run);
        };
        let settings = single_schedule(settings.budget, settings);
        let again = checked_run(tools, files.to_vec(), &realigned, settings)?;
        if std::mem::discriminant(&again.outcome) != std::mem::discriminant(&run.outcome) {
            return Ok(run);
        }
        for finding in run.findings.iter_mut().filter(|it| is_misaligned(it)) {
            let remains = |it: &Finding| is_misaligned(it) && it.sites == finding.sites;
            if !again.findings.iter().any(remains) {
                finding.kind = Kind::UnderAligned;
                finding.detail += &format!("; the build for {} aligns it", self.build.arch);
            }
        }
        Ok(run)
    }

    /// Makes the checked run, and lists the case's doubts.
    pub fn examine(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        budget: u64,
    ) -> Answer<CheckedRun> {
        let checked = self.run_checks(tools, compiler, case, budget)?;
        let doubts = static_doubts::found_in(case.as_cpp(), &checked.built.ptx, &checked.run);
        Ok(CheckedRun { doubts, supports_a_verdict: true, ..checked })
    }

    /// Adds what only the instrumented build can find: signed and pointer overflow, violations of
    /// `__restrict__`, overruns of members, uses after the end of a lifetime, and the errors that
    /// constant folding and inlining hide.
    pub fn run_instrumented(
        &self,
        tools: &Tools,
        compiler: Compiler,
        case: &Case,
        checked: &mut CheckedRun,
    ) -> Answer {
        self.check_instrumented(tools, &CaseBuilds::new(tools, compiler, case), checked)
    }

    /// Like `run_instrumented`, for any source of builds.
    pub fn check_instrumented(
        &self,
        tools: &Tools,
        builds: &dyn Builds,
        checked: &mut CheckedRun,
    ) -> Answer {
        let facts = builds.source();
        let Some(source) = facts.instrumentable() else { return Ok(()) };
        // A run does not record wrapping in a chain of add-with-carry instructions.
        let may_overflow = facts.has_wide_integers() || !checked.run.wraps.is_empty();
        if may_overflow
            || checked.supports_a_verdict
            || checked.built.ptx.has(Feature::LocalVariables)
            || facts.forces_inlining()
            || (checked.run.steps <= MAX_STEPS_TO_INSTRUMENT_ROWS && facts.indexes_subobject())
        {
            if let Some(blocks) = blocks_that_tell_of_overflow(checked, facts)
                && let Some(run) =
                    self.run_of_blocks(tools, builds, checked, Level::Complete, Some(blocks))?
            {
                checked.merge_instrumented(source, run);
                checked.doubts.lacks_instrumentation = true;
                return self.check_lightly_instrumented(tools, builds, checked);
            }
            let is_affordable = may_overflow || checked.run.steps <= MAX_STEPS_TO_INSTRUMENT;
            for level in [Level::Complete, Level::Arithmetic] {
                if is_affordable
                    && let Some(run) = self.instrumented_run(tools, builds, checked, level)?
                {
                    checked.doubts.add_at(SourceDoubt::Wrap, run.wraps.clone());
                    checked.merge_instrumented(source, run);
                    return Ok(());
                }
                checked.doubts.lacks_instrumentation = true;
            }
        }
        self.check_lightly_instrumented(tools, builds, checked)
    }

    /// Like `check_instrumented`, with only the instrumentation that adds little to the length of a run.
    pub fn check_lightly_instrumented(
        &self,
        tools: &Tools,
        builds: &dyn Builds,
        checked: &mut CheckedRun,
    ) -> Answer {
        let facts = builds.source();
        if facts.has_light_instrumentation() {
            match self.instrumented_run(tools, builds, checked, Level::Light)? {
                Some(run) => checked.merge_instrumented(&facts.case.source, run),
                None => checked.doubts.lacks_instrumentation = true,
            }
        }
        Ok(())
    }

    /// Returns `None` if the instrumented build does not compile, or stops without explaining why.
    pub(super) fn instrumented_run(
        &self,
        tools: &Tools,
        builds: &dyn Builds,
        checked: &CheckedRun,
        level: Level,
    ) -> Answer<Option<Run>> {
        self.run_of_blocks(tools, builds, checked, level, None)
    }

    fn run_of_blocks(
        &self,
        tools: &Tools,
        builds: &dyn Builds,
        checked: &CheckedRun,
        level: Level,
        max_blocks: Option<u32>,
    ) -> Answer<Option<Run>> {
        let Some(mut built) = optional(builds.compile(&self.build, Some(level)))? else {
            return Ok(None);
        };
        // Realigning now saves `run_with_real_alignment` a second run.
        if checked.run.findings.iter().any(|finding| finding.kind == Kind::UnderAligned) {
            built =
                shared_memory::with_real_alignment(builds, &self.build, &built)?.unwrap_or(built);
        }
        let budget = checked.run.steps.saturating_mul(100) + 100_000;
        let settings = Settings { max_blocks, ..single_schedule(budget, builds.settings()) };
        let run = self.run_with_real_alignment(tools, builds, &built, settings)?;
        let is_finished = matches!(run.outcome, Outcome::Finished { .. });
        let has_hidden_error =
            run.findings.iter().any(|found| HIDDEN_BY_DEBUG_BUILD.contains(&found.kind));
        Ok((is_finished || has_hidden_error).then_some(run))
    }

    /// Puts the builds that `run_instrumented` most often needs in the cache.
    pub fn prefetch_instrumented(&self, tools: &Tools, compiler: Compiler, case: &Case) {
        let builds = CaseBuilds::new(tools, compiler, case);
        let instrumented = || {
            if builds.source().instrumentable().is_some() {
                drop(builds.compile(&self.build, Some(Level::Complete)));
            }
        };
        drop(rayon::join(|| builds.compile(&self.build, None), instrumented));
    }

    pub fn waives(&self, finding: &Finding) -> bool {
        self.waivers.iter().any(|waiver| waiver.covers(finding))
    }

    /// The findings that a run continues after, and that working code often has. The most serious come
    /// first.
    pub fn non_fatal_findings(&self, checked: &CheckedRun) -> Vec<Finding> {
        let is_non_fatal = |finding: &&Finding| {
            (!finding.kind.is_fatal() || checked.is_harmless_here(finding)) && !self.waives(finding)
        };
        let mut non_fatal: Vec<_> =
            checked.run.findings.iter().filter(is_non_fatal).cloned().collect();
        non_fatal
            .sort_by_key(|finding| (!finding.kind.is_fatal(), finding.kind != Kind::UnfencedRead));
        non_fatal
    }

    /// The findings that make the source invalid, unless they are waived.
    pub fn fatal_findings<'a>(&self, checked: &'a CheckedRun) -> Vec<&'a Finding> {
        let is_fatal = |finding: &&Finding| finding.kind.is_fatal() && !self.waives(finding);
        checked.run.findings.iter().filter(is_fatal).collect()
    }

    /// Succeeds only if the run finished with no fatal finding.
    pub fn require_valid(&self, checked: &CheckedRun) -> Answer {
        let fatal = self.fatal_findings(checked);
        if !fatal.iter().all(|finding| checked.is_harmless_here(finding)) {
            let reach = match (checked.run.hit_unmapped_address, checked.has_stopped) {
                (true, _) => RunEnd::UnmappedAddress,
                (_, true) => RunEnd::Stopped,
                _ => RunEnd::Finished,
            };
            return Err(NotShown::SourceFault(SourceFault::checked(
                fatal.into_iter().cloned().collect(),
                reach,
            )));
        }
        if let Some(steps) = checked.run.extent.estimated_steps {
            return cannot_tell(Obstacle::TooLong(steps));
        }
        let why = match &checked.run.outcome {
            Outcome::Finished { .. } => return Ok(()),
            Outcome::Trapped(_, why) => format!(
                "the unoptimised build traps, so there is no right answer to compare with: {why}"
            ),
            Outcome::TimedOut => format!(
                "the unoptimised build has not ended after {} instructions in the interpreter. If it does end, \
                 make the launch smaller or use a GPU",
                checked.run.steps
            ),
            Outcome::Refused(why) if checked.built.ptx.is_incomplete() => {
                format!("the kernel uses {why}")
            }
            Outcome::Refused(why) => {
                format!("the interpreter cannot run this: {why}. It needs a GPU (--run-on gpu)")
            }
        };
        unusable(why)
    }
}
