//! The device memory of an application that waits in our hook.

use super::snapshot::{DeviceMemory, Region};
use crate::launches::channel::{Channel, Command};
use crate::launches::error::RecordingError::NotCovered;
use crate::ptx::launch::Image;
use anyhow::{Result, ensure};
use rangemap::{RangeMap, RangeSet};
use std::collections::HashSet;
use std::ops::Range;

/// Device allocations start at multiples of this.
const ALIGNMENT: u64 = 256;
/// Kept before a pointer into a pool, for a kernel that looks a little way back.
const MARGIN: u64 = 4096;

pub struct ApplicationMemory<'a> {
    channel: &'a mut Channel,
    /// The process's address space, in which all device memory is mapped. With it we need not
    /// ask the driver about every word of data.
    mapped: RangeSet<u64>,
    allocations: RangeMap<u64, Region>,
    misses: HashSet<u64>,
    reach: u64,
    size_limit: u64,
    taken: RangeSet<u64>,
    taken_bytes: u64,
}

impl<'a> ApplicationMemory<'a> {
    /// `maps` is the text of the process's `/proc/self/maps`.
    pub fn new(channel: &'a mut Channel, maps: &str, reach: u64, size_limit: u64) -> Self {
        let mapped = maps.lines().filter_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            // Lower addresses are the host's, and look like ordinary numbers.
            (range.start < range.end && range.end > 1 << 32).then_some(range)
        });
        let (allocations, misses, taken, taken_bytes) = Default::default();
        let mapped = mapped.collect();
        Self { channel, mapped, allocations, misses, reach, size_limit, taken, taken_bytes }
    }

    /// A variable of the launched kernel's module.
    pub fn variable(&mut self, symbol: &str) -> Result<Option<Region>> {
        self.channel.send_command(Command::FindVariable, 0, symbol.len() as u64)?;
        self.channel.send(symbol.as_bytes())?;
        let Some(range) = self.receive_range()? else { return Ok(None) };
        let region = Region { range: range.clone(), symbol: Some(symbol.to_owned()) };
        self.allocations.insert(range, region.clone());
        Ok(Some(region))
    }

    /// Whether some of the region's allocation is left out.
    pub fn is_cut(&self, region: &Region) -> bool {
        self.allocations.get(&region.range.start).is_some_and(|whole| whole.range != region.range)
    }

    fn receive_range(&mut self) -> Result<Option<Range<u64>>> {
        let [start, size] = self.channel.receive_words()?;
        Ok(Some(start..start.saturating_add(size)).filter(|range| !range.is_empty()))
    }

    fn allocation_at(&mut self, address: u64) -> Result<Option<Region>> {
        if let Some(known) = self.allocations.get(&address) {
            return Ok(Some(known.clone()));
        }
        if !self.mapped.contains(&address) || self.misses.contains(&(address / ALIGNMENT)) {
            return Ok(None);
        }
        self.channel.send_command(Command::FindAllocation, address, 0)?;
        match self.receive_range()?.filter(|range| range.contains(&address)) {
            // Variables lie in an allocation of the driver's own, of which the rest is not ours.
            Some(range) if !self.allocations.overlaps(&range) => {
                let region = Region { range: range.clone(), symbol: None };
                self.allocations.insert(range, region.clone());
                Ok(Some(region))
            }
            _ => {
                self.misses
                    .extend(address.is_multiple_of(ALIGNMENT).then_some(address / ALIGNMENT));
                Ok(None)
            }
        }
    }
}

impl DeviceMemory for ApplicationMemory<'_> {
    fn region_at(&mut self, address: u64) -> Result<Option<Region>> {
        let inside = self.allocation_at(address)?;
        let found =
            if inside.is_some() { inside } else { self.allocation_at(address.wrapping_sub(1))? };
        let Some(mut region) = found else { return Ok(None) };
        let Range { start, end } = region.range;
        if region.symbol.is_none() && end - start > self.reach {
            // In steps, so that a table of nearby pointers does not grow the region one by one.
            let step = (self.reach / 8).next_multiple_of(ALIGNMENT).max(ALIGNMENT);
            let first = (address - start).saturating_sub(MARGIN) / MARGIN * MARGIN;
            let last = (address - start).saturating_add(self.reach).next_multiple_of(step);
            region.range = start + first..end.min(start.saturating_add(last));
        }
        Ok(Some(region))
    }

    fn read(&mut self, region: &Region) -> Result<Image> {
        self.taken_bytes +=
            self.taken.gaps(&region.range).map(|gap| gap.end - gap.start).sum::<u64>();
        self.taken.insert(region.range.clone());
        ensure!(
            self.taken_bytes <= self.size_limit,
            NotCovered("more memory than --size-limit; raise that, or lower --reach".into())
        );
        fetch(self.channel, &region.range).map(Image::plain)
    }
}

pub fn fetch(channel: &mut Channel, range: &Range<u64>) -> Result<Vec<u8>> {
    let size = range.end - range.start;
    channel.send_command(Command::ReadDevice, range.start, size)?;
    let [status, _] = channel.receive_words()?;
    ensure!(
        status == 0,
        NotCovered(format!("memory that the driver cannot read (error {status})"))
    );
    channel.receive(size)
}
