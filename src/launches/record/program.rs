//! What `record` takes and gives: the program, each of its launches, and how its run ended.

use crate::findings::Finding;
use crate::ptx::Arch;
use crate::shrink::case::Setup;
use crate::shrink::source::Source;
use crate::toolchain::toolkit::Toolkit;
use std::path::Path;
use std::process::ExitStatus;

/// The limits on how much of the end of a failed program's output is shown.
const MAX_SHOWN_LINES: usize = 100;
const MAX_SHOWN_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct HostProgram<'a> {
    pub file: &'a Path,
    /// The text of `file`, followed by that of any other sources with device code.
    pub text: &'a str,
    /// The preprocessed source, if preprocessing succeeded.
    pub source: &'a Source,
    /// nvcc flags, as `flags::normalised` returns them. Their target and optimisation are
    /// overridden.
    pub flags: &'a [String],
    pub arch: Arch,
    pub toolkit: &'a Toolkit,
    /// The program's own command line.
    pub args: &'a [String],
    /// The names by which findings refer to the user's files.
    pub user_files: &'a [String],
    /// The limit on the thread-instructions of one launch.
    pub budget: u64,
    /// Whether a finding is known to be benign.
    pub is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
}

pub struct Recorded {
    /// One launch, and the memory that it can reach, as it was just before the launch.
    pub setup: Setup,
    /// The launch's position among the program's launches, counted from 1.
    pub number: usize,
    /// Describes memory that the launch may use but that `setup` does not contain.
    pub may_lack: Option<&'static str>,
    /// On a GPU, the host or another stream could write the launch's memory while it runs.
    pub has_other_writers: bool,
}

/// What the visitor wants the program to do after a launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Continue,
    Stop,
}

/// The summary of a recorded program's run.
#[derive(Debug)]
pub struct Ended {
    /// `None` if the visitor stopped the program.
    pub status: Option<ExitStatus>,
    pub launches: usize,
    /// The program's stdout and stderr, including what its kernels printed.
    pub output: String,
    /// The calls that CUDA would reject, errors first, waived or not.
    pub rejected: Vec<Finding>,
    /// Each way in which launches may have been missed, in a sentence.
    pub gaps: Vec<String>,
    /// Some operation was too old or too long to be checked for races with other streams.
    pub has_unchecked_overlap: bool,
}

impl Ended {
    /// Quotes the end of the program's output, as a sentence for an error message.
    pub fn printed(&self) -> String {
        let output = self.output.trim_end();
        if output.is_empty() {
            return "It printed nothing".into();
        }
        let by_lines = output.rmatch_indices('\n').nth(MAX_SHOWN_LINES).map_or(0, |(at, _)| at + 1);
        let mut starts = by_lines.max(output.len().saturating_sub(MAX_SHOWN_BYTES))..output.len();
        let start = starts.find(|&at| output.is_char_boundary(at)).unwrap_or(output.len());
        format!(
            "{}:\n{}",
            if start == 0 { "It printed" } else { "Its output ends with" },
            &output[start..]
        )
    }
}
