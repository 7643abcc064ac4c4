//! Cuts a long launch down to the blocks that go wrong, before anything else is spent on it.
//!
//! A window of the grid becomes a launch of its own. The source adds the window's corner to
//! `blockIdx`, and has the whole grid's size in place of `gridDim`. Like any candidate, the result
//! counts only if the oracle sees the fault in it.

use super::launch::FirstLook;
use crate::judge::experiment::Comparison;
use crate::judge::oracle::Manner;
use crate::ptx::launch::Outcome;
use crate::shrink::case::{Case, Edit, Launch};
use crate::shrink::source::words_at;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, shows};
use crate::toolchain::tools::Compiler;

/// A launch of fewer thread-instructions than twice this is left to the search.
const QUICK: u64 = 1 << 26;
/// With fewer threads a launch is seldom long for their number.
const FEW_THREADS: u64 = 1 << 14;
const AXES: [&str; 3] = ["x", "y", "z"];

/// In clusters.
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

    /// `None` where the language has no way to move it.
    fn of(self, whole: &Case) -> Option<Case> {
        let launch = &whole.setup.launches[0];
        let cluster = launch.grouping.cluster.unwrap_or([1; 3]);
        let grid = [0, 1, 2].map(|axis| self.size[axis] * cluster[axis]);
        let mut edits = vec![Edit::Launch(0, Some(Launch { grid, ..launch.clone() }))];
        for (at, three) in whole.cpp().tokens.windows(3).enumerate() {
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
        (self.corner == [0; 3] || whole.language.has_front_end()).then(|| whole.edited(&edits))
    }
}

impl FirstLook<'_> {
    /// `None` if the launch is short, or if no part of it is found to go wrong.
    pub(super) fn narrowed(&self, comparison: &Comparison, whole: &Case) -> Answer<Option<Case>> {
        let [launch] = &whole.setup.launches[..] else { return Ok(None) };
        let threads = launch
            .grid
            .iter()
            .chain(&launch.block)
            .fold(1u64, |all, &side| all.saturating_mul(side.into()));
        if threads < FEW_THREADS || launch.grouping.is_cooperative {
            return Ok(None);
        }
        let (tools, validator, budget) =
            (self.tools, &comparison.validator, comparison.first_budget());
        let Some(needs) = validator.glance(tools, Compiler::Nvcc, whole, QUICK)?.run.extent.needs
        else {
            return Ok(None);
        };
        if self.is_only_asking && needs < budget {
            return Ok(None);
        }
        phase(format!(
            "looking for the blocks that go wrong, in about {} million instructions",
            needs / 1_000_000
        ));
        let hazard = match self.question.manner() {
            Manner::Checks => {
                let checked = validator.glance(tools, Compiler::Nvcc, whole, budget)?;
                let Some(&first) = validator.faults(&checked).first() else { return Ok(None) };
                Some((first.kind, first.sites.clone()))
            }
            _ => None,
        };
        let shows = |window: Window| -> Answer<bool> {
            let Some(case) = window.of(whole) else { return Ok(false) };
            let Some((kind, sites)) = &hazard else {
                return Ok(shows(comparison.glance(tools, &case))?);
            };
            let run = validator.glance(tools, Compiler::Nvcc, &case, budget)?.run;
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
                return Ok(window.of(whole));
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
        Ok(window.of(whole).filter(|_| window != all))
    }
}
