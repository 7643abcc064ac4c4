//! Copies the memory that a launch can reach, by following every word that looks like a pointer.

use super::requests::ADDRESSES;
use crate::launches::channel::words;
use crate::ptx::launch::{Buffer, Image, Launch, Plan, Pointer};
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A range of device addresses: an allocation, a part of one, or a variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub range: Range<u64>,
    /// The PTX name, if the region is a variable.
    pub symbol: Option<String>,
}

pub trait DeviceMemory {
    /// The region that a kernel may use through `address`, which may lie just past the region's
    /// end.
    fn region_at(&mut self, address: u64) -> Result<Option<Region>>;

    /// The region's bytes, with any pointers in them left as raw addresses.
    fn read(&mut self, region: &Region) -> Result<Image>;
}

/// One launch with its memory. `regions[i]` is where buffer `i` of the plan came from.
pub struct Snapshot {
    pub plan: Plan,
    pub regions: Vec<Region>,
}

/// The arguments of `launch` are raw bytes, as the kernel gets them. `variables` are the device
/// variables that the kernel may use by name.
pub fn take(
    memory: &mut impl DeviceMemory,
    mut launch: Launch,
    variables: Vec<Region>,
) -> Result<Snapshot> {
    let mut pending = VecDeque::new();
    for arg in &launch.args {
        pending.extend(regions_pointed_to(memory, arg)?);
    }
    pending.extend(variables);
    // Keyed by start address. Each region has its rank in the order of discovery, which, unlike its
    // address, is the same in every run.
    let mut found: BTreeMap<u64, (usize, Region, Image)> = BTreeMap::new();
    let mut count = 0;
    while let Some(mut region) = pending.pop_front() {
        let before_end = found.range(..region.range.end).rev();
        let overlapped: Vec<_> = before_end
            .take_while(|(_, (_, other, _))| other.range.end > region.range.start)
            .map(|(_, (rank, other, _))| (*rank, other.range.clone()))
            .collect();
        let covers =
            |range: &Range<u64>| range.start <= region.range.start && region.range.end <= range.end;
        if overlapped.iter().any(|(_, range)| covers(range)) {
            continue;
        }
        let rank = overlapped.iter().map(|(rank, _)| *rank).min().unwrap_or(count);
        for (_, range) in overlapped {
            found.remove(&range.start);
            region.range = region.range.start.min(range.start)..region.range.end.max(range.end);
        }
        let image = memory.read(&region)?;
        pending.extend(regions_pointed_to(memory, &image)?);
        found.insert(region.range.start, (rank, region, image));
        count += 1;
    }

    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|(rank, ..)| *rank);
    let regions: Vec<_> = found.iter().map(|(_, region, _)| region.clone()).collect();
    let address_map = AddressMap::new(regions.iter().map(|it| &it.range));
    launch.args = launch.args.into_iter().map(|arg| address_map.extract_pointers(arg)).collect();
    let buffers = found.into_iter().enumerate().map(|(index, (_, region, image))| Buffer {
        name: region.symbol.clone().unwrap_or_else(|| format!("buffer{index}")),
        symbol: region.symbol,
        image: address_map.extract_pointers(image),
    });
    Ok(Snapshot {
        plan: Plan { buffers: buffers.collect(), launches: vec![launch], ..Plan::default() },
        regions,
    })
}

fn regions_pointed_to(memory: &mut impl DeviceMemory, image: &Image) -> Result<Vec<Region>> {
    let regions = words(&image.bytes).filter_map(|word| memory.region_at(word).transpose());
    let mut regions = regions.collect::<Result<Vec<_>>>()?;
    regions.dedup();
    Ok(regions)
}

/// Finds the buffer that contains an address. Maps each start to the end and the buffer's index.
pub struct AddressMap(BTreeMap<u64, (u64, usize)>);

impl AddressMap {
    pub fn new<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> Self {
        let ranges = ranges.into_iter().enumerate();
        Self(ranges.map(|(index, range)| (range.start, (range.end, index))).collect())
    }

    /// Zeroes each address in the image's bytes, and lists it as a buffer and an offset instead.
    pub fn extract_pointers(&self, mut image: Image) -> Image {
        for (index, address) in words(&image.bytes).enumerate() {
            if ADDRESSES.contains(&address)
                && let Some((start, &(end, buffer))) = self.0.range(..=address).next_back()
                && address <= end
            {
                image.pointers.push(Pointer { at: 8 * index, buffer, offset: address - start });
            }
        }
        image.with_pointers_zeroed()
    }
}
