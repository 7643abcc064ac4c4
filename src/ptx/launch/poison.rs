//! A GPU does not tell which bytes were written. So memory is filled with a pattern, and what still
//! holds that later is taken to be unwritten.

use super::Image;
use super::effects::push_range;
use std::ops::Range;
use std::sync::Arc;

pub const POISON: [u8; 4] = [0xe1, 0x3a, 0x9d, 0xc5];

impl Image {
    pub fn poison_unwritten(&mut self) {
        for at in self.unwritten.iter().cloned().flatten() {
            Arc::make_mut(&mut self.bytes)[at] = POISON[at % POISON.len()];
        }
    }

    /// The whole words in `ranges` that hold `POISON`. A single byte could match by chance.
    pub fn poisoned_within(&self, ranges: &[Range<usize>]) -> Vec<Range<usize>> {
        let (words, size) = (self.bytes.as_chunks().0, POISON.len());
        let indices = ranges.iter().flat_map(|range| range.start.div_ceil(size)..range.end / size);
        let mut poisoned = Vec::new();
        for at in indices.filter(|&at| words.get(at) == Some(&POISON)) {
            push_range(&mut poisoned, at * size..(at + 1) * size, 0);
        }
        poisoned
    }

    pub fn with_unwritten(mut self, unwritten: Vec<Range<usize>>) -> Self {
        for range in &unwritten {
            Arc::make_mut(&mut self.bytes)[range.clone()].fill(0);
        }
        Self { unwritten, ..self }
    }
}
