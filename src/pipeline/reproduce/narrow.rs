//! Cuts a long launch down to the blocks that go wrong, before anything else is spent on it.
//!
//! A window of the grid becomes a launch of its own. The source adds the window's corner to
//! `blockIdx`, and has the whole grid's size in place of `gridDim`. Like any candidate, the result
//! counts only if the oracle sees the fault in it.

use crate::judge::experiment::Comparison;
use crate::judge::oracle::Method;
use crate::pipeline::prepare::PreparedInput;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, Edit, Launch};
use crate::shrink::source::words_at;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, shows};
use crate::toolchain::tools::Compiler;

/// A launch of fewer thread-instructions than twice this is left to the search.
const SHORT_LAUNCH_STEPS: u64 = 1 << 26;
/// If a launch with fewer threads is long, its grid is seldom the reason.
const MIN_THREADS: u64 = 1 << 14;
const AXES: [&str; 3] = ["x", "y", "z"];

/// A box of the grid, measured in clusters.
#[derive(Clone, Copy, PartialEq)]
struct Window {
    corner: [u32; 3],
    size: [u32; 3],
}

impl Window {
    fn halves(self) -> Option<[Self; 2]> {
        let axis = (0..3).rfind(|&axis| self.size[axis] > 1)?;
        let (mut first, mut second, half) = (self, self, self.size[axis] / 2);
        first.size[axis] = half;
        (second.corner[axis], second.size[axis]) =
            (self.corner[axis] + half, self.size[axis] - half);
        Some([first, second])
    }

    /// The case that launches only this window. In PTX, it must begin at the origin.
    fn case(self, whole: &Case) -> Option<Case> {
        let launch = &whole.setup.launches[0];
        let cluster = launch.grouping.cluster.unwrap_or([1; 3]);
        let grid = [0, 1, 2].map(|axis| self.size[axis] * cluster[axis]);
        let mut edits = vec![Edit::Launch(0, Some(Launch { grid, ..launch.clone() }))];
        let Some(source) = whole.as_cpp() else {
            return (self.corner == [0; 3]).then(|| whole.edited(&edits));
        };
        for (at, three) in source.tokens.windows(3).enumerate() {
            let axis = AXES.iter().position(|axis| three[1].text == "." && three[2].text == *axis);
            let text = match (&three[0].text[..], axis) {
                ("blockIdx", Some(axis)) if self.corner[axis] != 0 => {
                    format!("(blockIdx.{} + {})", AXES[axis], self.corner[axis] * cluster[axis])
                }
                ("gridDim", Some(axis)) if grid[axis] != launch.grid[axis] => {
                    format!("{}u", launch.grid[axis])
                }
                _ => continue,
            };
            edits.push(Edit::Splice(at..at + 3, words_at(&text, &three[0])));
        }
        Some(whole.edited(&edits))
    }
}

/// `whole` with a part of its grid. `None` if the launch is short, or if no part is found to go wrong.
/// With `only_if_too_long`, a launch that can be run whole is left as it is.
pub fn narrowed(
    PreparedInput { tools, config, .. }: PreparedInput,
    comparison: &Comparison,
    whole: &Case,
    only_if_too_long: bool,
) -> Answer<Option<Case>> {
    let [launch] = &whole.setup.launches[..] else { return Ok(None) };
    let threads = launch
        .grid
        .iter()
        .chain(&launch.block)
        .fold(1u64, |all, &side| all.saturating_mul(side.into()));
    if threads < MIN_THREADS || launch.grouping.is_cooperative {
        return Ok(None);
    }
    let (validator, budget) = (&comparison.validator, comparison.first_budget());
    let Some(needs) = validator
        .run_checks(tools, Compiler::Nvcc, whole, SHORT_LAUNCH_STEPS)?
        .run
        .extent
        .estimated_steps
    else {
        return Ok(None);
    };
    if only_if_too_long && needs < budget {
        return Ok(None);
    }
    phase(format!(
        "looking for the blocks that go wrong, in about {} million instructions",
        needs / 1_000_000
    ));
    let hazard = match config.method() {
        Method::Checks => {
            let checked = validator.run_checks(tools, Compiler::Nvcc, whole, budget)?;
            let Some(&first) = validator.fatal_findings(&checked).first() else { return Ok(None) };
            Some((first.kind, first.sites.clone()))
        }
        _ => None,
    };
    let shows = |window: Window| -> Answer<bool> {
        let Some(case) = window.case(whole) else { return Ok(false) };
        let Some((kind, sites)) = &hazard else {
            return Ok(shows(comparison.require_difference(tools, &case))?);
        };
        let run = validator.run_checks(tools, Compiler::Nvcc, &case, budget)?.run;
        let has_ended = matches!(run.outcome, Outcome::Finished { .. } | Outcome::Trapped(..));
        Ok(has_ended && run.findings.iter().any(|it| (&it.kind, &it.sites) == (kind, sites)))
    };
    let cluster = launch.grouping.cluster.unwrap_or([1; 3]);
    let all = Window {
        corner: [0; 3],
        size: [0, 1, 2].map(|axis| launch.grid[axis] / cluster[axis].max(1)),
    };
    // Most faults are in every block, or at an edge, or between neighbours.
    let one = |corner| Window { corner, size: [1; 3] };
    let pair = Window { size: all.size.map(|side| side.min(2)), ..all };
    for window in [
        one([0; 3]),
        one(all.size.map(|side| side.saturating_sub(1))),
        pair,
        one(all.size.map(|side| side / 2)),
    ] {
        if shows(window)? {
            return Ok(window.case(whole));
        }
    }
    if !shows(all)? {
        return Ok(None);
    }
    let mut window = all;
    while let Some([first, second]) = window.halves() {
        window = match () {
            () if shows(first)? => first,
            () if shows(second)? => second,
            () => break,
        };
    }
    Ok(window.case(whole).filter(|_| window != all))
}
