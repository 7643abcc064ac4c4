//! A quick test that clears most launches of a running program. It needs no launch file and no build of
//! its own, and costs only what the launch touches. A launch that it does not clear goes to the oracle.

use crate::emulator::interpreter::{Run, Settings};
use crate::findings::Finding;
use crate::judge::experiment::{Build, Builds, Comparison, MAX_TOKENS_TO_INSTRUMENT};
use crate::judge::oracle::{Method, NO_HAZARD};
use crate::pipeline::launch_source::{LiveLaunch, LiveSource, Runner};
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Image, Outcome};
use crate::toolchain::answer::Answer;
use crate::toolchain::executor::Component;

/// An unoptimised build that takes more steps than this makes a launch a long one.
const MAX_STEPS_OF_A_SHORT_LAUNCH: u64 = 1 << 28;
const MAX_STEPS_TO_CHECK_BESIDE_A_GPU: u64 = 1 << 26;
/// Only repeated runs show a fault that comes and goes.
const RUNS_ON_A_GPU: usize = 3;

#[derive(Default)]
pub struct Screened {
    /// Located as the task names them.
    pub findings: Vec<Finding>,
    /// Why the fault does not show, unless a finding is the fault. `None` if the oracle must decide.
    pub absence: Option<String>,
}

/// Whether the launch has only PTX, and nothing that runs here could show a fault of its compiler.
pub fn has_nothing_to_compare(source: &LiveSource) -> bool {
    let bad = &source.comparison.bad;
    source.config.method() == Method::Compares
        && source.builds.case.as_cpp().is_none()
        && !bad.executor.is_native(bad.arch)
}

/// Whether the launch is long, and the bad build agrees with an optimised one for the control
/// architecture. That is ten times quicker to find out than what `screen` does, and proves less.
pub fn is_long_and_like_the_control(launch: &LiveLaunch) -> Answer<bool> {
    let comparison @ Comparison { good, bad, control, .. } = &launch.source.comparison;
    let Some(control) = control.as_ref().filter(|_| good.executor.is_deterministic()) else {
        return Ok(false);
    };
    if !launch.takes_over(MAX_STEPS_OF_A_SHORT_LAUNCH)? {
        return Ok(false);
    }
    let budget = comparison.first_budget();
    let run = launch.interpret(control, budget)?;
    let is_like = agrees(launch, bad, &run, budget)?;
    if is_like {
        launch.keep_results(&run, false);
    }
    Ok(is_like)
}

pub fn screen(launch: &LiveLaunch) -> Answer<Screened> {
    let source @ LiveSource { tools, config, comparison, .. } = &*launch.source;
    let Comparison { validator, good, bad, .. } = comparison;
    if !good.executor.is_deterministic() || !bad.executor.is_deterministic() {
        return screen_on_a_gpu(launch);
    }
    let (builds, mut checked) = (launch.builds(), launch.check(comparison.first_budget())?);
    let absence = if !matches!(checked.run.outcome, Outcome::Finished { .. }) {
        None
    } else if config.method() == Method::Checks {
        validator.check_instrumented(tools, &builds, &mut checked)?;
        Some(NO_HAZARD.into())
    } else if has_nothing_to_compare(source) {
        Some(String::new())
    } else {
        let absence = agreement(launch, &checked.run, checked.budget())?;
        if absence.is_some() && source.builds.case.source.tokens.len() <= MAX_TOKENS_TO_INSTRUMENT {
            validator.check_lightly_instrumented(tools, &builds, &mut checked)?;
        }
        absence
    };
    let findings = checked.run.findings.into_iter().map(|it| source.located(it)).collect();
    Ok(Screened { findings, absence })
}

/// An application has hundreds of kernels, and the card compares builds far sooner than the interpreter
/// could. A short launch is checked too, since a race may not show in a few runs.
fn screen_on_a_gpu(launch: &LiveLaunch) -> Answer<Screened> {
    let source @ LiveSource { tools, comparison, .. } = &*launch.source;
    let Comparison { good, bad, .. } = comparison;
    if launch.runner != Runner::Card {
        return Ok(Screened::default());
    }
    let (builds, budget) = (launch.builds(), comparison.first_budget());
    let mut absence = Some(String::new());
    if !has_nothing_to_compare(source) {
        let right = good.run(tools, &builds.compile_whole(good)?, budget)?;
        let built = builds.compile_whole(bad)?;
        for _ in 0..RUNS_ON_A_GPU {
            if !matches!(right, Outcome::Finished { .. })
                || bad.run(tools, &built, budget)? != right
            {
                return Ok(Screened::default());
            }
        }
        absence = Some(comparison.explain_agreement(&built.ptx, None));
    }
    let findings = launch.check(MAX_STEPS_TO_CHECK_BESIDE_A_GPU)?.run.findings;
    Ok(Screened { findings: findings.into_iter().map(|it| source.located(it)).collect(), absence })
}

/// A sentence that says so, if both builds give the results of the unoptimised build's run.
fn agreement(launch: &LiveLaunch, right: &Run, budget: u64) -> Answer<Option<String>> {
    let (comparison, case) = (&launch.source.comparison, &launch.source.builds.case);
    let Comparison { validator, good, bad, .. } = comparison;
    let is_the_validators = good.interpreted().all_flags(case) == validator.build.all_flags(case);
    let is_right = agrees(launch, bad, right, budget)?
        && (is_the_validators || agrees(launch, good, right, budget)?);
    let explain =
        || Ok(comparison.explain_agreement(&launch.builds().compile(bad, None)?.ptx, None));
    is_right.then(explain).transpose()
}

/// Whether `build` gives exactly the results of the run `right`.
fn agrees(launch: &LiveLaunch, build: &Build, right: &Run, budget: u64) -> Answer<bool> {
    let (builds, tools) = (launch.builds(), &launch.source.tools);
    let Outcome::Finished { printed: expected, .. } = &right.outcome else {
        return Ok(false);
    };
    if build.executor.exercises(Component::Ptxas) {
        let Outcome::Finished { buffers, printed } =
            build.run(tools, &builds.compile_whole(build)?, budget)?
        else {
            return Ok(false);
        };
        return Ok(printed == *expected
            && builds.results(right).iter().zip(&buffers).all(|(a, b)| is_same(a, b)));
    }
    let built = builds.compile(build, None)?;
    let run =
        tools.interpret(&built.ptx, &built.plan, &Settings { budget, ..builds.settings() })?;
    let has_same_effects = |((right, other), before): ((&Effects, &Effects), &Image)| {
        let pieces = right.contents.iter().zip(&other.contents);
        let has_same_pieces = right.contents.len() == other.contents.len()
            && pieces.into_iter().all(|((at, a), (other_at, b))| at == other_at && is_same(a, b));
        has_same_pieces || is_same(&right.applied_to(before), &other.applied_to(before))
    };
    let before = built.plan.buffers.iter().map(|buffer| &buffer.image);
    Ok(matches!(&run.outcome, Outcome::Finished { printed, .. } if printed == expected)
        && right.effects.iter().zip(&run.effects).zip(before).all(has_same_effects))
}

/// Bytes that the right build leaves unwritten may hold anything.
fn is_same(right: &Image, other: &Image) -> bool {
    let ends = right.unwritten.iter().map(|it| it.start).chain([right.bytes.len()]);
    let mut written = [0].into_iter().chain(right.unwritten.iter().map(|it| it.end)).zip(ends);
    right.bytes.len() == other.bytes.len()
        && right.pointers == other.pointers
        && written.all(|(start, end)| right.bytes.get(start..end) == other.bytes.get(start..end))
}
