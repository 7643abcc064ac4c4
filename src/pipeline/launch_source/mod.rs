//! Where an input's launches come from: a launch file, a capture, a program with `main`, or a command.
//!
//! To add a source, implement `LaunchSource` in a file of its own, and give it a line in `open`.

mod capture;
mod command;
mod interface;
mod launch_file;
mod live;
mod omission;
mod program;
mod recording;
mod running;

pub use command::{CommandSource, through_the_overlay};
pub use interface::{
    LaunchSource, Next, RunLimits, SourceSummary, StoredLaunch, TimeLimit, Visitor,
};
pub use launch_file::path_for as launch_file_path;
pub use live::{LiveLaunch, LiveSource};
pub use omission::{Omission, skipped_kernels};
pub use program::Program;
pub use recording::{Claim, Recording, Replay};
pub use running::input_for;

use super::prepare::PreparedInput;
use crate::toolchain::answer::{Answer, fail};
use capture::Capture;
use launch_file::LaunchFile;

/// The source of a file's launches.
pub fn open<'a>(
    prepared: PreparedInput<'a>,
    limits: RunLimits<'a>,
) -> Answer<Box<dyn LaunchSource + 'a>> {
    let (input, file) = (prepared.input, &prepared.input.file);
    if let Some(path) = launch_file::path_for(input) {
        return Ok(match Capture::open(&path, prepared, prepared.config.builds()?)? {
            Some(capture) => Box::new(capture),
            None => Box::new(LaunchFile { prepared, path }),
        });
    }
    match Program::open(prepared, limits) {
        Some(program) => Ok(Box::new(program)),
        None => fail!(
            "{} has no main, and there is no {} to say how it is launched. Draft one with: reduce init {}",
            input.name,
            file.with_extension("launch.toml").display(),
            shlex::try_quote(&file.to_string_lossy())?
        ),
    }
}
