//! `reduce __record`: runs a program against the stand-in runtime, and writes each launch as a
//! launch file. It serves the project's own tests, and is no part of the contract.

use crate::launches::record::{self, HostProgram, Next, Recorded};
use crate::ptx::Arch;
use crate::shrink::case::launch_text;
use crate::support::cache::Cache;
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use crate::toolchain::answer::NotShown;
use crate::toolchain::executor::RunOn;
use crate::toolchain::toolkit::{self, flags};
use crate::toolchain::tools::Tools;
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
        let program = HostProgram {
            file: &self.file,
            text: &files::read_text(&self.file)?,
            source: &Default::default(),
            flags: &flags::normalised(&self.flags, &std::env::current_dir()?),
            arch: self.arch,
            toolkit: &toolkit::find(self.toolkit.as_deref())?,
            args: &self.arg,
            user_files: &[self.file.to_string_lossy().into_owned()],
            budget: crate::judge::experiment::BUDGET_WITHOUT_GPU,
            is_waived: &|_| true,
        };
        let tools = Tools::new(Cache::open(&self.cache_dir)?);
        let executor = self.run_on.choose(self.arch)?;
        let save = |recorded: Recorded, folder: &PathBuf| {
            let (text, data_files) = launch_text::render(&recorded.setup);
            files::write(&folder.join(format!("{}.launch.toml", recorded.number)), text)?;
            data_files
                .into_iter()
                .try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
        };
        let ended = record::record(&tools, &*executor, &program, |recorded| {
            self.output.as_ref().map(|folder| save(recorded, folder)).transpose()?;
            Ok(Next::Continue)
        });
        let ended = ended.map_err(NotShown::into_error)?;
        let report = serde_json::json!({
            "status": ended.status.and_then(|status| status.code()),
            "launches": ended.launches,
            "output": ended.output,
        });
        answer!("{report:#}")?;
        Ok(Exit::Success)
    }
}
