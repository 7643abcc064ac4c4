//! The memory of a recorded program, as the stand-in runtime has handed it out.

use super::NotCovered;
use super::channel::Channel;
use super::reach::{self, Block};
use crate::emulator::interpreter::GLOBAL_BYTES;
use crate::ptx::launch::Image;
use crate::shrink::case::launch_file::MOST_MEMORY;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rangemap::RangeSet;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Far from all that Linux maps, and unlike any pair of small integers or of ordinary floats.
const FIRST_ADDRESS: u64 = 0x3a5d_9c00_0000;
/// Left between blocks, so that a stray pointer is not taken for one into a neighbour.
const GAP: u64 = 64 << 10;

/// Numbered as in `kernels/recorder/memory.h`, where 0 is for memory that we do not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Device = 1,
    Managed,
    Pinned,
    Registered,
}

pub struct Allocation {
    pub block: Block,
    pub home: Home,
    /// Empty unless the home is the device: the program holds the rest.
    bytes: Arc<Vec<u8>>,
    unwritten: RangeSet<usize>,
}

pub struct Memory {
    pub channel: Channel,
    allocations: BTreeMap<u64, Allocation>,
    next_address: u64,
    /// A snapshot has met a pointer that lies shortly before an allocation, and not followed it.
    pub has_passed_a_pointer: bool,
}

impl Memory {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            allocations: BTreeMap::new(),
            next_address: FIRST_ADDRESS,
            has_passed_a_pointer: false,
        }
    }

    /// `None` if the device is full.
    pub fn allocate(&mut self, size: u64, symbol: Option<String>) -> Option<Block> {
        let used: usize = self.allocations.values().map(|held| held.bytes.len()).sum();
        if size == 0 || size > (MOST_MEMORY - used) as u64 {
            return None;
        }
        let block = Block { place: self.next_address..self.next_address + size, symbol };
        self.next_address = (block.place.end + GAP).next_multiple_of(GAP);
        let (bytes, unwritten) =
            (vec![0; size as usize].into(), std::iter::once(0..size as usize).collect());
        let allocation = Allocation { block: block.clone(), home: Home::Device, bytes, unwritten };
        self.allocations.insert(block.place.start, allocation);
        Some(block)
    }

    /// Makes a part of the program's own memory visible to kernels.
    pub fn share(&mut self, block: Block, home: Home) {
        let allocation =
            Allocation { block, home, bytes: Arc::default(), unwritten: RangeSet::new() };
        self.allocations.insert(allocation.block.place.start, allocation);
    }

    pub fn free(&mut self, start: u64) -> Option<Home> {
        self.allocations.remove(&start).map(|allocation| allocation.home)
    }

    pub fn free_all_but_variables(&mut self) {
        self.allocations.retain(|_, allocation| allocation.block.symbol.is_some());
    }

    pub fn at(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        (address <= allocation.block.place.end).then_some(allocation)
    }

    /// Whether this is or was meant to be device memory, which the host cannot touch.
    pub fn is_on_device(&self, address: u64) -> bool {
        (FIRST_ADDRESS - GAP..self.next_address).contains(&address)
    }

    /// Why a copy or a fill may not use these bytes, as words for where they are.
    pub fn objection(&self, address: u64, size: u64, must_be_known: bool) -> Option<String> {
        let Some(Allocation { block: Block { place, .. }, home, .. }) = self.at(address) else {
            if self.is_on_device(address) {
                return Some("device memory that is freed, or outside any allocation".into());
            }
            return must_be_known.then(|| "host memory, where device memory is expected".into());
        };
        // Registered memory may have the program's own right behind it.
        let is_a_neighbour = *home == Home::Registered && !must_be_known;
        (size > place.end - address && !is_a_neighbour).then(|| {
            format!(
                "byte {} of an allocation of {} bytes",
                address - place.start,
                place.end - place.start
            )
        })
    }

    /// Why the call that frees memory of `home` may not free `start`.
    pub fn objection_to_freeing(&self, start: u64, home: u64) -> Option<&'static str> {
        let Some(held) = self.at(start) else {
            return Some("of memory that is already freed, or that CUDA did not allocate");
        };
        let freed_as = if held.home == Home::Managed { Home::Device } else { held.home };
        if held.block.symbol.is_some() {
            Some("of a device variable")
        } else if held.block.place.start != start {
            Some("of a pointer into the middle of an allocation")
        } else if freed_as as u64 == home {
            None
        } else {
            Some(match freed_as {
                Home::Pinned => "of pinned memory, which needs `cudaFreeHost`",
                Home::Registered => "of registered memory, which needs `cudaHostUnregister`",
                Home::Device | Home::Managed => "of device memory, which needs `cudaFree`",
            })
        }
    }

    pub fn load(&mut self, address: u64, size: u64) -> Result<Image> {
        if !self.is_on_device(address) {
            return Ok(Image::plain(self.channel.read(address, size)?));
        }
        let (allocation, span) = self.span(address, size)?;
        let unwritten = allocation.unwritten.overlapping(&span).map(|range| {
            range.start.max(span.start) - span.start..range.end.min(span.end) - span.start
        });
        let bytes = match span.len() == allocation.bytes.len() {
            true => allocation.bytes.clone(),
            false => allocation.bytes[span.clone()].to_vec().into(),
        };
        Ok(Image { bytes, pointers: Vec::new(), unwritten: unwritten.collect() })
    }

    pub fn store(&mut self, address: u64, bytes: &[u8], unwritten: &[Range<usize>]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        if !self.is_on_device(address) {
            return self.channel.write(address, bytes);
        }
        let (allocation, span) = self.span(address, bytes.len() as u64)?;
        Arc::make_mut(&mut allocation.bytes)[span.clone()].copy_from_slice(bytes);
        allocation.unwritten.remove(span.clone());
        for range in unwritten.iter().filter(|range| !range.is_empty()) {
            allocation.unwritten.insert(span.start + range.start..span.start + range.end);
        }
        Ok(())
    }

    fn span(&mut self, address: u64, size: u64) -> Result<(&mut Allocation, Range<usize>)> {
        let found = self.allocations.range_mut(..=address).next_back();
        let found = found.filter(|(_, held)| address.saturating_add(size) <= held.block.place.end);
        let (start, allocation) = found.context("a copy leaves its allocation")?;
        let offset = (address - start) as usize;
        Ok((allocation, offset..offset + size as usize))
    }
}

impl reach::Memory for Memory {
    fn block_at(&mut self, address: u64) -> Result<Option<Block>> {
        let block = self.at(address).map(|allocation| allocation.block.clone());
        if block.is_none() && self.is_on_device(address) {
            self.has_passed_a_pointer |=
                self.allocations.range(address..address + GAP).next().is_some();
        }
        Ok(block)
    }

    fn read(&mut self, block: &Block) -> Result<Image> {
        let size = block.place.end - block.place.start;
        ensure!(
            size <= GLOBAL_BYTES,
            NotCovered(format!(
                "a launch on {}: the limit is {} GiB",
                ByteSize(size),
                GLOBAL_BYTES >> 30
            ))
        );
        self.load(block.place.start, size)
    }
}
