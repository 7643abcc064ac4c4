//! The allocations of one process. We hold device memory, and the process holds the rest.

use crate::launches::channel::{Channel, words};
use crate::ptx::launch::Image;
use anyhow::{Context, Result};
use rangemap::RangeSet;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

/// The addresses of device memory. They are far from all that Linux maps.
pub const DEVICE_ADDRESSES: Range<u64> = 0x3a5d_0000_0000..0x5400_0000_0000;
/// The low half of an allocation's address is at least this. So no pair of small integers, or of
/// ordinary floats, looks like a pointer.
pub const MIN_LOW_HALF: u64 = 0x9c00_0000;
/// The space between allocations, so that an out-of-bounds pointer is not taken for a pointer into
/// the next one.
const GAP: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::VariantNames)]
pub enum MemoryKind {
    /// Ordinary host memory, which CUDA does not know.
    Pageable,
    Device,
    Managed,
    Pinned,
    Registered,
}

/// How an allocation was made, where that limits how it is freed.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Plain,
    StreamOrdered,
    /// Pages of virtual memory that are mapped next to each other.
    Mapped,
    /// A variable, with its symbol in the unoptimised build.
    Variable(String),
}

pub struct Allocation {
    pub range: Range<u64>,
    pub kind: MemoryKind,
    pub origin: Origin,
    /// Whether a copy, a fill or a kernel has changed it.
    pub is_modified: bool,
    /// The contents of device memory. Empty for the other kinds.
    bytes: Arc<Vec<u8>>,
    unwritten: RangeSet<usize>,
    /// The offsets of the words that may be pointers, so that a launch need not search for them.
    pointers: BTreeSet<usize>,
}

pub struct Memory {
    pub channel: Channel,
    allocations: BTreeMap<u64, Allocation>,
    next_address: u64,
    /// A range that covers all host memory that was ever mapped.
    host_addresses: Range<u64>,
    pub device_bytes: u64,
}

pub fn is_on_device(address: u64) -> bool {
    DEVICE_ADDRESSES.contains(&address)
}

/// The offsets of the words in `bytes` that may point to memory that a kernel can use.
fn possible_pointers(bytes: &[u8], host_addresses: Range<u64>) -> impl Iterator<Item = usize> {
    let is_possible = move |word: &u64| is_on_device(*word) || host_addresses.contains(word);
    (0..).step_by(8).zip(words(bytes)).filter(move |(_, word)| is_possible(word)).map(|it| it.0)
}

impl Memory {
    pub fn new(channel: Channel) -> Self {
        let (allocations, next_address) = (BTreeMap::new(), DEVICE_ADDRESSES.start + MIN_LOW_HALF);
        Self { channel, allocations, next_address, host_addresses: 0..0, device_bytes: 0 }
    }

    /// Chooses an address that has never been used.
    pub fn new_address(&mut self, size: u64) -> u64 {
        let (high, low) = (self.next_address >> 32, self.next_address % (1 << 32));
        if low < MIN_LOW_HALF || low + size > 1 << 32 {
            self.next_address = ((high + 1) << 32) + MIN_LOW_HALF;
        }
        let start = self.next_address;
        self.next_address = (start + size + GAP).next_multiple_of(GAP);
        start
    }

    /// Adds memory to the device, or makes a part of the process's own memory visible to kernels.
    pub fn add(&mut self, range: Range<u64>, kind: MemoryKind, origin: Origin) {
        self.free(range.start);
        let size = if kind == MemoryKind::Device { (range.end - range.start) as usize } else { 0 };
        if kind != MemoryKind::Device {
            let lowest =
                if self.host_addresses.is_empty() { u64::MAX } else { self.host_addresses.start };
            self.host_addresses =
                lowest.min(range.start)..self.host_addresses.end.max(range.end + 1);
        }
        self.device_bytes += size as u64;
        let unwritten = RangeSet::from_iter(Some(0..size).filter(|it| !it.is_empty()));
        let (bytes, pointers) = (vec![0; size].into(), BTreeSet::new());
        let allocation =
            Allocation { range, kind, origin, is_modified: false, bytes, unwritten, pointers };
        self.allocations.insert(allocation.range.start, allocation);
    }

    /// Adds unwritten bytes to the end of the device allocation at `start`.
    pub fn grow(&mut self, start: u64, size: u64) {
        let Some(allocation) = self.allocations.get_mut(&start) else { return };
        let added = allocation.bytes.len()..allocation.bytes.len() + size as usize;
        Arc::make_mut(&mut allocation.bytes).resize(added.end, 0);
        allocation.unwritten.insert(added);
        allocation.range.end += size;
        self.device_bytes += size;
    }

    pub fn free(&mut self, start: u64) -> Option<MemoryKind> {
        let allocation = self.allocations.remove(&start)?;
        self.device_bytes -= allocation.bytes.len() as u64;
        Some(allocation.kind)
    }

    pub fn free_all_but_variables(&mut self) {
        self.allocations.retain(|_, allocation| matches!(allocation.origin, Origin::Variable(_)));
        self.device_bytes = self.allocations.values().map(|it| it.bytes.len() as u64).sum();
    }

    /// Makes the present contents of the allocation at `start` count as its initial ones.
    pub fn mark_unmodified(&mut self, start: u64) {
        self.allocations.entry(start).and_modify(|allocation| allocation.is_modified = false);
    }

    pub fn has_host_memory(&self) -> bool {
        !self.host_addresses.is_empty()
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.allocations
            .range(..range.end)
            .next_back()
            .is_some_and(|(_, it)| it.range.end > range.start)
    }

    /// Whether `address` lies shortly before a device allocation, as a pointer to element -1 does.
    pub fn precedes_an_allocation(&self, address: u64) -> bool {
        is_on_device(address) && self.allocations.range(address..address + GAP).next().is_some()
    }

    /// The allocation that contains `address`, or that ends exactly there.
    pub fn at(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        (address <= allocation.range.end).then_some(allocation)
    }

    pub fn kind_at(&self, address: u64) -> MemoryKind {
        self.at(address).map_or(MemoryKind::Pageable, |allocation| allocation.kind)
    }

    /// If a copy or a fill may not use these bytes, describes their location for an error message.
    pub fn range_error(&self, address: u64, size: u64, expects_device: bool) -> Option<String> {
        let Some(Allocation { range, kind, .. }) = self.at(address) else {
            if is_on_device(address) {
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
        if matches!(allocation.origin, Origin::Variable(_)) {
            Some("of a device variable")
        } else if allocation.origin == Origin::Mapped {
            Some("of virtual memory, which needs `cuMemUnmap`")
        } else if allocation.range.start != start {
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

    /// The bytes as they are, with pointers left as addresses.
    pub fn load(&mut self, address: u64, size: u64) -> Result<Image> {
        if !is_on_device(address) {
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

    /// A whole allocation, and the offsets of the words in it that may be pointers.
    pub fn load_allocation(&mut self, range: &Range<u64>) -> Result<(Image, Vec<usize>)> {
        let image = self.load(range.start, range.end - range.start)?;
        let offsets = match self.at(range.start).filter(|it| it.kind == MemoryKind::Device) {
            Some(allocation) => allocation.pointers.iter().copied().collect(),
            None => self.possible_pointers(&image.bytes),
        };
        Ok((image, offsets))
    }

    pub fn possible_pointers(&self, bytes: &[u8]) -> Vec<usize> {
        possible_pointers(bytes, self.host_addresses.clone()).collect()
    }

    /// Whether storing `bytes` at `address` would change nothing.
    pub fn holds(&mut self, address: u64, bytes: &[u8]) -> Result<bool> {
        if !is_on_device(address) {
            return Ok(self.channel.read(address, bytes.len() as u64)? == bytes);
        }
        let (allocation, span) = self.span(address, bytes.len() as u64)?;
        Ok(!allocation.unwritten.overlaps(&span) && allocation.bytes[span] == *bytes)
    }

    pub fn store(&mut self, address: u64, bytes: &[u8], unwritten: &[Range<usize>]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        if !is_on_device(address) {
            return self.channel.write(address, bytes);
        }
        let host_addresses = self.host_addresses.clone();
        let (allocation, span) = self.span(address, bytes.len() as u64)?;
        if allocation.bytes[span.clone()] != *bytes {
            allocation.is_modified = true;
            Arc::make_mut(&mut allocation.bytes)[span.clone()].copy_from_slice(bytes);
            let words =
                span.start / 8 * 8..span.end.next_multiple_of(8).min(allocation.bytes.len());
            let earlier = Vec::from_iter(allocation.pointers.range(words.clone()).copied());
            earlier.iter().for_each(|at| _ = allocation.pointers.remove(at));
            let found = possible_pointers(&allocation.bytes[words.clone()], host_addresses);
            allocation.pointers.extend(found.map(|at| words.start + at));
        }
        allocation.unwritten.remove(span.clone());
        for range in unwritten.iter().filter(|range| !range.is_empty()) {
            allocation.is_modified = true;
            allocation.unwritten.insert(span.start + range.start..span.start + range.end);
        }
        Ok(())
    }

    fn span(&mut self, address: u64, size: u64) -> Result<(&mut Allocation, Range<usize>)> {
        let found = self.allocations.range_mut(..=address).next_back();
        let found = found.filter(|(_, it)| address.saturating_add(size) <= it.range.end);
        let (start, allocation) = found.context("a copy leaves its allocation")?;
        let offset = (address - start) as usize;
        Ok((allocation, offset..offset + size as usize))
    }
}
