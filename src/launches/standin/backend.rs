//! What the stand-in device needs from its user: the code of kernels, and the results of launches.

use crate::findings::{Finding, Site};
use crate::launches::callers::{Caller, HostLines, ProcessInfo};
use crate::launches::ledger::image::CodeImage;
use crate::launches::placed::PlacedLaunch;
use crate::ptx::Definition;
use crate::ptx::launch::effects::Effects;
use crate::ptx::launch::{LaunchError, Plan};
use anyhow::Result;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// The backend's number for a source.
pub type SourceId = usize;

/// Several processes call this at once. A `RecordingError` stops the calling process, or all of them.
pub trait Backend: Sync {
    /// Finds the source of one translation unit, or of several that refer to each other.
    fn open(&self, images: &[Arc<CodeImage>], process: &ProcessInfo) -> Result<SourceId>;

    /// The unoptimised code of a kernel or a variable, given its symbol in the program's own build.
    fn definition(&self, source: SourceId, symbol: &str) -> Result<Option<Definition>>;

    fn launch(&self, launch: PendingLaunch) -> Result<Execution>;

    /// The names that a source's PTX gives to the user's files.
    fn files(&self, source: SourceId) -> Vec<String>;

    /// A site of that PTX, as a finding should name it.
    fn locate(&self, source: SourceId, site: Site) -> Site;

    /// The name that the source gives to one of a launch's buffers.
    fn buffer_name(&self, source: SourceId, plan: &Plan, buffer: usize) -> Option<String>;

    /// Takes a finding that involves the host or two operations, of which `caller` made the later.
    /// If both are launches, those come with it.
    fn report(
        &self,
        finding: Finding,
        caller: &Caller,
        launches: Option<[RacingLaunch; 2]>,
    ) -> Result<()>;

    fn host_lines(&self) -> &HostLines;

    fn deadline(&self) -> Option<Instant>;
}

/// A launch that the program is waiting for.
#[derive(Clone)]
pub struct PendingLaunch {
    pub source: SourceId,
    pub kernel: Definition,
    /// The kernel's C++ name.
    pub name: Arc<str>,
    /// The launch and the memory that it can reach. Pointers are listed, but not zeroed.
    pub plan: Plan,
    /// Its position among its process's launches, counted from 1.
    pub number: usize,
    pub caller: Caller,
    /// Describes memory that the launch may use but that `plan` does not contain.
    pub may_lack: Option<&'static str>,
    /// Some buffer may be only a part of its array.
    pub is_cut: bool,
    /// On a GPU, the host or another stream could write the launch's memory while it runs.
    pub has_other_writers: bool,
    /// The program's machine code shows that the block has enough registers.
    pub has_enough_registers: bool,
    /// Two arguments point to different places in one allocation.
    pub shares_an_allocation: bool,
}

/// One of two launches that race.
#[derive(Clone)]
pub struct RacingLaunch {
    pub source: SourceId,
    pub launch: PlacedLaunch,
    /// At least the parts of each buffer that it uses. The rest may be missing.
    pub used: Vec<Vec<Range<usize>>>,
}

#[derive(Clone)]
pub enum Execution {
    Finished {
        /// One for each of the plan's buffers.
        effects: Vec<Effects>,
        printed: String,
        /// Whether its accesses count in the search for races between streams.
        is_checked: bool,
    },
    Trapped(LaunchError),
}

/// Something that a run did not see or check.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Gap {
    /// The process was stopped where it did `what`.
    NotCovered {
        what: String,
        process: String,
    },
    /// This program or library has NVIDIA's static runtime, or uses it.
    ForeignRuntime(String),
    /// A process loaded this real driver by its path.
    ForeignDriver(String),
    /// The process made no CUDA call for so long that it was stopped.
    Hung(String),
    /// A process was still running after the command had ended.
    Outlived,
    TimeLimit,
    /// The program read its standard input, which could not be passed on.
    MissedInput,
    /// Some operation was too old or too long to be checked for races with other streams.
    UncheckedOverlap,
    /// The host may have waited for a host function, by means that we cannot see.
    AssumedWait,
}
