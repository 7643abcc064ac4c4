//! The driver's virtual memory: reserved addresses, physical memory, and mappings between them.
//!
//! Mappings that lie next to each other form one allocation, since a kernel may use them as one.

use super::memory::{DEVICE_ADDRESSES, MIN_LOW_HALF, Memory, MemoryKind, Origin};
use super::requests::{INVALID_VALUE, OUT_OF_MEMORY};
use crate::launches::server::Reply;
use crate::ptx::launch::Image;
use anyhow::Result;
use rangemap::RangeSet;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub const GRANULARITY: u64 = 2 << 20;
/// Reservations lie above all ordinary allocations.
const FIRST_RESERVED: u64 = DEVICE_ADDRESSES.start + (1 << 42);

#[derive(Default)]
pub struct VirtualMemory {
    reserved: RangeSet<u64>,
    physical: HashMap<u64, Physical>,
    handles: u64,
    /// The size and the physical memory of the mapping at each address.
    mappings: BTreeMap<u64, (u64, u64)>,
    has_aliases: bool,
}

#[derive(Default)]
struct Physical {
    size: u64,
    /// A `CUmemAllocationProp`, which changes nothing here.
    properties: Vec<u8>,
    /// Where it is mapped.
    addresses: Vec<u64>,
    /// What it held when its last mapping went.
    contents: Option<Image>,
    is_released: bool,
}

fn is_whole_pages(size: u64) -> bool {
    size > 0 && size.is_multiple_of(GRANULARITY)
}

impl VirtualMemory {
    /// `wanted` is the address that the program would like, or 0.
    pub fn reserve(&mut self, size: u64, alignment: u64, wanted: u64) -> Reply {
        if !is_whole_pages(size) || !(alignment == 0 || alignment.is_power_of_two()) {
            return Reply::error(INVALID_VALUE);
        }
        let end = self.reserved.last().map_or(FIRST_RESERVED, |last| last.end);
        let start = match wanted == end {
            true => Some(wanted),
            false => (end.next_multiple_of(1 << 32) + MIN_LOW_HALF)
                .checked_next_multiple_of(alignment.max(1)),
        };
        let range = start.and_then(|start| Some(start..start.checked_add(size)?));
        let Some(range) = range.filter(|range| range.end <= DEVICE_ADDRESSES.end) else {
            return Reply::error(OUT_OF_MEMORY);
        };
        self.reserved.insert(range.clone());
        Reply::value(range.start)
    }

    pub fn create(&mut self, size: u64, properties: Vec<u8>) -> Reply {
        if !is_whole_pages(size) {
            return Reply::error(INVALID_VALUE);
        }
        self.handles += 1;
        self.physical.insert(self.handles, Physical { size, properties, ..Physical::default() });
        Reply::value(self.handles)
    }

    pub fn properties(&self, handle: u64) -> Option<&[u8]> {
        self.physical.get(&handle).map(|it| &it.properties[..])
    }

    /// Physical memory stays for as long as it is mapped.
    pub fn release(&mut self, handle: u64) -> Reply {
        let Some(physical) = self.physical.get_mut(&handle) else {
            return Reply::error(INVALID_VALUE);
        };
        (physical.is_released, physical.contents) = (true, None);
        Reply::OK
    }

    pub fn map(
        &mut self,
        memory: &mut Memory,
        range: Range<u64>,
        offset: u64,
        handle: u64,
    ) -> Result<Reply> {
        let size = range.end - range.start;
        let is_free = is_whole_pages(size)
            && self.reserved.gaps(&range).next().is_none()
            && !memory.overlaps(&range);
        let fits = |it: &&mut Physical| offset == 0 && size <= it.size && !it.is_released;
        let Some(physical) = self.physical.get_mut(&handle).filter(fits).filter(|_| is_free) else {
            return Ok(Reply::error(INVALID_VALUE));
        };
        let contents = match physical.addresses.first() {
            Some(&other) => Some(memory.load(other, self.mappings[&other].0)?),
            None => physical.contents.take(),
        };
        self.has_aliases |= !physical.addresses.is_empty();
        physical.addresses.push(range.start);
        self.mappings.insert(range.start, (size, handle));
        let following = memory
            .at(range.end)
            .filter(|it| it.range.start == range.end)
            .map(|it| it.range.clone());
        let following = following.map(|it| take(memory, &it)).transpose()?;
        append(
            memory,
            range.clone(),
            contents.map(|it| it.part(0..it.bytes.len().min(size as usize))),
        )?;
        if let Some(image) = following {
            append(memory, range.end..range.end + image.bytes.len() as u64, Some(image))?;
        }
        Ok(Reply::OK)
    }

    pub fn unmap(&mut self, memory: &mut Memory, range: Range<u64>) -> Result<Reply> {
        let inside = Vec::from_iter(self.mappings.range(range.clone()).map(|(&at, &it)| (at, it)));
        let mapped_bytes: u64 = inside.iter().map(|(_, (size, _))| size).sum();
        let is_whole = inside.first().is_some_and(|it| it.0 == range.start)
            && mapped_bytes == range.end - range.start;
        let Some(around) = memory
            .at(range.start)
            .map(|it| it.range.clone())
            .filter(|it| is_whole && range.end <= it.end)
        else {
            return Ok(Reply::error(INVALID_VALUE));
        };
        let image = take(memory, &around)?;
        let part = |part: Range<u64>| {
            image.part((part.start - around.start) as usize..(part.end - around.start) as usize)
        };
        for (address, (size, handle)) in inside {
            self.mappings.remove(&address);
            let Some(physical) = self.physical.get_mut(&handle) else { continue };
            physical.addresses.retain(|&it| it != address);
            if physical.addresses.is_empty() && !physical.is_released {
                physical.contents = Some(part(address..address + size));
            }
        }
        for rest in [around.start..range.start, range.end..around.end]
            .into_iter()
            .filter(|it| !it.is_empty())
        {
            append(memory, rest.clone(), Some(part(rest)))?;
        }
        Ok(Reply::OK)
    }

    /// Copies the bytes that were just written to every other mapping of their physical memory.
    pub fn update_aliases(&self, memory: &mut Memory, written: Range<u64>) -> Result<()> {
        if !self.has_aliases {
            return Ok(());
        }
        let before_end = self.mappings.range(..written.end).rev();
        for (&start, (size, handle)) in
            before_end.take_while(|(start, it)| *start + it.0 > written.start)
        {
            for &alias in self.physical[handle].addresses.iter().filter(|&&it| it != start) {
                let end = written.end.min(start + self.mappings[&alias].0.min(*size));
                let first = written.start.max(start);
                let image = memory.load(first, end.saturating_sub(first))?;
                memory.store(alias + (first - start), &image.bytes, &image.unwritten)?;
            }
        }
        Ok(())
    }
}

/// Removes an allocation, and returns its contents.
fn take(memory: &mut Memory, range: &Range<u64>) -> Result<Image> {
    let image = memory.load(range.start, range.end - range.start)?;
    memory.free(range.start);
    Ok(image)
}

/// Adds mapped memory, as a part of the allocation that ends where it begins if there is one.
fn append(memory: &mut Memory, range: Range<u64>, contents: Option<Image>) -> Result<()> {
    match memory.at(range.start).map(|preceding| preceding.range.start) {
        Some(start) => memory.grow(start, range.end - range.start),
        None => memory.add(range.clone(), MemoryKind::Device, Origin::Mapped),
    }
    contents.map_or(Ok(()), |image| memory.store(range.start, &image.bytes, &image.unwritten))
}
