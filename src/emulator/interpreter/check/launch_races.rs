//! Finds a race between two launches that may overlap, or between a launch and a copy, from their
//! footprints.

use super::footprint::{Footprint, Use};
use crate::findings::{Finding, Kind, Site};
use crate::ptx::launch::Plan;
use crate::ptx::names;
use std::ops::Range;

/// A footprint, with the addresses of its buffers.
#[derive(Clone, Copy)]
pub struct PlacedFootprint<'a> {
    pub footprint: &'a Footprint,
    pub ranges: &'a [Range<u64>],
}

/// One side of a race.
pub struct RacingAccess {
    pub how: Use,
    pub buffer: usize,
    /// The offset in bytes within the buffer.
    pub offset: usize,
    pub site: Option<Site>,
}

/// Whether the order of two accesses to a byte could change what either reads, or its final value.
pub fn conflicts(first: Use, second: Use) -> bool {
    let changes = !second.is_silent || (!first.is_silent && !second.writes);
    changes && !(first.is_strong && second.is_strong)
}

/// Like `conflicts`, for a dependent launch and the kernel before it. A read is complete if its
/// thread made it before it let the dependent launch begin.
fn is_early(first: Use, second: Use) -> bool {
    conflicts(first, second) && !second.has_waited && (first.writes || first.has_released)
}

impl PlacedFootprint<'_> {
    /// `kind` is `UnawaitedLaunch` if `later` is a dependent launch, and otherwise `StreamRace`.
    pub fn find_race(self, later: Self, kind: Kind) -> Option<[RacingAccess; 2]> {
        let is_conflict = if kind == Kind::StreamRace { conflicts } else { is_early };
        self.find_conflict(later, is_conflict).filter(|_| !self.is_ordered_by_flag(later))
    }

    /// Whether `later` reads a flag that this sets after a fence, which orders the two kernels.
    fn is_ordered_by_flag(self, later: Self) -> bool {
        let is_a_flag =
            |first: Use, second: Use| first.writes && first.is_strong && second.is_strong;
        self.footprint.signals && self.find_conflict(later, is_a_flag).is_some()
    }

    /// Finds a byte that both access, in ways that `is_conflict` accepts.
    pub fn find_conflict(
        self,
        later: Self,
        is_conflict: impl Fn(Use, Use) -> bool,
    ) -> Option<[RacingAccess; 2]> {
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
        for (&(own, how), accessed) in &self.footprint.bytes {
            for (&(other, later_how), later_accessed) in &later.footprint.bytes {
                // A kernel's heap, and variables that the compiler made, have no range.
                let Some((here, there)) = self.ranges.get(own).zip(later.ranges.get(other)) else {
                    continue;
                };
                if !overlap(here, there) || !is_conflict(how, later_how) {
                    continue;
                }
                let moved =
                    |at: usize| (here.start + at as u64).saturating_sub(there.start) as usize;
                for (range, &site) in accessed.iter() {
                    let wanted = moved(range.start)..moved(range.end);
                    let Some((common, &later_site)) =
                        later_accessed.overlapping(&wanted).next().filter(|_| !wanted.is_empty())
                    else {
                        continue;
                    };
                    let offset = common.start.max(wanted.start);
                    let own_offset = (there.start + offset as u64 - here.start) as usize;
                    return Some([
                        self.access(how, own, own_offset, site),
                        later.access(later_how, other, offset, later_site),
                    ]);
                }
            }
        }
        None
    }

    fn access(self, how: Use, buffer: usize, offset: usize, site: u32) -> RacingAccess {
        let site = self.footprint.sites.get(site as usize).filter(|_| site != 0).cloned();
        RacingAccess { how, buffer, offset, site }
    }
}

impl RacingAccess {
    pub fn byte_of(&self, buffer: &str) -> String {
        format!("byte {} of `{buffer}`", self.offset)
    }
}

/// How a finding refers to a launch.
pub fn launch_name(number: usize, kernel: &str) -> String {
    format!("launch {number}, of `{kernel}`,")
}

/// The detail of a finding, given the names of the two operations and of the memory.
pub fn describe(
    kind: Kind,
    names: [&str; 2],
    accesses: &[RacingAccess; 2],
    memory: &str,
) -> String {
    let [first, second] = [0, 1].map(|at| {
        format!("{} {}", names[at], if accesses[at].how.writes { "writes" } else { "reads" })
    });
    let reason = match kind {
        Kind::UnawaitedLaunch => "before it has waited for the kernel that it depends on",
        _ => "with no stream, event or wait to order them",
    };
    format!("{first} {memory} and {second} it, {reason}")
}

/// The races between the launches of one plan, given the footprint of each.
pub fn in_plan(plan: &Plan, footprints: &[Footprint]) -> Vec<Finding> {
    // Any addresses will do at which no two buffers overlap.
    let ranges = Vec::from_iter((0..plan.buffers.len() as u64).map(|at| at << 40..(at + 1) << 40));
    let placed = |at: usize| PlacedFootprint { footprint: &footprints[at], ranges: &ranges };
    let mut findings = Vec::new();
    for (second, later) in plan.launches.iter().enumerate() {
        let mut may_still_run = later.order.is_dependent;
        for (first, earlier) in plan.launches[..second].iter().enumerate().rev() {
            let kind = if earlier.order.stream != later.order.stream {
                Kind::StreamRace
            } else if may_still_run {
                may_still_run = earlier.order.is_dependent && footprints[first].releases_early;
                Kind::UnawaitedLaunch
            } else {
                continue;
            };
            let Some(accesses) = placed(first).find_race(placed(second), kind) else { continue };
            let name = |at: usize| launch_name(at + 1, &names::readable(&plan.launches[at].entry));
            let memory = accesses[0].byte_of(&plan.buffers[accesses[0].buffer].name);
            let detail = describe(kind, [&name(first), &name(second)], &accesses, &memory);
            let sites = accesses.into_iter().filter_map(|access| access.site).collect();
            findings.push(Finding { kind, detail, sites, restrict_id: None });
        }
    }
    findings
}
