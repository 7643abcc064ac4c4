//! Where an input's launches come from: a launch file, a program with `main`, or a capture.
//!
//! To add a source, implement `LaunchSource` in a file of its own, and give it a line in `open`.

mod capture;
mod interface;
mod launch_file;
mod program;

pub use interface::{Claim, LaunchSource, Omission, Replay, SourceSummary, SourcedLaunch};
pub use launch_file::path_for as launch_file_path;
pub use program::Program;

use super::prepare::PreparedInput;
use crate::judge::experiment::Comparison;
use crate::toolchain::answer::{Answer, fail};
use capture::Capture;
use launch_file::LaunchFile;

/// `budget` is the most thread-instructions that a program's launch may take.
pub fn open<'a>(
    prepared: PreparedInput<'a>,
    comparison: &'a Comparison,
    budget: u64,
) -> Answer<Box<dyn LaunchSource + 'a>> {
    let (input, file) = (prepared.input, &prepared.input.options.file);
    if let Some(path) = launch_file::path_for(input) {
        return Ok(match Capture::open(&path, prepared, comparison)? {
            Some(capture) => Box::new(capture),
            None => Box::new(LaunchFile(path)),
        });
    }
    match Program::open(prepared, comparison, budget) {
        Some(program) => Ok(Box::new(program)),
        None => fail!(
            "{} has no main, and there is no {} to say how it is launched. Draft one with: reduce init {}",
            input.name,
            file.with_extension("launch.toml").display(),
            shlex::try_quote(&file.to_string_lossy())?
        ),
    }
}
