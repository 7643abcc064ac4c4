//! A launch that a running program is waiting for.

use super::source::LiveSource;
use crate::emulator::interpreter::{Run, Settings, run_past_invalid_accesses};
use crate::findings::render::Occasion;
use crate::findings::{Finding, Kind, Site};
use crate::judge::experiment::{
    BUDGET_WITHOUT_GPU, Build, Builds, CheckedRun, Comparison, LaunchBuilds,
};
use crate::launches::callers::HostLines;
use crate::launches::describe;
use crate::launches::error::RecordingError;
use crate::launches::standin::{Execution, PendingLaunch};
use crate::pipeline::launch_source::recording::{Claim, Recording};
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Buffer, Outcome, Plan};
use crate::ptx::{Feature, Limits, names};
use crate::shrink::case::{Case, Setup};
use crate::support::sync::lock;
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell, optional};
use crate::toolchain::executor::RunOptions;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const MAX_UNCHECKED_STEPS_UNOPTIMISED: u64 = 1 << 31;
const GPU_TIME_LIMIT: Duration = Duration::from_secs(60);

/// What has made a launch.
#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    /// A source with `main`, on the stand-in device.
    Program,
    /// A command has other tests to run, so it goes on after a finding where a program would stop.
    Command,
    /// The launch has run on a card, and nothing waits for our results.
    Card,
}

#[derive(Clone)]
pub struct LiveLaunch {
    pub source: Arc<LiveSource>,
    pub pending: PendingLaunch,
    pub deadline: Option<Instant>,
    pub runner: Runner,
    pub(in crate::pipeline::launch_source) host_lines: Arc<HostLines>,
    /// The result of an earlier run, which then need not be made again.
    pub(in crate::pipeline::launch_source) execution: OnceLock<Execution>,
}

impl LiveLaunch {
    /// The limit on the `bytes` of the launches that are kept to be checked later.
    pub const MAX_DEFERRED_BYTES: usize = 512 << 20;

    pub fn builds(&self) -> LaunchBuilds<'_> {
        let LiveSource { tools, builds, comparison, .. } = &*self.source;
        let (unoptimised, plan) = (&comparison.validator.build, &self.pending.plan);
        LaunchBuilds { tools, shared: builds, unoptimised, plan, deadline: self.deadline }
    }

    pub fn check(&self, budget: u64) -> Answer<CheckedRun> {
        self.require_enough_registers()?;
        let checked =
            self.source.comparison.validator.check(&self.source.tools, &self.builds(), budget)?;
        self.keep_results(&checked.run, true);
        Ok(checked)
    }

    /// Whether the unoptimised build needs more than this many steps.
    pub fn takes_over(&self, steps: u64) -> Answer<bool> {
        let run = self.interpret(&self.source.comparison.validator.build, steps)?;
        Ok(matches!(run.outcome, Outcome::TimedOut))
    }

    /// The program gets the first results that are kept.
    pub fn keep_results(&self, run: &Run, is_checked: bool) {
        if let Outcome::Finished { printed, .. } = &run.outcome {
            let (effects, printed) = (run.effects.clone(), printed.clone());
            self.execution.get_or_init(|| Execution::Finished { effects, printed, is_checked });
        }
    }

    /// The memory that a copy of this keeps alive.
    pub fn bytes(&self) -> usize {
        let buffers = self.pending.plan.buffers.iter().map(|it| it.image.bytes.len());
        size_of::<Self>() + buffers.sum::<usize>()
    }

    /// The device has applied every other limit. This one needs ptxas.
    fn require_enough_registers(&self) -> Answer {
        let LiveSource { tools, builds, comparison, launchable, .. } = &*self.source;
        let threads = self.pending.plan.launches[0].block.into_iter().map(u64::from).product();
        let key = || (self.pending.kernel.symbol.clone(), threads);
        if self.pending.has_enough_registers
            || threads <= Limits::threads_with(Limits::REGISTERS_PER_THREAD)
            || lock(launchable).contains(&key())
        {
            return Ok(());
        }
        let Comparison { validator, bad, .. } = comparison;
        let check = |build| {
            validator.require_launchable(
                tools,
                (build, &self.builds().compile_whole(build)?),
                &builds.case,
            )
        };
        check(&validator.build).or_else(|_| check(bad))?;
        lock(launchable).insert(key());
        Ok(())
    }

    fn stored_plan(&self) -> Plan {
        let mut plan = self.pending.plan.clone();
        for Buffer { image, .. } in &mut plan.buffers {
            *image = std::mem::take(image).with_pointers_zeroed();
        }
        plan
    }

    /// The launch as a launch file would give it. This copies all the memory that it can reach.
    pub fn setup(&self) -> Answer<Setup> {
        let module = self.source.module_of(&self.pending.kernel.symbol)?;
        describe::setup(&self.stored_plan(), module.declarations()).or_else(|error| {
            match error.downcast()? {
                RecordingError::NotCovered(what) => cannot_tell(Obstacle::NotCovered(what)),
                other => Err(other.into()),
            }
        })
    }

    pub fn case(&self) -> Answer<Case> {
        Ok(Case { setup: self.setup()?, ..self.source.builds.case.clone() })
    }

    pub(in crate::pipeline::launch_source) fn launch_site(&self) -> Option<Site> {
        self.host_lines.site(&self.pending.caller, Some(&self.pending.kernel.symbol))
    }

    pub fn occasion(&self) -> Occasion {
        let launched_at =
            self.launch_site().map(|site| self.source.input.origins.source_line(&site));
        Occasion { launched_at, ..self.pending.caller.occasion() }
    }

    /// The results for the program.
    pub(in crate::pipeline::launch_source) fn execute(
        mut self,
        budget: u64,
        is_checked: bool,
    ) -> Answer<Execution> {
        let Comparison { good, validator, .. } = &self.source.comparison;
        let (outcome, effects, limit) = if good.executor.as_gpu().is_some() {
            let options = RunOptions { budget, time: GPU_TIME_LIMIT, is_relocated: true };
            let build = Build { executor: good.executor.clone(), ..validator.build.clone() };
            let (outcome, effects) = self.run_on_a_gpu(&build, options)?;
            (outcome, effects, good.executor.describe_limit(options))
        } else if let Some(execution) = self.execution.take() {
            return Ok(execution);
        } else {
            let Run { outcome, effects, .. } = self.run_unchecked(budget)?;
            let limit =
                self.deadline.map_or(format!("{budget} instructions in the interpreter"), |_| {
                    "its share of --time-limit".into()
                });
            (outcome, effects, limit)
        };
        let kernel = &self.pending.name;
        match outcome {
            Outcome::Finished { printed, .. } => {
                Ok(Execution::Finished { effects, printed, is_checked })
            }
            Outcome::Trapped(error, _) => Ok(Execution::Trapped(error)),
            Outcome::Refused(why) => {
                cannot_tell(Obstacle::NotCovered(format!("`{kernel}`: {why}")))
            }
            Outcome::TimedOut => cannot_tell(Obstacle::NotCovered(format!(
                "a launch of `{kernel}` that takes over {limit}"
            ))),
        }
    }

    /// An optimised build runs several times as fast, which repays making it once a source's unchecked
    /// launches have taken long enough.
    fn run_unchecked(&self, budget: u64) -> Answer<Run> {
        let LiveSource { comparison, unchecked_steps, .. } = &*self.source;
        let unoptimised = &comparison.validator.build;
        // A function's address differs between builds, and may be kept in memory.
        let optimised = self.source.trusted_optimised_build();
        if let Some(optimised) =
            optimised.filter(|_| !self.pending.kernel.ptx.has(Feature::CallThroughPointer))
        {
            let left =
                MAX_UNCHECKED_STEPS_UNOPTIMISED.saturating_sub(unchecked_steps.load(Relaxed));
            let run = self.interpret(unoptimised, left.min(budget))?;
            unchecked_steps.fetch_add(run.steps, Relaxed);
            if run.outcome != Outcome::TimedOut {
                return Ok(run);
            }
            unchecked_steps.fetch_max(MAX_UNCHECKED_STEPS_UNOPTIMISED, Relaxed);
            let is_usable =
                |run: &Run| matches!(run.outcome, Outcome::Finished { .. } | Outcome::TimedOut);
            if let Some(run) = optional(self.interpret(optimised, budget))?.filter(is_usable) {
                return Ok(run);
            }
        }
        self.interpret(unoptimised, budget)
    }

    pub fn interpret(&self, build: &Build, budget: u64) -> Answer<Run> {
        let builds = self.builds();
        let (built, settings) =
            (builds.compile(build, None)?, Settings { budget, ..builds.settings() });
        let run = self.source.tools.interpret(&built.ptx, &built.plan, &settings)?;
        if self.runner == Runner::Command && matches!(run.outcome, Outcome::Trapped(..)) {
            // A card does not notice a small overrun, and the test's later launches are still of interest.
            return Ok(run_past_invalid_accesses(&built.ptx, &built.plan, &settings, 0).0);
        }
        Ok(run)
    }

    fn run_on_a_gpu(&self, build: &Build, options: RunOptions) -> Answer<(Outcome, Vec<Effects>)> {
        let (tools, before) = (&self.source.tools, self.stored_plan());
        let mut built = LaunchBuilds { plan: &before, ..self.builds() }.compile_whole(build)?;
        built.plan.buffers.iter_mut().for_each(|buffer| buffer.image.poison_unwritten());
        let cubin = build.cubin(tools, &built)?;
        let mut outcome =
            tools.run(&*build.executor, &build.code(&built, &cubin), &built.plan, options)?;
        let mut effects = Vec::new();
        if let Outcome::Finished { buffers, .. } = &mut outcome {
            for (after, Buffer { image: before, .. }) in buffers.drain(..).zip(&before.buffers) {
                let unwritten = after.poisoned_within(&before.unwritten);
                effects.push(Effects::between(before, after.with_unwritten(unwritten)));
            }
        }
        Ok((outcome, effects))
    }

    /// Each launch runs to its end before the host goes on. So a kernel that polls for a write of the
    /// host, or of another stream, deadlocks here though it would not on a GPU.
    fn require_no_wait_for_other_writers(&self) -> Answer {
        let run = self.check(BUDGET_WITHOUT_GPU)?.run;
        let is_a_deadlock = |finding: &&Finding| finding.kind == Kind::Deadlock;
        let Some(deadlock) = run.findings.iter().find(is_a_deadlock).filter(|_| run.polls_a_buffer)
        else {
            return Ok(());
        };
        let at = deadlock.sites.last().map_or(String::new(), |site| format!(" at {site}"));
        cannot_tell(Obstacle::NotCovered(format!(
            "a kernel that waits{at} for memory that the host or another stream may write"
        )))
    }
}

impl Recording for LiveLaunch {
    fn title(&self) -> String {
        let PendingLaunch { number, name, .. } = &self.pending;
        match self.occasion().describe().filter(|_| self.runner != Runner::Program) {
            Some(occasion) => format!("launch {number}, of {name}, {occasion}"),
            None => format!("launch {number} of the program, of {name}"),
        }
    }

    fn confirm(&self, claim: Claim) -> Answer {
        let PendingLaunch { number, name, may_lack, is_cut, has_other_writers, .. } = &self.pending;
        let claims = |kind| match claim {
            Claim::Hazard(claimed) => claimed == kind,
            Claim::SourceFault(fault) => fault.findings().iter().any(|it| it.kind == kind),
        };
        if *is_cut && claims(Kind::OutOfBounds) {
            let name = names::without_arguments(name);
            return cannot_tell(Obstacle::NotCovered(format!(
                "all the memory of launch {number}, of `{name}`, which goes outside the recorded part of a \
                 large allocation or of a pool"
            )));
        }
        if *has_other_writers && claims(Kind::Deadlock) {
            self.require_no_wait_for_other_writers()?;
        }
        if let Claim::SourceFault(fault) = claim
            && let Some((gap, finding)) = may_lack.zip(fault.unmapped_access())
        {
            let what = format!(
                "{gap}, which may be why launch {number} accesses invalid memory ({finding})"
            );
            return cannot_tell(Obstacle::NotCovered(what));
        }
        Ok(())
    }
}
