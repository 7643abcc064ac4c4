//! Divides a caching allocator's pool into the arrays that a launch uses.

use crate::ptx::launch::effects::ranges_within;
use crate::ptx::launch::{Buffer, Image, Plan, Pointer};
use anyhow::Result;
use std::collections::BTreeSet;
use std::ops::Range;

/// Allocators start each array at a multiple of this.
const ALIGNMENT: usize = 256;

/// A part of one buffer, which becomes a buffer of its own.
#[derive(Clone, PartialEq)]
struct Piece {
    buffer: usize,
    bytes: Range<usize>,
}

/// A launch, and what the application's card made of its buffers.
pub struct Recording {
    pub plan: Plan,
    pub results: Option<Vec<Image>>,
}

impl Recording {
    fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        let arguments = self.plan.launches.iter().flat_map(|launch| &launch.args);
        let before = self.plan.buffers.iter().map(|buffer| &buffer.image);
        arguments.chain(before).chain(self.results.iter().flatten()).flat_map(|i| &i.pointers)
    }

    /// Without the buffers that `is_wanted` turns down, unless something points to them.
    pub fn keeping(&self, is_wanted: impl Fn(&Buffer) -> bool) -> Self {
        let pointed_to: BTreeSet<_> = self.pointers().map(|pointer| pointer.buffer).collect();
        self.keeping_only(|index| {
            is_wanted(&self.plan.buffers[index]) || pointed_to.contains(&index)
        })
    }

    pub fn keeping_only(&self, is_wanted: impl Fn(usize) -> bool) -> Self {
        let kept = (0..self.plan.buffers.len()).filter(|&index| is_wanted(index));
        self.carved(&kept.map(|buffer| Piece { buffer, bytes: 0..usize::MAX }).collect::<Vec<_>>())
    }

    /// With the shortest arrays on which `run` gives the same results as on the whole pools.
    /// `run` gives `None` for a run that does not finish.
    pub fn divided(
        self,
        is_pool: impl Fn(&Buffer) -> bool,
        run: impl Fn(&Plan) -> Result<Option<Vec<Image>>>,
    ) -> Result<Self> {
        if !self.plan.buffers.iter().any(&is_pool) {
            return Ok(self);
        }
        let Some(whole) = run(&self.plan)? else { return Ok(self) };
        // One array can have several pointers into it, and is then only shortened.
        for alignment in [ALIGNMENT, usize::MAX] {
            let arrays = self.arrays(&is_pool, alignment);
            let longest =
                self.plan.buffers.iter().map(|buffer| buffer.image.bytes.len()).max().unwrap_or(0);
            let mut tried = Vec::new();
            for most in std::iter::successors(Some(ALIGNMENT), |&n| (n < longest).then(|| 2 * n)) {
                let pieces = arrays.iter().map(|(Piece { buffer, bytes }, least)| {
                    let end = bytes.end.min(bytes.start.saturating_add(most.max(*least)));
                    Piece { buffer: *buffer, bytes: bytes.start..end }
                });
                let pieces: Vec<_> = pieces.collect();
                if pieces == tried {
                    continue;
                }
                let divided = self.carved(&pieces);
                if run(&divided.plan)? == Some(carve_all(&whole, &pieces)) {
                    return Ok(divided);
                }
                tried = pieces;
            }
        }
        Ok(self)
    }

    /// Each with the least length that keeps all that is pointed to, and all that the card wrote.
    fn arrays(&self, is_pool: impl Fn(&Buffer) -> bool, alignment: usize) -> Vec<(Piece, usize)> {
        let targets: BTreeSet<_> = self.pointers().map(|p| (p.buffer, p.offset as usize)).collect();
        let mut arrays = Vec::new();
        for (index, buffer) in self.plan.buffers.iter().enumerate() {
            let before = &buffer.image.bytes;
            if !is_pool(buffer) {
                arrays.push((Piece { buffer: index, bytes: 0..usize::MAX }, usize::MAX));
                continue;
            }
            let within =
                |bytes: Range<usize>| targets.range((index, bytes.start)..(index, bytes.end));
            let starts = within(1..before.len().max(1)).map(|(_, at)| *at);
            let starts = starts.filter(|at| at.is_multiple_of(alignment));
            let bounds: Vec<_> = [0].into_iter().chain(starts).chain([before.len()]).collect();
            for bytes in bounds.windows(2).map(|pair| pair[0]..pair[1]) {
                let end = bytes.end + usize::from(bytes.end == before.len());
                let pointed_to = within(bytes.start..end).next_back().map(|(_, at)| *at);
                let after = self.results.as_ref().map_or(before, |results| &results[index].bytes);
                let written = bytes.clone().rfind(|&at| after.get(at) != before.get(at));
                if let Some(last) = pointed_to.max(written) {
                    let least = (last + 1 - bytes.start).next_multiple_of(ALIGNMENT);
                    arrays.push((Piece { buffer: index, bytes }, least));
                }
            }
        }
        arrays
    }

    fn carved(&self, pieces: &[Piece]) -> Self {
        let buffers = pieces.iter().map(|piece| {
            let buffer = &self.plan.buffers[piece.buffer];
            Buffer { image: carve(&buffer.image, &piece.bytes, pieces), ..buffer.clone() }
        });
        let mut launches = self.plan.launches.clone();
        for argument in launches.iter_mut().flat_map(|launch| &mut launch.args) {
            *argument = carve(argument, &(0..usize::MAX), pieces);
        }
        let results = self.results.as_ref().map(|results| carve_all(results, pieces));
        Self { plan: Plan { buffers: buffers.collect(), launches, ..self.plan }, results }
    }
}

fn carve_all(images: &[Image], pieces: &[Piece]) -> Vec<Image> {
    pieces.iter().map(|piece| carve(&images[piece.buffer], &piece.bytes, pieces)).collect()
}

/// These bytes of the image, with its pointers led to `pieces`, which are in order.
fn carve(image: &Image, bytes: &Range<usize>, pieces: &[Piece]) -> Image {
    let bytes = bytes.start..bytes.end.min(image.bytes.len());
    let inside = image.pointers.iter().filter(|p| bytes.start <= p.at && p.at + 8 <= bytes.end);
    let pointers = inside.filter_map(|pointer| {
        let target = (pointer.buffer, pointer.offset as usize);
        let after = pieces.partition_point(|piece| (piece.buffer, piece.bytes.start) <= target);
        let buffer = after.checked_sub(1).filter(|&at| pieces[at].buffer == pointer.buffer)?;
        let offset = pointer.offset - pieces[buffer].bytes.start as u64;
        Some(Pointer { at: pointer.at - bytes.start, buffer, offset })
    });
    let kept = image.bytes.get(bytes.clone()).unwrap_or_default();
    let unwritten = ranges_within(&image.unwritten, bytes.clone());
    let unwritten = unwritten.map(|it| it.start - bytes.start..it.end - bytes.start).collect();
    Image { pointers: pointers.collect(), unwritten, ..Image::plain(kept.to_vec()) }
}
