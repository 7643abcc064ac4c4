//! `reduce __record`: runs a program against the stand-in runtime, and writes each launch as a
//! launch file. It serves the project's own tests, and is no part of the contract.

use crate::case::launch_text;
use crate::exit::Exit;
use crate::lab::{Executor, Lab, RunOn};
use crate::output::answer;
use crate::record::{self, Next, Program};
use crate::toolkit::{self, Arch, flags};
use crate::{cache::Cache, files};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Record {
    file: PathBuf,
    #[arg(long)]
    toolkit: Option<String>,
    #[arg(long, default_value = "sm_120")]
    arch: Arch,
    #[arg(long, default_value = "cpu")]
    run_on: RunOn,
    #[arg(long)]
    cache_dir: PathBuf,
    /// Write each launch to DIR/NUMBER.launch.toml
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// An argument for the program
    #[arg(long, allow_hyphen_values = true)]
    arg: Vec<String>,
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Record {
    pub fn run(self) -> Result<Exit> {
        let program = Program {
            file: &self.file,
            text: &files::read_text(&self.file)?,
            flags: &flags::normalised(&self.flags, &std::env::current_dir()?),
            arch: self.arch,
            toolkit: &toolkit::find(self.toolkit.as_deref())?,
            args: &self.arg,
        };
        let lab = Lab::new(Cache::open(&self.cache_dir)?);
        let executor = Executor::choose(self.run_on, self.arch)?;
        let ended = record::record(&lab, &executor, &program, |recorded| {
            if let Some(folder) = &self.output {
                let (text, data_files) = launch_text::render(&recorded.setup);
                files::write(&folder.join(format!("{}.launch.toml", recorded.number)), text)?;
                for (name, bytes) in data_files {
                    files::write(&folder.join(name), bytes)?;
                }
            }
            Ok(Next::Continue)
        })?;
        let report = serde_json::json!({
            "status": ended.status.and_then(|status| status.code()),
            "launches": ended.launches,
            "output": ended.output,
        });
        answer!("{report:#}")?;
        Ok(Exit::Success)
    }
}
