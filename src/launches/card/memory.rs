//! The device memory of an application that waits in our hook.

use super::recorded::Options;
use super::requests::ADDRESSES;
use super::snapshot::{DeviceMemory, Region};
use crate::launches::callers::Caller;
use crate::launches::channel::{Channel, Command, words};
use crate::launches::error::RecordingError::NotCovered;
use crate::ptx::launch::{Image, POISON};
use anyhow::{Result, ensure};
use rangemap::{RangeMap, RangeSet};
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// Device allocations start at multiples of this.
const ALIGNMENT: u64 = 256;
/// Kept before a pointer into a pool, for a kernel that looks a little way back.
const MARGIN: u64 = 4096;

/// The call that made a launch, and the live arrays of Python's pools at that time.
#[derive(Clone)]
pub struct Origin {
    pub caller: Caller,
    pub arrays: Arc<Arrays>,
}

/// The end of each array, by its start.
#[derive(Default, PartialEq)]
pub struct Arrays(BTreeMap<u64, u64>);

pub struct ApplicationMemory<'a> {
    channel: &'a mut Channel,
    options: &'a Options,
    arrays: &'a Arrays,
    /// The process's address space, in which all device memory is mapped. With it we need not
    /// ask the driver about every word of data.
    mapped: RangeSet<u64>,
    allocations: RangeMap<u64, Region>,
    misses: HashSet<u64>,
    taken: RangeSet<u64>,
    taken_bytes: u64,
}

impl Arrays {
    /// `bytes` hold an address and a size for each.
    pub fn read(bytes: &[u8]) -> Self {
        let words = Vec::from_iter(words(bytes));
        let sized = words.as_chunks().0.iter().filter(|[_, size]| *size > 0);
        Self(sized.map(|&[start, size]| (start, start.saturating_add(size))).collect())
    }

    /// The array that `address` points into, or just past.
    pub fn at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.0.range(..=address).next_back()?;
        (address <= end).then_some(start..end)
    }

    /// The part of `allocation` around `address` that holds no array.
    fn gap_at(&self, address: u64, allocation: &Range<u64>) -> Range<u64> {
        let before = self.0.range(allocation.start..address).next_back();
        let after = self.0.range(address..allocation.end).next();
        before.map_or(allocation.start, |it| *it.1)..after.map_or(allocation.end, |it| *it.0)
    }
}

impl<'a> ApplicationMemory<'a> {
    /// `maps` is the text of the process's `/proc/self/maps`.
    pub fn new(
        channel: &'a mut Channel,
        maps: &str,
        arrays: &'a Arrays,
        options: &'a Options,
    ) -> Self {
        let mapped = maps.lines().filter_map(|line| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            (range.start < range.end).then_some(range)
        });
        let (allocations, misses, taken, taken_bytes) = Default::default();
        let mapped = mapped.collect();
        Self { channel, options, arrays, mapped, allocations, misses, taken, taken_bytes }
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

    /// Whether the region is anything else than one whole array, allocation or variable.
    pub fn is_cut(&self, Region { range, .. }: &Region) -> bool {
        let allocation = || self.allocations.get(&range.start).map(|it| it.range.clone());
        self.arrays.at(range.start).or_else(allocation).is_some_and(|whole| whole != *range)
    }

    /// The array or the variable that `address` points into or just past, or else what is left of its
    /// allocation.
    fn whole_at(&mut self, address: u64) -> Result<Option<Region>> {
        if let Some(range) = self.arrays.at(address) {
            return Ok(Some(Region { range, symbol: None }));
        }
        let inside = self.allocation_at(address)?;
        let found = if inside.is_some() { inside } else { self.allocation_at(address - 1)? };
        Ok(found.map(|it| Region { range: self.arrays.gap_at(address, &it.range), ..it }))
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
        if !ADDRESSES.contains(&address) {
            return Ok(None);
        }
        let Some(mut region) = self.whole_at(address)? else { return Ok(None) };
        let (Range { start, end }, reach) = (region.range.clone(), self.options.reach);
        if region.symbol.is_none() && end - start > self.options.max_whole_bytes {
            // In steps, so that a table of nearby pointers does not grow the region one by one.
            let step = (reach / 8).next_multiple_of(ALIGNMENT).max(ALIGNMENT);
            let first = (address - start).saturating_sub(MARGIN) / MARGIN * MARGIN;
            let last = (address - start).saturating_add(reach).next_multiple_of(step);
            region.range = start + first..end.min(start.saturating_add(last));
        }
        Ok(Some(region))
    }

    fn read(&mut self, region: &Region) -> Result<Image> {
        self.taken_bytes +=
            self.taken.gaps(&region.range).map(|gap| gap.end - gap.start).sum::<u64>();
        self.taken.insert(region.range.clone());
        ensure!(
            self.taken_bytes <= self.options.max_bytes_per_launch,
            NotCovered(format!("more memory than {}", self.options.limit_name))
        );
        let image = Image::plain(fetch(self.channel, &region.range)?);
        let size = image.bytes.len();
        let mut unwritten = image.poisoned_within(&Vec::from_iter(Some(0..size)));
        // One word of much random data may match by chance.
        unwritten.retain(|range| range.len() > POISON.len() || size < 2 * POISON.len());
        Ok(image.with_unwritten(unwritten))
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
