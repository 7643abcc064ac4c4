//! What an interpreter run returns.

use crate::findings::{Finding, Site};
use crate::ptx::launch::{Image, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    /// Thread-instructions of one schedule.
    pub steps: u64,
    /// One for each kind and set of sites, in the order met. Empty unless checked.
    pub findings: Vec<Finding>,
    /// It ended at an address that leads to nothing at all, as it would if a recording lacked some
    /// memory. That is then the last finding.
    pub hit_unmapped_address: bool,
    /// It ended in a deadlock on a buffer, which the host or another launch might yet have written.
    pub polls_a_buffer: bool,
    pub deadlock: Option<Deadlock>,
    /// Where an integer add, subtract, multiply or negate wrapped as a signed operation would
    /// not. PTX spells signed and unsigned alike, so these are only suspects.
    pub wraps: Vec<Site>,
    pub rescheduled: Rescheduled,
    /// Each with the first place where it mattered. Empty unless checked.
    pub unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    /// The lines, in order, of each two writes that raced. A finding tells only what met there first.
    pub racing_writes: BTreeSet<[u32; 2]>,
    pub extent: Extent,
}

/// How far a run came that did not finish.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    /// It stopped in this one of the plan's, whose first so many blocks had ended. Past the last, only
    /// the other schedules were left.
    pub launch: usize,
    pub blocks: u32,
    /// About how many steps it would have taken, where that is why it stopped.
    pub estimated_steps: Option<u64>,
}

/// A choice that is the compiler's to make, and on which a run's values depended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UnspecifiedBehaviour {
    /// Where a variable lies.
    Placement,
    /// Which of -0 and +0 is the greater.
    SignOfZero,
    /// Whether a copy of a struct to a buffer takes along the bytes that nothing wrote.
    UnwrittenBytes,
}

impl Run {
    pub fn unchecked(outcome: Outcome, steps: u64) -> Self {
        let (findings, hit_unmapped_address, wraps, rescheduled, unspecified, extent) =
            Default::default();
        let racing_writes = BTreeSet::new();
        Self {
            outcome,
            steps,
            findings,
            hit_unmapped_address,
            polls_a_buffer: false,
            deadlock: None,
            wraps,
            rescheduled,
            unspecified,
            racing_writes,
            extent,
        }
    }
}

/// What came of the other schedules.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Rescheduled {
    /// The final buffers, where they held other bytes.
    pub results: Vec<Vec<Image>>,
    /// One of them faulted, or was given up.
    pub has_unfinished_run: bool,
}

/// The gravest first: the others mostly wait for a thread that polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WaitReason {
    Memory,
    Loop,
    Mbarrier,
    Lanes,
    Cluster,
    Barrier,
}

/// What tells one deadlock from another on the same lines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlock {
    pub main_reason: Option<WaitReason>,
    pub has_exits: bool,
}

/// The stray accesses of one run.
#[derive(Default)]
pub struct InvalidAccesses {
    /// Each byte that a stray load reads.
    pub filler: u8,
    /// The object that stands in for all memory outside the program's.
    pub scratch: Option<usize>,
    /// A load was misaligned or far from its object. A card faults on it, unless ptxas drops it.
    pub has_trapping_load: bool,
    /// The writable global objects that were overrun, by their index in the plan where they have one.
    pub overruns: BTreeMap<usize, Overrun>,
}

impl InvalidAccesses {
    pub fn is_empty(&self) -> bool {
        self.scratch.is_none()
    }
}

pub struct Overrun {
    pub symbol: String,
    pub size: u64,
    /// The size that would hold every access.
    pub needed: u64,
}
