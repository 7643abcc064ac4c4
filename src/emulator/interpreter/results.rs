//! What an interpreter run returns.

use crate::findings::{Finding, Site};
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{Image, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    /// One for each buffer, if the run finished and `Settings::reports_effects` is set.
    pub effects: Vec<Effects>,
    /// Thread-instructions of one schedule.
    pub steps: u64,
    /// One finding for each kind and set of sites, in order of discovery. Empty in an unchecked
    /// run.
    pub findings: Vec<Finding>,
    /// Whether the run ended at an unmapped address, as it would if a recording lacked some memory.
    /// That access is then the last finding.
    pub hit_unmapped_address: bool,
    pub hit_null_pointer: bool,
    /// Whether the run deadlocked while polling a buffer, which the host or another launch might
    /// still have written.
    pub polls_a_buffer: bool,
    pub deadlock: Option<Deadlock>,
    /// Where an integer add, subtract, multiply or negate would overflow if it were signed. PTX
    /// uses the same instructions for signed and unsigned, so these may be harmless.
    pub wraps: Vec<Site>,
    /// The last block in which some instruction wrapped for the first time.
    pub last_block_with_a_new_wrap: Option<u32>,
    pub rescheduled: Rescheduled,
    /// The unspecified behaviour that values depended on, each with its first location. Empty in an
    /// unchecked run.
    pub unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    /// The sorted line numbers of each pair of racing writes. A finding describes only the first
    /// race at its sites.
    pub racing_writes: BTreeSet<[u32; 2]>,
    pub extent: Extent,
}

/// How far an unfinished run got.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    /// The index of the launch in which the run stopped. An index past the last launch means that
    /// only the other schedules were left.
    pub launch: usize,
    /// The number of leading blocks of that launch that had finished.
    pub blocks: u32,
    /// The estimated total of steps, if the run stopped because of that estimate.
    pub estimated_steps: Option<u64>,
}

/// A choice that is the compiler's to make, and on which a run's values depended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UnspecifiedBehaviour {
    /// The address of a variable.
    Placement,
    /// Which of -0 and +0 is the greater.
    SignOfZero,
    /// Whether copying a struct to a buffer also copies its uninitialised bytes.
    UnwrittenBytes,
}

impl Run {
    pub fn unchecked(outcome: Outcome, steps: u64) -> Self {
        let (findings, hit_unmapped_address, wraps, rescheduled, unspecified, extent) =
            Default::default();
        let racing_writes = BTreeSet::new();
        Self {
            outcome,
            effects: Vec::new(),
            steps,
            findings,
            hit_unmapped_address,
            hit_null_pointer: false,
            polls_a_buffer: false,
            deadlock: None,
            wraps,
            last_block_with_a_new_wrap: None,
            rescheduled,
            unspecified,
            racing_writes,
            extent,
        }
    }
}

/// The results of running under other thread schedules.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Rescheduled {
    /// The final buffers of each run whose result differed.
    pub results: Vec<Vec<Image>>,
    /// Whether one of the runs trapped or was abandoned.
    pub has_unfinished_run: bool,
}

/// Why a thread is blocked. The likeliest root cause comes first: the other threads are usually
/// waiting for one that polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WaitReason {
    Memory,
    Loop,
    Mbarrier,
    Lanes,
    Cluster,
    Barrier,
}

/// The details that distinguish deadlocks on the same lines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlock {
    pub main_reason: Option<WaitReason>,
    pub has_exits: bool,
}

/// The out-of-bounds and misaligned accesses of one run.
#[derive(Default)]
pub struct InvalidAccesses {
    /// The value of each byte that an invalid load reads.
    pub filler: u8,
    /// The object that stands in for all memory outside the program's.
    pub scratch: Option<usize>,
    /// Whether a load was misaligned or far from its object. A GPU traps on such a load, unless
    /// ptxas removes it.
    pub has_trapping_load: bool,
    /// The writable global objects that were overrun, by their index in the plan where they have
    /// one.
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
