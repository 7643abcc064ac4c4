//! What every source of launches gives to `reduce`, `check` and `sanitize`.

use super::live::LiveLaunch;
use super::omission::{self, Omission};
use super::race::Race;
use super::recording::Recording;
use crate::findings::Finding;
use crate::launches::callers::Caller;
use crate::pipeline::prepare::PreparedInput;
use crate::shrink::case::Setup;
use crate::support::cancel;
use crate::toolchain::answer::Answer;
use anyhow::Result;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub trait LaunchSource {
    /// Gives the launches to `visitor` in their order, until it wants no more.
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary>;
}

/// The processes of a command call this at the same time.
pub trait Visitor: Sync {
    fn stored(&self, launch: StoredLaunch) -> Result<Next>;

    /// On the stand-in the launch runs afterwards, unless the visitor stops its process.
    fn live(&self, launch: &LiveLaunch) -> Result<Next>;

    /// Takes a race between two operations of a running program, or between one and the host.
    fn race(&self, race: Race) -> Result<Next>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Continue,
    /// The command's other processes go on.
    StopProcess,
    Stop,
}

/// A launch whose memory is written down, as in a launch file.
#[derive(Clone, Copy)]
pub struct StoredLaunch<'a> {
    pub prepared: PreparedInput<'a>,
    pub setup: &'a Setup,
    /// `None` for a launch that the user wrote.
    pub recording: Option<&'a dyn Recording>,
}

/// The limits on a running program.
#[derive(Clone, Copy)]
pub struct RunLimits<'a> {
    /// The most thread-instructions for one launch.
    pub budget: u64,
    pub time: Option<&'a TimeLimit>,
}

/// A time limit that may begin later than the run, so that a command's own build does not count.
pub struct TimeLimit {
    pub length: Duration,
    began: OnceLock<Instant>,
}

impl TimeLimit {
    pub fn new(length: Duration) -> Self {
        // A longer one would overflow the clock.
        Self { length: length.min(Duration::from_secs(u32::MAX.into())), began: OnceLock::new() }
    }

    /// Has no effect once it has begun.
    pub fn begin(&self) {
        self.began.get_or_init(Instant::now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.began.get().map(|&began| began + self.length)
    }

    pub fn has_passed(&self) -> bool {
        self.deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// A run in the interpreter stops by itself at the deadline. Other work is cancelled a little later.
    pub fn cancel_at(&self) -> Option<Instant> {
        self.deadline().map(|deadline| deadline + cancel::GRACE)
    }
}

/// What a source knows once its last launch has been visited.
#[derive(Default)]
pub struct SourceSummary {
    /// How many launches were checked. `None` for a launch file.
    pub launches: Option<usize>,
    /// The host's calls that CUDA would reject, errors first, waived or not.
    pub rejected_calls: Vec<(Finding, Caller)>,
    pub omissions: Vec<Omission>,
}

impl SourceSummary {
    /// The omissions that are no gaps in a search for a fault, as lines that can follow a sentence.
    pub fn omissions_text(&self) -> String {
        let others = self.omissions.iter().filter_map(|omission| match omission {
            Omission::Skipped { .. }
            | Omission::UnseenLaunches(_)
            | Omission::NotCovered { .. } => None,
            Omission::NotCaptured(_) | Omission::NotSelected(_) => Some(omission.to_string()),
            _ => Some(format!("note: {omission}")),
        });
        let lines = omission::skipped_kernels(&self.omissions).into_iter().chain(others);
        lines.map(|line| format!("\n{line}")).collect()
    }
}
