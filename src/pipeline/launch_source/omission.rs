//! What a source of launches could not check, and how that is told to the user.

use crate::launches::capture::manifest::{CapturedLaunch, Manifest};
use crate::ptx::names;
use indexmap::{IndexMap, IndexSet};
use std::fmt;
use std::process::ExitStatus;

/// Skipped kernels are named up to this many for each reason. An application has dozens, with long names.
const MAX_NAMED_KERNELS: usize = 3;
/// The same for those that share a line.
const MAX_COUNTED_KERNELS: usize = 24;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Omission {
    /// The program may have had launches that were not seen. The text says why.
    UnseenLaunches(String),
    /// A process was stopped where it did `what`. It is named if it is one of a command's.
    NotCovered {
        what: String,
        process: Option<String>,
    },
    /// What a capture could not record.
    NotCaptured(String),
    /// One of the kernels that the user chose not to capture.
    NotSelected(String),
    /// One of the kernels that `--kernel` leaves out.
    NotMatched(String),
    Skipped {
        kernel: String,
        reason: SkipReason,
    },
    /// Some code was checked as its PTX. The text says why its source could not be used.
    OnlyPtx(String),
    /// Some PTX was assembled by another ptxas than the one that the program used.
    OtherAssembler,
    /// The name of a source that does not build with its headers inlined.
    HeadersNotInlined(String),
    /// A kernel of which two arguments point into one allocation.
    SharedAllocation(String),
    /// Some work was not checked for races between streams.
    UncheckedOverlap,
    /// The host was taken to have waited for a host function.
    AssumedWait,
}

/// Why a captured launch is not replayed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SkipReason {
    /// With the name of the source.
    NotDefinedIn(String),
    TexturesNotRecorded,
}

impl Omission {
    /// Whether it keeps `sanitize` from calling the input clean.
    pub fn is_gap(&self) -> bool {
        match self {
            Self::UnseenLaunches(_) | Self::NotCovered { .. } | Self::NotCaptured(_) => true,
            Self::Skipped { reason, .. } => *reason == SkipReason::TexturesNotRecorded,
            _ => false,
        }
    }
}

pub fn failure(subject: &str, status: ExitStatus) -> String {
    format!("{subject} ended with {status}, so it may not have made all its launches")
}

pub fn outlived(subject: &str) -> String {
    format!("a process was still running after {subject} had ended, and was stopped")
}

pub fn time_limit(subject: &str) -> String {
    format!("the time limit passed before {subject} ended; raise --time-limit")
}

pub fn no_launch_of_a_command(has_unmatched: bool) -> String {
    match has_unmatched {
        true => "--kernel matches no kernel that was launched".into(),
        false => {
            "the command launched no kernel. If it only builds, add the step that runs the tests"
                .into()
        }
    }
}

/// Such as "7 launches of `a`, `b`", given kernels with their counts. `None` if there is no launch.
pub fn counted(launches: &[(String, usize)]) -> Option<String> {
    let launched = launches.iter().filter(|(_, count)| *count > 0);
    let kernels =
        IndexSet::<_>::from_iter(launched.map(|(name, _)| names::without_arguments(name)));
    let named =
        Vec::from_iter(kernels.iter().take(MAX_COUNTED_KERNELS).map(|name| format!("`{name}`")));
    let more = match kernels.len() - named.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    match launches.iter().map(|(_, count)| count).sum() {
        0 => None,
        1 => Some(format!("1 launch of {}", named.concat())),
        count => Some(format!("{count} launches of {}{more}", named.join(", "))),
    }
}

pub fn without_code(launches: &[(String, usize)]) -> Option<String> {
    Some(format!(
        "kernels with no source and no PTX, as a library's are: {}. To answer for your own kernels alone, \
         choose them with --kernel",
        counted(launches)?
    ))
}

/// What a whole capture lacks.
pub fn of_a_capture(manifest: &Manifest) -> Vec<Omission> {
    let is_unrecorded = |name: &&String| {
        let is_named =
            |it: &CapturedLaunch| it.symbol.as_deref().map(names::readable).as_ref() == Some(*name);
        manifest.launches.iter().all(|it| it.kernel != **name && !is_named(it))
    };
    let unrecorded =
        manifest.kernels.keys().find(is_unrecorded).cloned().map(Omission::NotSelected);
    let lacking = manifest.omissions.keys().cloned().map(Omission::NotCaptured);
    lacking
        .chain(unrecorded)
        .chain(manifest.lacks_overlaps.then_some(Omission::UncheckedOverlap))
        .collect()
}

/// The first few skipped kernels for each reason, a line for each.
pub fn skipped_kernels(omissions: &[Omission]) -> Vec<String> {
    let mut by_reason = IndexMap::<&SkipReason, IndexSet<String>>::new();
    for omission in omissions {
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

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnseenLaunches(why) => f.write_str(why),
            Self::NotCovered { what, process: None } => {
                write!(f, "recording does not cover {what}; write a launch file for the rest (reduce init)")
            }
            Self::NotCovered { what, process: Some(process) } => {
                write!(f, "the rest of `{process}`, since the stand-in for CUDA does not cover {what}")
            }
            Self::NotCaptured(what) => write!(f, "the capture lacks {what}"),
            Self::NotSelected(kernel) => write!(f, "the capture leaves out kernels, such as `{kernel}`"),
            Self::NotMatched(kernel) => write!(f, "--kernel leaves kernels unchecked, such as `{kernel}`"),
            Self::Skipped { kernel, reason: SkipReason::NotDefinedIn(source) } => {
                write!(f, "{kernel} is skipped: {source} does not define it")
            }
            Self::Skipped { kernel, reason: SkipReason::TexturesNotRecorded } => write!(
                f,
                "{kernel} is skipped: its textures were not recorded, as those in a struct or in memory are not"
            ),
            Self::OnlyPtx(why) => write!(f, "some code was checked only as PTX, which hides errors of C++, since {why}"),
            Self::OtherAssembler => f.write_str(
                "some PTX was assembled by the toolkit's ptxas, which may not have the bugs of the one that the \
                 program used; name that one's toolkit with --toolkit",
            ),
            Self::HeadersNotInlined(source) => write!(
                f,
                "{source} does not build with its headers inlined, so signed overflow, misuse of `__restrict__` and \
                 the bounds of inlined locals were not checked in them"
            ),
            Self::SharedAllocation(kernel) => write!(
                f,
                "some kernels, such as `{kernel}`, have several arguments in one allocation, and the bounds between \
                 those were not checked"
            ),
            Self::UncheckedOverlap => f.write_str(
                "some work could not be checked for races with other streams or the host",
            ),
            Self::AssumedWait => f.write_str(
                "the host was taken to have waited for a host function, so a race with earlier work in its stream \
                 may have been missed",
            ),
        }
    }
}
