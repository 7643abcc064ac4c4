//! The allocations of a recorded program. We hold device memory, and the program holds the rest.

use crate::emulator::interpreter::GLOBAL_BYTES;
use crate::launches::channel::Channel;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::snapshot::{DeviceMemory, Region};
use crate::ptx::launch::Image;
use crate::shrink::case::launch_file::MAX_MEMORY;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rangemap::RangeSet;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The start of device memory. It is far from all that Linux maps, and no pair of small integers or
/// of ordinary floats looks like it.
const FIRST_ADDRESS: u64 = 0x3a5d_9c00_0000;
/// The space between allocations, so that an out-of-bounds pointer is not taken for a pointer into
/// the next one.
const GAP: u64 = 64 << 10;

/// Numbered as in `kernels/recorder/memory.h`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum MemoryKind {
    /// Ordinary host memory, which CUDA does not know.
    Pageable,
    Device,
    Managed,
    Pinned,
    Registered,
}

pub struct Allocation {
    pub region: Region,
    pub kind: MemoryKind,
    /// The contents of device memory. Empty for the other kinds.
    bytes: Arc<Vec<u8>>,
    unwritten: RangeSet<usize>,
}

pub struct Memory {
    pub channel: Channel,
    allocations: BTreeMap<u64, Allocation>,
    next_address: u64,
    /// A snapshot found a pointer that lies shortly before an allocation, and did not follow it.
    pub has_skipped_a_pointer: bool,
}

impl Memory {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            allocations: BTreeMap::new(),
            next_address: FIRST_ADDRESS,
            has_skipped_a_pointer: false,
        }
    }

    /// Returns `None` if the device is full.
    pub fn allocate(&mut self, size: u64, symbol: Option<String>) -> Option<Region> {
        let used: usize = self.allocations.values().map(|allocation| allocation.bytes.len()).sum();
        if size == 0 || size > (MAX_MEMORY - used) as u64 {
            return None;
        }
        let region = Region { range: self.next_address..self.next_address + size, symbol };
        self.next_address = (region.range.end + GAP).next_multiple_of(GAP);
        let (bytes, unwritten) =
            (vec![0; size as usize].into(), std::iter::once(0..size as usize).collect());
        let allocation =
            Allocation { region: region.clone(), kind: MemoryKind::Device, bytes, unwritten };
        self.allocations.insert(region.range.start, allocation);
        Some(region)
    }

    /// Makes a part of the program's own memory visible to kernels.
    pub fn map_host_memory(&mut self, region: Region, kind: MemoryKind) {
        let allocation =
            Allocation { region, kind, bytes: Arc::default(), unwritten: RangeSet::new() };
        self.allocations.insert(allocation.region.range.start, allocation);
    }

    pub fn free(&mut self, start: u64) -> Option<MemoryKind> {
        self.allocations.remove(&start).map(|allocation| allocation.kind)
    }

    pub fn free_all_but_variables(&mut self) {
        self.allocations.retain(|_, allocation| allocation.region.symbol.is_some());
    }

    /// The allocation that contains `address`, or that ends exactly there.
    pub fn at(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        (address <= allocation.region.range.end).then_some(allocation)
    }

    pub fn kind_at(&self, address: u64) -> MemoryKind {
        self.at(address).map_or(MemoryKind::Pageable, |allocation| allocation.kind)
    }

    /// Whether the address is in the range used for device memory, allocated now or not.
    pub fn is_on_device(&self, address: u64) -> bool {
        (FIRST_ADDRESS - GAP..self.next_address).contains(&address)
    }

    /// If a copy or a fill may not use these bytes, describes their location for an error message.
    pub fn range_error(&self, address: u64, size: u64, expects_device: bool) -> Option<String> {
        let Some(Allocation { region: Region { range, .. }, kind, .. }) = self.at(address) else {
            if self.is_on_device(address) {
                return Some("device memory that is freed, or outside any allocation".into());
            }
            return expects_device.then(|| "host memory, where device memory is expected".into());
        };
        // The program's own memory may follow directly after registered memory.
        let may_continue = *kind == MemoryKind::Registered && !expects_device;
        (size > range.end - address && !may_continue).then(|| {
            format!(
                "byte {} of an allocation of {} bytes",
                address - range.start,
                range.end - range.start
            )
        })
    }

    /// If a call that frees memory of this `kind` may not free `start`, says why.
    pub fn free_error(&self, start: u64, kind: MemoryKind) -> Option<&'static str> {
        let Some(allocation) = self.at(start) else {
            return Some("of memory that is already freed, or that CUDA did not allocate");
        };
        let freed_as = if allocation.kind == MemoryKind::Managed {
            MemoryKind::Device
        } else {
            allocation.kind
        };
        if allocation.region.symbol.is_some() {
            Some("of a device variable")
        } else if allocation.region.range.start != start {
            Some("of a pointer into the middle of an allocation")
        } else if freed_as == kind {
            None
        } else {
            Some(match freed_as {
                MemoryKind::Pinned => "of pinned memory, which needs `cudaFreeHost`",
                MemoryKind::Registered => "of registered memory, which needs `cudaHostUnregister`",
                _ => "of device memory, which needs `cudaFree`",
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
        let found = found
            .filter(|(_, allocation)| address.saturating_add(size) <= allocation.region.range.end);
        let (start, allocation) = found.context("a copy leaves its allocation")?;
        let offset = (address - start) as usize;
        Ok((allocation, offset..offset + size as usize))
    }
}

impl DeviceMemory for Memory {
    fn region_at(&mut self, address: u64) -> Result<Option<Region>> {
        let region = self.at(address).map(|allocation| allocation.region.clone());
        if region.is_none() && self.is_on_device(address) {
            self.has_skipped_a_pointer |=
                self.allocations.range(address..address + GAP).next().is_some();
        }
        Ok(region)
    }

    fn read(&mut self, region: &Region) -> Result<Image> {
        let size = region.range.end - region.range.start;
        ensure!(
            size <= GLOBAL_BYTES,
            NotCovered(format!(
                "a launch on {}: the limit is {} GiB",
                ByteSize(size),
                GLOBAL_BYTES >> 30
            ))
        );
        self.load(region.range.start, size)
    }
}
