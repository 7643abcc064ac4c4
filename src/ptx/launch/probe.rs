//! Records the values that one thread computes in a run, and can replace one of them. It also
//! records the stores of all threads, and can suppress some.

use super::Image;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Recording stops after this many words.
const MAX_WORDS: usize = 4096;
const MAX_STORED_BYTES: usize = 1 << 18;

/// A build and a plan that can be run with a probe.
pub trait Probed {
    fn address(&self, buffer: usize) -> Option<u64>;
    /// Returns the final buffers, or `None` if the run fails, and the steps that it took.
    fn run(&self, probe: &mut Probe, budget: u64) -> (Option<Vec<Image>>, u64);
}

#[derive(Clone, Default)]
pub struct Probe {
    /// The thread to follow, numbered across all blocks and launches.
    pub thread: u64,
    pub computed: Vec<ComputedWord>,
    /// The index in `computed` of a word to replace, and its replacement.
    pub patch: Option<(usize, u32)>,
    /// An address in global memory, and the last thread that stored there.
    pub watched: u64,
    pub writer: Option<u64>,
    pub stored: Vec<StoredByte>,
    /// The stores to suppress, each with its first byte.
    pub dropped: FxHashSet<(DynamicStore, ByteId)>,
    /// How often each instruction has stored to each byte.
    pub store_counts: FxHashMap<(usize, ByteId), u32>,
}

#[derive(Clone, Copy)]
pub struct ComputedWord {
    pub instruction: usize,
    pub word: u32,
    pub is_predicate: bool,
}

/// A thread, an object and an offset in it. These numbers are the same in every build.
pub type ByteId = (u64, u64, usize);

/// One execution of a store instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DynamicStore {
    pub instruction: usize,
    /// How often the instruction has stored to the same byte before.
    pub occurrence: u32,
}

#[derive(Clone, Copy)]
pub struct StoredByte {
    pub store: DynamicStore,
    pub byte: ByteId,
    pub value: u8,
}

impl Probe {
    pub fn see_store(&mut self, thread: u64, bytes: Range<u64>) {
        if bytes.contains(&self.watched) {
            self.writer = Some(thread);
        }
    }

    /// Records a store, or returns false if it must be suppressed.
    pub fn allows(
        &mut self,
        instruction: usize,
        first @ (thread, object, start): ByteId,
        bytes: impl Iterator<Item = u8>,
    ) -> bool {
        let count = self.store_counts.entry((instruction, first)).or_default();
        let store = DynamicStore { instruction, occurrence: std::mem::replace(count, *count + 1) };
        if self.dropped.contains(&(store, first)) {
            return false;
        }
        let each = bytes.zip(start..).map(|(value, at)| StoredByte {
            store,
            byte: (thread, object, at),
            value,
        });
        self.stored.extend(each.take(MAX_STORED_BYTES - self.stored.len()));
        true
    }

    pub fn has_seen_all_stores(&self) -> bool {
        self.stored.len() < MAX_STORED_BYTES
    }

    /// Records a result of the followed thread, and returns the value to use in its place. `words`
    /// is 0 for a predicate.
    pub fn see_result(&mut self, instruction: usize, words: u32, mut value: u128) -> u128 {
        for shift in (0..words.max(1)).map(|word| 32 * word).take(MAX_WORDS - self.computed.len()) {
            if let Some((_, word)) = self.patch.filter(|(at, _)| *at == self.computed.len()) {
                value = (value & !(u128::from(u32::MAX) << shift)) | (u128::from(word) << shift);
            }
            self.computed.push(ComputedWord {
                instruction,
                word: (value >> shift) as u32,
                is_predicate: words == 0,
            });
        }
        value
    }
}
