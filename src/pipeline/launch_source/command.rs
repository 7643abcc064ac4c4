//! The launches of a command. It builds through the toolkit overlay, and runs on the stand-in device.

use super::interface::{LaunchSource, RunLimits, SourceSummary, Visitor};
use super::running::Run;
use super::sources::Sources;
use crate::launches::callers::HostLines;
use crate::launches::compilers::CompilerWatcher;
use crate::launches::ledger::overlay::Overlay;
use crate::launches::standin;
use crate::pipeline::Task;
use crate::ptx::Arch;
use crate::support::progress::{self, phase};
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::{Toolkit, flags};
use anyhow::{Context, Result};
use std::process::Command;

pub struct CommandSource<'a> {
    pub task: &'a Task,
    pub limits: RunLimits<'a>,
}

/// The command that `words` spell, set to build for `card` through the overlay.
pub fn through_the_overlay<'a>(
    words: &[String],
    toolkit: &'a Toolkit,
    card: Arch,
) -> Result<(Command, Overlay<'a>)> {
    let (program, arguments) = words.split_first().context("give a command after `--`")?;
    let (mut command, overlay) = (Command::new(program), Overlay::open(toolkit)?);
    overlay.apply_to(command.args(arguments), card)?;
    Ok((command, overlay))
}

impl LaunchSource for CommandSource<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        let Task { options, config, tools, .. } = self.task;
        let bad = &config.builds()?.bad;
        phase("preparing the toolkit and the stand-in device");
        let (mut command, overlay) = through_the_overlay(&options.flags, &bad.toolkit, bad.arch)?;
        overlay.imitate_card(&mut command, bad.arch)?;
        let library = standin::build_library(tools, &bad.toolkit, &flags::with_environment(&[])?)?;
        // Some builds run again if the library path has changed, so it is the same in every run.
        let folder = overlay.root.join("stand-in").join(&blake3::hash(&library).to_hex()[..16]);
        standin::install(&library, &bad.toolkit, &folder, &mut command)?;
        let (sources, compilers) = (Sources::new(options, config, tools)?, CompilerWatcher::new()?);
        compilers.install(tools, &bad.toolkit, &mut command)?;

        let host_lines = HostLines::Outside { toolkit: bad.toolkit.root.clone() };
        let run =
            Run { sources, compilers, visitor, limits: self.limits, host_lines, program: None };
        let ended =
            progress::hidden_during(|| run.start(&mut command, self.task.streams_of_a_command()));
        ended.map(|(summary, _)| summary)
    }
}
