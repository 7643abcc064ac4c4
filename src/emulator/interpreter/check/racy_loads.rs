//! Finds the loads of bytes that another thread stores, and not before them, so that a later run can give them other values.

use super::ids::Epoch;
use super::order::ThreadSync;
use crate::emulator::interpreter::program::SiteId;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The accesses to global memory at the sites of one race.
#[derive(Default)]
pub struct RacyLoads {
    sites: Vec<SiteId>,
    /// By the object's index, with the latest time.
    writers: FxHashMap<usize, RangeMap<usize, Epoch>>,
    pub has_two_writers: bool,
    /// What such a load reads in each byte. `None` in the run that finds the writers.
    pub filler: Option<u8>,
    pub has_filled: bool,
}

impl RacyLoads {
    pub fn at(sites: Vec<SiteId>) -> Self {
        Self { sites, ..Self::default() }
    }

    pub fn store(&mut self, site: SiteId, sync: &ThreadSync, object: usize, bytes: Range<usize>) {
        if self.sites.contains(&site) && !bytes.is_empty() {
            let writers = self.writers.entry(object).or_default();
            let mut latest = sync.time;
            for (_, &(thread, time)) in writers.overlapping(&bytes) {
                self.has_two_writers |= thread != sync.id;
                latest = latest.max(time);
            }
            writers.insert(bytes, (sync.id, latest));
        }
    }

    /// The bits that this load gets in place of those in memory.
    pub fn load(
        &mut self,
        site: SiteId,
        sync: &ThreadSync,
        object: usize,
        bytes: Range<usize>,
    ) -> Option<u64> {
        let filler = self.filler.filter(|_| self.sites.contains(&site))?;
        let mut writers = self.writers.get(&object)?.overlapping(&bytes);
        writers.find(|&(_, &(thread, time))| thread != sync.id && !sync.follows(thread, time))?;
        self.has_filled = true;
        Some(u64::from_ne_bytes([filler; 8]) >> (64 - 8 * bytes.len()))
    }
}
