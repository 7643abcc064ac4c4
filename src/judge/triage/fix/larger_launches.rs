//! Enlarges a case's launches to twice the warps or twice the blocks, to test a fix. A barrier that is
//! too weak, or that only some threads reach, can be right by accident in a small launch.

use super::{Search, has_finished};
use crate::findings::{Finding, Kind};
use crate::judge::experiment::{Built, CheckedRun};
use crate::ptx::Module;
use crate::shrink::case::{Case, Data, Fill, Launch, Setup};
use crate::toolchain::answer::optional;
use crate::toolchain::tools::Compiler;
use anyhow::Result;

pub const WARP: u64 = 32;
const MAX_THREADS: u64 = 1024;
const MAX_BYTES_TO_DOUBLE: usize = 16 << 20;
/// A longer launch is not enlarged, since it already has many warps and blocks.
const MAX_STEPS: u64 = 1 << 26;
/// The findings that a race can cause when its read happens before its write.
const SYMPTOMS: [Kind; 3] =
    [Kind::Uninitialised, Kind::IndeterminateValue, Kind::ScheduleDependent];

pub struct LargerLaunch {
    pub setup: Setup,
    /// The launch's run before any fix, if that shows it to be valid for the kernel: it finishes, with
    /// no errors but those of the original launch and their symptoms.
    pub before: Option<CheckedRun>,
}

pub fn launches(search: &Search) -> Result<Vec<LargerLaunch>> {
    let Search { tools, validator, original: (case, _), before, .. } = *search;
    if !has_finished(before) || before.run.steps > MAX_STEPS {
        return Ok(Vec::new());
    }
    let is_expected = |finding: &Finding| {
        let is_same = |it: &Finding| it.kind == finding.kind && it.lines() == finding.lines();
        !finding.kind.is_error()
            || SYMPTOMS.contains(&finding.kind)
            || before.run.findings.iter().any(is_same)
    };
    let launch = |setup| {
        let enlarged = Case { setup, ..case.clone() };
        let checked =
            optional(validator.run_checks(tools, Compiler::Nvcc, &enlarged, budget(search)))?;
        let checked =
            checked.filter(|it| has_finished(it) && it.run.findings.iter().all(is_expected));
        Ok(LargerLaunch { setup: enlarged.setup, before: checked })
    };
    setups(&case.setup, &before.built).into_iter().map(launch).collect()
}

pub fn budget(search: &Search) -> u64 {
    search.before.budget().saturating_mul(4)
}

pub fn threads(launch: &Launch) -> u64 {
    launch.block.iter().map(|&side| u64::from(side)).product()
}

fn setups(setup: &Setup, built: &Built) -> Vec<Setup> {
    let module = Module::parse(&built.ptx.text);
    let (mut more_warps, mut more_blocks) = (setup.clone(), setup.clone());
    for (launch, planned) in more_warps.launches.iter_mut().zip(&built.plan.launches) {
        let bound = module.functions.get(&planned.entry[..]).and_then(|it| it.max_threads);
        // A block of less than a warp has to grow further.
        let factor = (2 * WARP).div_ceil(threads(launch).max(1)).max(2);
        if threads(launch) * factor <= bound.unwrap_or(MAX_THREADS) {
            *outermost(&mut launch.block) *= factor as u32;
            launch.shared_bytes = launch.shared_bytes.saturating_mul(factor as u32);
        }
    }
    for launch in &mut more_blocks.launches {
        launch.grid[0] = launch.grid[0].saturating_mul(2);
    }
    let larger = [more_warps, more_blocks].into_iter().filter(|it| it.launches != setup.launches);
    larger.map(with_longer_buffers).collect()
}

fn outermost(sides: &mut [u32; 3]) -> &mut u32 {
    &mut sides[sides.iter().rposition(|&side| side > 1).unwrap_or(0)]
}

/// Doubles each buffer of plain data by repeating its contents.
fn with_longer_buffers(mut setup: Setup) -> Setup {
    for buffer in setup.buffers.values_mut() {
        let size = buffer.size();
        if buffer.is_variable || !buffer.links.is_empty() || size > MAX_BYTES_TO_DOUBLE {
            continue;
        }
        buffer.fill = Fill::Data(Data::new(buffer.bytes().repeat(2)));
        buffer.len *= 2;
        let again = buffer.unwritten.iter().map(|range| range.start + size..range.end + size);
        buffer.unwritten.extend(Vec::from_iter(again));
    }
    setup
}
