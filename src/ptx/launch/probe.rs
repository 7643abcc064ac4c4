//! Follows one thread through a run, and can change one word that it makes. It also sees the stores of
//! all threads, and can leave some out.

use super::Image;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A thread that makes more is not followed further.
const MOST_WORDS: usize = 4096;
const MOST_STORED_BYTES: usize = 1 << 18;

/// A build and a plan that can be run with a probe.
pub trait Probed {
    fn address(&self, buffer: usize) -> Option<u64>;
    /// The buffers unless the run fails, and its steps.
    fn run(&self, probe: &mut Probe, budget: u64) -> (Option<Vec<Image>>, u64);
}

#[derive(Clone, Default)]
pub struct Probe {
    /// Counted through all blocks and launches.
    pub thread: u64,
    pub made: Vec<Made>,
    /// The place in `made` of a word, and what takes its place.
    pub patch: Option<(usize, u32)>,
    /// An address in global memory, and the last thread that stored there.
    pub watched: u64,
    pub writer: Option<u64>,
    pub stored: Vec<Stored>,
    /// The stores that are left out, by their first byte.
    pub dropped: FxHashSet<(Turn, Byte)>,
    pub rounds: FxHashMap<(usize, Byte), u32>,
}

#[derive(Clone, Copy)]
pub struct Made {
    pub instruction: usize,
    pub word: u32,
    pub is_predicate: bool,
}

/// A thread, and a byte of memory by numbers that are the same in every build.
pub type Byte = (u64, u64, usize);

/// An instruction, and how often it has stored to that byte before.
pub type Turn = (usize, u32);

#[derive(Clone, Copy)]
pub struct Stored {
    pub turn: Turn,
    pub byte: Byte,
    pub value: u8,
}

impl Probe {
    pub fn see_store(&mut self, thread: u64, bytes: Range<u64>) {
        if bytes.contains(&self.watched) {
            self.writer = Some(thread);
        }
    }

    /// False if the store is to be left out.
    pub fn allows(
        &mut self,
        instruction: usize,
        first @ (thread, object, start): Byte,
        bytes: impl Iterator<Item = u8>,
    ) -> bool {
        let round = self.rounds.entry((instruction, first)).or_default();
        let turn = (instruction, std::mem::replace(round, *round + 1));
        let is_allowed = !self.dropped.contains(&(turn, first));
        let each = bytes.zip(start..).map(|(value, at)| Stored {
            turn,
            byte: (thread, object, at),
            value,
        });
        self.stored.extend(each.take(if is_allowed {
            MOST_STORED_BYTES - self.stored.len()
        } else {
            0
        }));
        is_allowed
    }

    pub fn has_seen_all_stores(&self) -> bool {
        self.stored.len() < MOST_STORED_BYTES
    }

    /// Gives the value to go on with. A predicate has no `words`.
    pub fn see_result(&mut self, instruction: usize, words: u32, mut value: u128) -> u128 {
        for shift in (0..words.max(1)).map(|word| 32 * word).take(MOST_WORDS - self.made.len()) {
            if let Some((_, word)) = self.patch.filter(|(at, _)| *at == self.made.len()) {
                value = (value & !(u128::from(u32::MAX) << shift)) | (u128::from(word) << shift);
            }
            self.made.push(Made {
                instruction,
                word: (value >> shift) as u32,
                is_predicate: words == 0,
            });
        }
        value
    }
}
