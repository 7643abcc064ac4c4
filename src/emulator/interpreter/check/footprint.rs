//! Records which bytes of its buffers a launch accesses, and how. This is compared with the work of
//! other streams, to find races between launches.

use crate::findings::Site;
use rangemap::RangeMap;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub writes: bool,
    /// It leaves the bytes as they were.
    pub is_silent: bool,
    /// Volatile or atomic.
    pub is_strong: bool,
    /// The thread had waited for the kernel that its launch depends on.
    pub has_waited: bool,
    /// The thread had let a dependent launch begin.
    pub has_released: bool,
}

#[derive(Clone, Default)]
pub struct Footprint {
    /// By the buffer's index in the plan. Each range has an index into `sites`.
    pub bytes: BTreeMap<(usize, Use), RangeMap<usize, u32>>,
    /// The first stands for an unknown place.
    pub sites: Vec<Site>,
    /// Some thread let a dependent launch begin before it had itself waited.
    pub releases_early: bool,
    /// Some thread wrote a flag after a fence, as one does that another kernel waits for.
    pub signals: bool,
}

impl Use {
    pub const READ: Self = Self {
        writes: false,
        is_silent: true,
        is_strong: false,
        has_waited: true,
        has_released: false,
    };
}

impl Footprint {
    pub fn reads_what_it_writes(&self) -> bool {
        let all = |writes| self.bytes.iter().filter(move |((_, how), _)| how.writes == writes);
        all(true).any(|((buffer, _), written)| {
            let mut reads = all(false).filter(|((other, _), _)| other == buffer);
            reads.any(|(_, read)| written.iter().any(|(bytes, _)| read.overlaps(bytes)))
        })
    }

    pub fn add(&mut self, buffer: usize, bytes: Range<usize>, how: Use, site: u32) {
        if !bytes.is_empty() {
            self.bytes.entry((buffer, how)).or_default().insert(bytes, site);
        }
    }
}
