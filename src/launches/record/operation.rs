//! One operation in a stream (a launch, copy, fill or free), and the memory that it uses.

use super::device::Device;
use crate::emulator::interpreter::{Footprint, Use};
use crate::findings::Site;
use crate::ptx::launch::Plan;
use std::cell::OnceCell;
use std::ops::Range;

pub struct StreamOperation {
    /// How a finding refers to the operation, such as "a copy".
    pub name: String,
    /// The host's call stack when it submitted the operation, as addresses in the executable.
    pub callers: Vec<u64>,
    /// The addresses of each buffer of the footprint.
    pub ranges: Vec<Range<u64>>,
    /// `None` unless the operation is a launch.
    pub plan: Option<Plan>,
    footprint: OnceCell<Footprint>,
}

/// One side of a race.
pub struct RacingAccess {
    pub how: Use,
    pub buffer: usize,
    /// The offset in bytes within the buffer.
    pub offset: usize,
    pub site: Option<Site>,
}

impl StreamOperation {
    pub fn launch(name: String, plan: Plan, ranges: Vec<Range<u64>>) -> Self {
        Self { name, callers: Vec::new(), ranges, plan: Some(plan), footprint: OnceCell::new() }
    }

    /// An operation that accesses every byte of each of these ranges.
    pub fn on_ranges(name: &str, uses: impl IntoIterator<Item = (Range<u64>, Use)>) -> Self {
        let (mut footprint, mut ranges) = (Footprint::default(), Vec::new());
        for (range, how) in uses {
            footprint.add(ranges.len(), 0..(range.end - range.start) as usize, how, 0);
            ranges.push(range);
        }
        Self {
            name: name.into(),
            callers: Vec::new(),
            ranges,
            plan: None,
            footprint: footprint.into(),
        }
    }

    /// The bytes that the operation accesses. For a launch this costs a checked run, and is empty
    /// if that run does not finish.
    pub fn footprint(&self, device: &Device) -> &Footprint {
        let run = || self.plan.as_ref().and_then(|plan| device.footprint(plan)).unwrap_or_default();
        self.footprint.get_or_init(run)
    }

    pub fn buffer_bytes(&self) -> usize {
        self.plan.iter().flat_map(|plan| &plan.buffers).map(|it| it.image.bytes.len()).sum()
    }

    /// Finds a byte that both this operation and `later` access, in ways that `is_conflict`
    /// accepts.
    pub fn find_conflict(
        &self,
        later: &StreamOperation,
        device: &Device,
        is_conflict: impl Fn(Use, Use) -> bool,
    ) -> Option<[RacingAccess; 2]> {
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
        if !self.ranges.iter().any(|own| later.ranges.iter().any(|other| overlap(own, other))) {
            return None;
        }
        let (first, second) = (self.footprint(device), later.footprint(device));
        for (&(own, how), accessed) in &first.bytes {
            for (&(other, later_how), later_accessed) in &second.bytes {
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
                        RacingAccess {
                            how,
                            buffer: own,
                            offset: own_offset,
                            site: site_in(first, site),
                        },
                        RacingAccess {
                            how: later_how,
                            buffer: other,
                            offset,
                            site: site_in(second, later_site),
                        },
                    ]);
                }
            }
        }
        None
    }
}

fn site_in(footprint: &Footprint, index: u32) -> Option<Site> {
    footprint.sites.get(index as usize).filter(|_| index != 0).cloned()
}
