//! What `reduce sanitize` has found, and what it could not check.

use crate::emulator::interpreter::Extent;
use crate::findings::Finding;
use crate::shrink::case::Case;
use crate::toolchain::answer::{Findings, Fix};

#[derive(Default)]
pub struct SanitizeResults {
    /// One for each kind and set of lines, with a fix if one was tested.
    pub findings: Vec<(Finding, Option<Fix>)>,
    pub waived: Vec<Finding>,
    pub launches: Vec<Coverage>,
    /// What was not checked, each in a sentence. With any, the input is not known to be clean.
    pub gaps: Vec<String>,
    /// Checks that ran only in part, each in a sentence.
    pub notes: Vec<String>,
}

#[derive(serde::Serialize)]
pub struct Coverage {
    pub kernel: String,
    pub blocks: u64,
    /// Blocks are checked in the order of x, y and z, so these are the first ones.
    pub blocks_checked: u64,
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    let mut sites = [&a.sites, &b.sites].map(Vec::clone);
    sites.iter_mut().for_each(|sites| sites.sort());
    a.kind == b.kind && sites[0] == sites[1]
}

impl SanitizeResults {
    pub(super) fn has(&self, finding: &Finding) -> bool {
        self.findings.iter().any(|(known, _)| is_same(known, finding))
    }

    pub(super) fn add(&mut self, Findings { list, mut fix }: Findings) {
        for finding in list {
            let fix = fix.take().map(|fix| *fix);
            if !self.has(&finding) {
                self.findings.push((finding, fix));
            }
        }
    }

    pub(super) fn add_waived(&mut self, finding: Finding) {
        if !self.waived.iter().any(|known| is_same(known, &finding)) {
            self.waived.push(finding);
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// `stopped_at` is how far the run came, if it did not finish.
    pub(super) fn add_coverage(&mut self, case: &Case, stopped_at: Option<Extent>) {
        for (number, launch) in case.setup.launches.iter().enumerate() {
            let blocks = launch.grid.iter().map(|&side| u64::from(side)).product();
            let blocks_checked = match stopped_at {
                Some(stop) if number == stop.launch => stop.blocks.into(),
                Some(stop) if number > stop.launch => 0,
                _ => blocks,
            };
            self.launches.push(Coverage { kernel: launch.kernel.clone(), blocks, blocks_checked });
        }
    }
}
