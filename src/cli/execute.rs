//! `reduce __execute`: builds and runs one launch file once. It serves the project's own tests,
//! benchmarks and hardware recordings, and is no part of the contract.

use crate::case::launch_file;
use crate::execution::Outcome;
use crate::exit::Exit;
use crate::interpreter::{self, Run, Settings};
use crate::lab::{Compiler, Executor, Lab, RunOn};
use crate::output::answer;
use crate::toolkit::{self, Arch, Unit, flags};
use crate::{cache::Cache, files};
use anyhow::{Result, anyhow};
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Execute {
    file: PathBuf,
    #[arg(long)]
    launch: Option<PathBuf>,
    #[arg(long)]
    toolkit: Option<String>,
    #[arg(long)]
    arch: Arch,
    /// Build with -G
    #[arg(long)]
    debug: bool,
    #[arg(long)]
    checked: bool,
    #[arg(long)]
    displaced: bool,
    /// Build with NVRTC in place of nvcc
    #[arg(long)]
    nvrtc: bool,
    #[arg(long, default_value = "cpu")]
    run_on: RunOn,
    #[arg(long, default_value_t = 10_000_000_000)]
    budget: u64,
    /// Write each buffer to DIR/NAME.bin
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Execute {
    pub fn run(self) -> Result<Exit> {
        let toolkit = toolkit::find(self.toolkit.as_deref())?;
        let setup =
            launch_file::read(&self.launch.unwrap_or(self.file.with_extension("launch.toml")))?;
        let name = self.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut flags = flags::normalised(&self.flags, &std::env::current_dir()?);
        flags.push(format!("-I{}", std::path::absolute(&self.file)?.with_file_name("").display()));
        flags.extend(self.debug.then(|| "-G".into()));
        let text = files::read_text(&self.file)?;
        let unit =
            Unit { name: name.clone(), text, symbols: setup.symbols(), arch: self.arch, flags };
        let scratch = files::scratch()?;
        let lab = Lab::new(Cache::open(scratch.path())?);
        let compiler = if self.nvrtc { Compiler::Nvrtc } else { Compiler::Nvcc };
        let ptx = lab.compile(&toolkit, compiler, &unit)?.map_err(|log| anyhow!(log))?;
        let plan = setup.plan(&ptx)?;
        let executor = Executor::choose(self.run_on, self.arch)?;
        let start = Instant::now();
        let run = match executor.card() {
            Some(card) => {
                let cubin = lab.assemble(&toolkit, &ptx, (self.arch, &unit.flags), card)?;
                let cubin = cubin.map_err(|log| anyhow!(log))?;
                let outcome = lab.launch(card, &cubin, &plan, Duration::from_secs(10))?;
                Run::unchecked(outcome, 0)
            }
            None => {
                let (checked, budget) = (self.checked, self.budget);
                interpreter::run(
                    &ptx.text,
                    &plan,
                    &Settings {
                        checked,
                        budget,
                        user_files: vec![name],
                        is_displaced: self.displaced,
                    },
                )
            }
        };
        let seconds = start.elapsed().as_secs_f64();
        crate::process::stop_if_interrupted()?;
        let (outcome, detail) = match &run.outcome {
            Outcome::Finished { printed, .. } => ("finished", &printed[..]),
            Outcome::Faulted(why) => ("faulted", &why[..]),
            Outcome::Endless => ("endless", ""),
            Outcome::Refused(why) => ("refused", &why[..]),
        };
        if let (Some(folder), Outcome::Finished { buffers, .. }) = (&self.dump, &run.outcome) {
            for (name, image) in setup.buffers.keys().zip(buffers) {
                files::write(&folder.join(format!("{name}.bin")), &*image.bytes)?;
            }
        }
        let unwritten = match &run.outcome {
            Outcome::Finished { buffers, .. } => {
                buffers.iter().map(|image| &image.unwritten).collect()
            }
            _ => Vec::new(),
        };
        let report = serde_json::json!({
            "outcome": outcome, "detail": detail, "executor": executor.describe(self.arch),
            "steps": run.steps, "seconds": seconds, "findings": run.findings, "wraps": run.wraps,
            "rescheduled": run.rescheduled.len(), "unwritten": unwritten,
            "liberties": run.liberties,
        });
        answer!("{report:#}")?;
        Ok(Exit::Success)
    }
}
