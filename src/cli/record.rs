//! `reduce __record`: runs a program against the stand-in runtime, and writes each launch as a
//! launch file. It serves the project's own tests, and is no part of the contract.

use super::Resources;
use crate::judge::oracle;
use crate::pipeline::{Task, input, record};
use crate::ptx::Arch;
use crate::shrink::case::{Setup, launch_text};
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use crate::toolchain::answer::NotShown;
use crate::toolchain::executor::RunOn;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Record {
    #[command(flatten)]
    input: input::Options,
    #[arg(long)]
    toolkit: Option<String>,
    #[arg(long, default_value = "sm_120")]
    arch: Arch,
    #[arg(long, default_value = "cpu")]
    run_on: RunOn,
    #[command(flatten)]
    resources: Resources,
    /// Write each launch to DIR/NUMBER.launch.toml
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Record {
    pub fn run(self) -> Result<Exit> {
        let options = oracle::Options::for_sanitize(
            self.toolkit,
            Vec::new(),
            crate::toolchain::executor::RunOn::cpu(),
        );
        let mut task = Task::new(&self.input, &options, Some(self.arch), self.resources.tools()?)?;
        if let Some(comparison) = &mut task.config.comparison {
            comparison.good.executor = self.run_on.choose(self.arch)?;
        }
        let save = |number: usize, setup: &Setup| {
            let Some(folder) = &self.output else { return Ok(()) };
            let (text, data_files) = launch_text::render(setup);
            files::write(&folder.join(format!("{number}.launch.toml")), text)?;
            data_files
                .into_iter()
                .try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
        };
        let ended = record::run(&mut task, &save).map_err(NotShown::into_error)?;
        let report = serde_json::json!({
            "status": ended.status.and_then(|status| status.code()),
            "launches": ended.launches,
            "output": ended.output,
        });
        answer!("{report:#}")?;
        Ok(Exit::Success)
    }
}
