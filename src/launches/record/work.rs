//! One launch, copy or fill, and the memory that it uses.

use super::device::Device;
use crate::emulator::interpreter::{Footprint, Use};
use crate::findings::Site;
use crate::ptx::launch::Plan;
use std::cell::OnceCell;
use std::ops::Range;

pub struct Work {
    /// As the subject of a sentence.
    pub name: String,
    /// The host's calls that asked for it, as addresses in the executable.
    pub callers: Vec<u64>,
    /// Where each buffer of the footprint lies.
    pub places: Vec<Range<u64>>,
    /// `None` unless it is a launch.
    pub plan: Option<Plan>,
    footprint: OnceCell<Footprint>,
}

/// One side of a race.
pub struct Access {
    pub how: Use,
    pub buffer: usize,
    /// In the buffer.
    pub offset: usize,
    pub site: Option<Site>,
}

impl Work {
    pub fn launch(name: String, plan: Plan, places: Vec<Range<u64>>) -> Self {
        Self { name, callers: Vec::new(), places, plan: Some(plan), footprint: OnceCell::new() }
    }

    /// Work that uses each of these places whole.
    pub fn plain(name: &str, uses: impl IntoIterator<Item = (Range<u64>, Use)>) -> Self {
        let (mut footprint, mut places) = (Footprint::default(), Vec::new());
        for (place, how) in uses {
            footprint.add(places.len(), 0..(place.end - place.start) as usize, how, 0);
            places.push(place);
        }
        Self {
            name: name.into(),
            callers: Vec::new(),
            places,
            plan: None,
            footprint: footprint.into(),
        }
    }

    /// A launch's costs a checked run, and is empty if that does not finish.
    pub fn footprint(&self, device: &Device) -> &Footprint {
        let run = || self.plan.as_ref().and_then(|plan| device.footprint(plan)).unwrap_or_default();
        self.footprint.get_or_init(run)
    }

    pub fn held_bytes(&self) -> usize {
        self.plan.iter().flat_map(|plan| &plan.buffers).map(|it| it.image.bytes.len()).sum()
    }

    /// A byte that this and `later` both use, in ways that `is_wanted` picks.
    pub fn meeting(
        &self,
        later: &Work,
        device: &Device,
        is_wanted: impl Fn(Use, Use) -> bool,
    ) -> Option<[Access; 2]> {
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start < b.end && b.start < a.end;
        if !self.places.iter().any(|own| later.places.iter().any(|other| overlap(own, other))) {
            return None;
        }
        let (first, second) = (self.footprint(device), later.footprint(device));
        for (&(own, how), ranges) in &first.bytes {
            for (&(other, later_how), later_ranges) in &second.bytes {
                // A kernel's heap, and the variables that the compiler made, have no place.
                let Some((here, there)) = self.places.get(own).zip(later.places.get(other)) else {
                    continue;
                };
                if !overlap(here, there) || !is_wanted(how, later_how) {
                    continue;
                }
                let moved =
                    |at: usize| (here.start + at as u64).saturating_sub(there.start) as usize;
                for (range, &site) in ranges.iter() {
                    let wanted = moved(range.start)..moved(range.end);
                    let Some((met, &later_site)) =
                        later_ranges.overlapping(&wanted).next().filter(|_| !wanted.is_empty())
                    else {
                        continue;
                    };
                    let offset = met.start.max(wanted.start);
                    let own_offset = (there.start + offset as u64 - here.start) as usize;
                    return Some([
                        Access { how, buffer: own, offset: own_offset, site: site_in(first, site) },
                        Access {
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
