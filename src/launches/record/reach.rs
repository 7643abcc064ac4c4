//! Gathers the memory that a launch can reach, by following every word that looks like a pointer.

use super::channel::words;
use crate::ptx::launch::{Buffer, Image, Launch, Plan, Pointer};
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

/// An allocation, a part of one, or a variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub place: Range<u64>,
    /// The PTX name of a variable.
    pub symbol: Option<String>,
}

pub trait Memory {
    /// What a kernel may use through this address. It may lie just past the block's end.
    fn block_at(&mut self, address: u64) -> Result<Option<Block>>;

    /// The bytes, with pointers as they are.
    fn read(&mut self, block: &Block) -> Result<Image>;
}

/// One launch with its memory, and where each buffer of the plan came from.
pub struct Snapshot {
    pub plan: Plan,
    pub blocks: Vec<Block>,
}

/// `launch` has its arguments as the kernel gets them. `variables` are those that it may name.
pub fn snapshot(
    memory: &mut impl Memory,
    mut launch: Launch,
    variables: Vec<Block>,
) -> Result<Snapshot> {
    let mut pending = VecDeque::new();
    for arg in &launch.args {
        pending.extend(pointees(memory, arg)?);
    }
    pending.extend(variables);
    // By start: the order of discovery, which unlike addresses is the same in every run.
    let mut found: BTreeMap<u64, (usize, Block, Image)> = BTreeMap::new();
    let mut count = 0;
    while let Some(mut block) = pending.pop_front() {
        let before_end = found.range(..block.place.end).rev();
        let overlapped: Vec<_> = before_end
            .take_while(|(_, (_, other, _))| other.place.end > block.place.start)
            .map(|(_, (rank, other, _))| (*rank, other.place.clone()))
            .collect();
        let covers =
            |place: &Range<u64>| place.start <= block.place.start && block.place.end <= place.end;
        if overlapped.iter().any(|(_, place)| covers(place)) {
            continue;
        }
        let rank = overlapped.iter().map(|(rank, _)| *rank).min().unwrap_or(count);
        for (_, place) in overlapped {
            found.remove(&place.start);
            block.place = block.place.start.min(place.start)..block.place.end.max(place.end);
        }
        let image = memory.read(&block)?;
        pending.extend(pointees(memory, &image)?);
        found.insert(block.place.start, (rank, block, image));
        count += 1;
    }

    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|(rank, ..)| *rank);
    let blocks: Vec<_> = found.iter().map(|(_, block, _)| block.clone()).collect();
    let atlas = Atlas::new(&blocks);
    launch.args = launch.args.into_iter().map(|arg| atlas.lift(arg)).collect();
    let buffers = found.into_iter().enumerate().map(|(index, (_, block, image))| Buffer {
        name: block.symbol.clone().unwrap_or_else(|| format!("buffer{index}")),
        symbol: block.symbol,
        image: atlas.lift(image),
    });
    Ok(Snapshot {
        plan: Plan { buffers: buffers.collect(), launches: vec![launch], ..Plan::default() },
        blocks,
    })
}

fn pointees(memory: &mut impl Memory, image: &Image) -> Result<Vec<Block>> {
    let blocks = words(&image.bytes).filter_map(|word| memory.block_at(word).transpose());
    let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
    blocks.dedup();
    Ok(blocks)
}

/// Finds the buffer that an address lies in.
pub struct Atlas(BTreeMap<u64, (u64, usize)>);

impl Atlas {
    pub fn new(blocks: &[Block]) -> Self {
        let places = blocks.iter().map(|block| &block.place).enumerate();
        Self(places.map(|(index, place)| (place.start, (place.end, index))).collect())
    }

    /// Takes the addresses out of raw bytes, and keeps them by buffer.
    pub fn lift(&self, mut image: Image) -> Image {
        for (index, address) in words(&image.bytes).enumerate() {
            if let Some((start, &(end, buffer))) = self.0.range(..=address).next_back()
                && address <= end
            {
                image.pointers.push(Pointer { at: 8 * index, buffer, offset: address - start });
            }
        }
        for pointer in &image.pointers {
            Arc::make_mut(&mut image.bytes)[pointer.at..pointer.at + 8].fill(0);
        }
        image
    }
}
