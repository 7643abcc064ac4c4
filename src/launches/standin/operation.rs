//! One operation in a stream (a launch, copy, fill or free), and the memory that it uses.

use super::backend::RacingLaunch;
use super::record::LaunchRecord;
use crate::emulator::interpreter::launch_races::PlacedFootprint;
use crate::emulator::interpreter::{Footprint, Use};
use crate::launches::callers::Caller;
use crate::launches::placed::PlacedLaunch;
use crate::ptx::launch::effects::Effects;
use std::ops::Range;
use std::sync::Arc;

pub struct StreamOperation {
    /// How a finding refers to the operation, such as "a copy".
    pub name: String,
    pub caller: Caller,
    /// The addresses of each buffer of the footprint.
    ranges: Vec<Range<u64>>,
    /// At least the addresses that it reads or writes, in order.
    pub used: Vec<Range<u64>>,
    pub written: Vec<Range<u64>>,
    pub accesses: Accesses,
}

pub enum Accesses {
    /// A launch's footprint costs a slow run, so it is found only if `used` and `written` suggest a race.
    Launch(Arc<LaunchRecord>),
    Known(Footprint),
}

pub const fn write(is_silent: bool) -> Use {
    Use { writes: true, is_silent, ..Use::READ }
}

fn in_order(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// Whether two lists of ranges, each in order, have an address in common.
fn intersect(mut first: &[Range<u64>], mut second: &[Range<u64>]) -> bool {
    while let ([a, later_a @ ..], [b, later_b @ ..]) = (first, second) {
        match (a.end <= b.start, b.end <= a.start) {
            (true, _) => first = later_a,
            (_, true) => second = later_b,
            _ => return true,
        }
    }
    false
}

impl StreamOperation {
    /// `ranges` are the addresses of the plan's buffers.
    pub fn launch(
        name: String,
        caller: Caller,
        record: Arc<LaunchRecord>,
        (ranges, effects): (&[Range<u64>], &[Effects]),
    ) -> Self {
        let addresses = |bytes: fn(&Effects) -> &Vec<Range<usize>>| {
            in_order(ranges.iter().zip(effects).flat_map(|(range, effects)| {
                bytes(effects)
                    .iter()
                    .map(|it| range.start + it.start as u64..range.start + it.end as u64)
            }))
        };
        let (used, written) = (addresses(|it| &it.used), addresses(|it| &it.written));
        Self {
            name,
            caller,
            ranges: ranges.to_vec(),
            used,
            written,
            accesses: Accesses::Launch(record),
        }
    }

    /// An operation that accesses every byte of some lists of ranges, each list in order and in one way.
    pub fn on_ranges(name: &str, caller: &Caller, uses: Vec<(Vec<Range<u64>>, Use)>) -> Self {
        let (mut footprint, mut ranges) = (Footprint::default(), Vec::new());
        for (list, how) in &uses {
            let Some((first, last)) = list.first().zip(list.last()) else { continue };
            for range in list {
                let offsets =
                    (range.start - first.start) as usize..(range.end - first.start) as usize;
                footprint.add(ranges.len(), offsets, *how, 0);
            }
            ranges.push(first.start..last.end);
        }
        let used = in_order(uses.iter().flat_map(|it| it.0.clone()));
        let written = in_order(uses.into_iter().filter(|it| it.1.writes).flat_map(|it| it.0));
        let accesses = Accesses::Known(footprint);
        Self { name: name.into(), caller: caller.clone(), ranges, used, written, accesses }
    }

    pub fn record(&self) -> Option<&LaunchRecord> {
        match &self.accesses {
            Accesses::Launch(record) => Some(record),
            Accesses::Known(_) => None,
        }
    }

    /// `None` for a launch that is too long.
    pub fn footprint(&self) -> Option<&Footprint> {
        match &self.accesses {
            Accesses::Launch(record) => record.footprint(),
            Accesses::Known(footprint) => Some(footprint),
        }
    }

    /// Whether one of the two may write a byte that the other uses.
    pub fn may_conflict_with(&self, other: &Self) -> bool {
        intersect(&self.written, &other.used) || intersect(&self.used, &other.written)
    }

    /// `None` for a launch that is too long.
    pub fn placed(&self) -> Option<PlacedFootprint<'_>> {
        Some(PlacedFootprint { footprint: self.footprint()?, ranges: &self.ranges })
    }

    /// `None` unless it is a launch.
    pub fn as_racing_launch(&self) -> Option<RacingLaunch> {
        let record = self.record()?;
        let launch = PlacedLaunch { plan: record.plan(), ranges: self.ranges.clone() };
        Some(RacingLaunch { source: record.source, launch, used: record.known_parts() })
    }
}
