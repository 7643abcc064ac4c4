//! Where an input's launches come from: a launch file, a capture, a program with `main`, or a command.
//!
//! To add a source, implement `LaunchSource` in a file of its own, and give it a line in `open` or `open_task`.

mod capture;
mod command;
mod interface;
mod launch_file;
mod live;
mod omission;
mod program;
mod race;
mod recorded;
mod recording;
mod running;
mod sources;

pub use command::through_the_overlay;
pub use interface::{
    LaunchSource, Next, RunLimits, SourceSummary, StoredLaunch, TimeLimit, Visitor,
};
pub use launch_file::path_for as launch_file_path;
pub use live::{LiveLaunch, LiveSource, Runner};
pub use omission::{Omission, skipped_kernels};
pub use program::Program;
pub use race::Race;
pub use recording::{Claim, Recording, Replay};
pub use sources::input_for;

use super::Task;
use super::prepare::PreparedInput;
use crate::toolchain::answer::{Answer, fail};
use capture::Capture;
use command::CommandSource;
use launch_file::LaunchFile;
use recorded::{CardCommand, Folder};

/// The source of the launches of a task that names no source file.
pub fn open_task<'a>(task: &'a Task, limits: RunLimits<'a>) -> Box<dyn LaunchSource + 'a> {
    match (&task.options.file, &task.card) {
        (Some(path), _) => Box::new(Folder { task, path, limits }),
        (None, Some(card)) => Box::new(CardCommand { task, card, limits }),
        (None, None) => Box::new(CommandSource { task, limits }),
    }
}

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
