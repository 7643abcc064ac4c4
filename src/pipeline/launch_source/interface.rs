//! What every source of launches gives to `reduce`, `check` and `sanitize`.

use crate::findings::{Finding, Kind};
use crate::shrink::case::Setup;
use crate::toolchain::answer::{Answer, SourceFault};
use indexmap::{IndexMap, IndexSet};
use std::fmt;
use std::ops::ControlFlow;

/// Skipped kernels are named up to this many for each reason. An application has dozens, with long names.
const MAX_NAMED_KERNELS: usize = 3;

pub trait LaunchSource {
    /// Gives the launches to `visit` in their order, until it breaks.
    fn for_each_launch(&self, visit: Visitor) -> Answer<SourceSummary>;
}

pub type Visitor<'a> = &'a mut dyn FnMut(SourcedLaunch) -> ControlFlow<()>;

#[derive(Clone, Copy)]
pub struct SourcedLaunch<'a> {
    pub setup: &'a Setup,
    /// `None` for a launch that the user wrote down.
    pub recording: Option<&'a dyn Recording>,
}

/// A launch that was recorded from a running program. It is one of many, most of which are right.
pub trait Recording {
    /// Such as "launch 3 of the program, of scan".
    fn title(&self) -> String;

    /// Fails if what the recording lacks may be the reason for `claim`.
    fn confirm(&self, claim: Claim) -> Answer;

    /// Compares a replay with the recorded results, if there are any.
    fn replay(&self) -> Answer<Option<Replay>> {
        Ok(None)
    }
}

/// What the checks hold against a launch.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    SourceFault(&'a SourceFault),
    /// The finding that `--oracle hazard` would reduce.
    Hazard(Kind),
}

/// How a replay compares with its recording, with a sentence that says so.
pub enum Replay {
    Matches(String),
    Differs(String),
}

/// What a source knows once its last launch has been visited.
#[derive(Default)]
pub struct SourceSummary {
    /// How many launches were checked. `None` for a launch file.
    pub launches: Option<usize>,
    /// The host's calls that CUDA would reject, errors first, waived or not.
    pub rejected_calls: Vec<Finding>,
    pub omissions: Vec<Omission>,
}

/// Something that was not checked.
pub enum Omission {
    /// The program may have had launches that were not seen. The text says why.
    UnseenLaunches(String),
    /// What a capture could not record.
    NotCaptured(String),
    /// One of the kernels that the user chose not to capture.
    NotSelected(String),
    Skipped {
        kernel: String,
        reason: SkipReason,
    },
    /// Some work was not checked for races between streams.
    UncheckedOverlap,
}

/// Why a captured launch is not replayed.
#[derive(PartialEq, Eq, Hash)]
pub enum SkipReason {
    /// With the name of the source.
    NotDefinedIn(String),
    TexturesNotRecorded,
}

impl Omission {
    /// Whether it keeps `sanitize` from calling the input clean.
    pub fn is_gap(&self) -> bool {
        match self {
            Self::UnseenLaunches(_) | Self::NotCaptured(_) => true,
            Self::Skipped { reason, .. } => *reason == SkipReason::TexturesNotRecorded,
            Self::NotSelected(_) | Self::UncheckedOverlap => false,
        }
    }
}

impl SourceSummary {
    /// The first few skipped kernels for each reason, a line for each.
    pub fn skipped_kernels(&self) -> Vec<String> {
        let mut by_reason = IndexMap::<&SkipReason, IndexSet<String>>::new();
        for omission in &self.omissions {
            if let Omission::Skipped { reason, .. } = omission {
                by_reason.entry(reason).or_default().insert(omission.to_string());
            }
        }
        let mut lines = Vec::new();
        for kernels in by_reason.into_values() {
            let more = kernels.len().saturating_sub(MAX_NAMED_KERNELS);
            lines.extend(kernels.into_iter().take(MAX_NAMED_KERNELS));
            if more > 0 {
                lines.push(format!("the same goes for {more} more"));
            }
        }
        lines
    }

    /// The omissions as lines that can follow a sentence.
    pub fn omissions_text(&self) -> String {
        let others = self.omissions.iter().filter_map(|omission| match omission {
            Omission::Skipped { .. } | Omission::UnseenLaunches(_) => None,
            Omission::UncheckedOverlap => Some(format!("note: {omission}")),
            Omission::NotCaptured(_) | Omission::NotSelected(_) => Some(omission.to_string()),
        });
        self.skipped_kernels().into_iter().chain(others).map(|line| format!("\n{line}")).collect()
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnseenLaunches(why) => f.write_str(why),
            Self::NotCaptured(what) => write!(f, "the capture lacks {what}"),
            Self::NotSelected(kernel) => {
                write!(f, "the capture leaves out kernels, such as `{kernel}`")
            }
            Self::Skipped { kernel, reason: SkipReason::NotDefinedIn(source) } => {
                write!(f, "{kernel} is skipped: {source} does not define it")
            }
            Self::Skipped { kernel, reason: SkipReason::TexturesNotRecorded } => write!(
                f,
                "{kernel} is skipped: its textures were not recorded, as those in a struct or in memory are not"
            ),
            Self::UncheckedOverlap => f.write_str(
                "some work was too old or too long to be checked for races with other streams or the host",
            ),
        }
    }
}
