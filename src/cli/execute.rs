//! `reduce __execute`: builds and runs one launch file once. It serves the project's own tests,
//! benchmarks and hardware recordings, and is not a stable interface.

use crate::emulator::interpreter::{self, FastPathThresholds, Run, Settings};
use crate::ptx::Arch;
use crate::ptx::launch::Outcome;
use crate::shrink::case::launch_file;
use crate::support::cache::Cache;
use crate::support::cancel;
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::output::answer;
use crate::toolchain::executor::{Code, RunOn, RunOptions};
use crate::toolchain::toolkit::{self, Unit, flags};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::{Result, anyhow, ensure};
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
    relocated: bool,
    /// Fail if the interpreter's fast paths change the run
    #[arg(long)]
    cross_check: bool,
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

/// Compares a run with none of the interpreter's fast paths to one with all of them. With a race,
/// the order of the lanes may decide what else is found. With atomics, a lockstep run may need more
/// retries.
fn cross_check(has_atomics: bool, run: impl Fn(FastPathThresholds) -> Run) -> Result<()> {
    let [slow, fast] = [FastPathThresholds::NEVER, FastPathThresholds::ALWAYS].map(run);
    let has_fatal_finding = |run: &Run| run.findings.iter().any(|it| it.kind.is_fatal());
    let is_sound = |run: &Run| {
        matches!(run.outcome, Outcome::Finished { .. })
            && run.findings.iter().all(|it| !it.kind.is_undefined())
    };
    let summary = |run: &Run| {
        (
            run.outcome.clone(),
            (!has_atomics).then_some(run.steps),
            run.wraps.clone(),
            run.findings.len(),
        )
    };
    ensure!(
        has_fatal_finding(&slow) == has_fatal_finding(&fast)
            && (!(is_sound(&slow) || is_sound(&fast)) || summary(&slow) == summary(&fast)),
        "the shortcuts change the run: {} steps and {:?} become {} and {:?}",
        slow.steps,
        slow.findings,
        fast.steps,
        fast.findings
    );
    Ok(())
}

impl Execute {
    pub fn run(self) -> Result<Exit> {
        let toolkit = toolkit::find(self.toolkit.as_deref())?;
        let setup =
            launch_file::read(&self.launch.unwrap_or(self.file.with_extension("launch.toml")))?;
        let name = self.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut flags = flags::normalised(&self.flags, &std::env::current_dir()?);
        flags.push(flags::including(&std::path::absolute(&self.file)?.with_file_name("")));
        flags.extend(self.debug.then(|| "-G".into()));
        let text = files::read_text(&self.file)?;
        let unit =
            Unit { name: name.clone(), text, symbols: setup.symbols(), arch: self.arch, flags };
        let scratch = files::scratch()?;
        let tools = Tools::new(Cache::open(scratch.path())?);
        let compiler = if self.nvrtc { Compiler::Nvrtc } else { Compiler::Nvcc };
        let ptx = tools.compile(&toolkit, compiler, &unit)?.map_err(|log| anyhow!(log))?;
        let plan = setup.plan(&ptx)?;
        let executor = self.run_on.choose(self.arch)?;
        let start = Instant::now();
        let (checked, budget, is_relocated) = (self.checked, self.budget, self.relocated);
        let cubin = tools.assemble(&toolkit, &ptx, (self.arch, &unit.flags), &*executor)?;
        let cubin = cubin.map_err(|log| anyhow!(log))?;
        // Only the interpreter's own interface gives the steps and the findings.
        let run = if cubin.is_empty() {
            let settings = Settings {
                checked,
                budget,
                user_files: vec![name],
                is_relocated,
                ..Settings::default()
            };
            if self.cross_check {
                cross_check(ptx.text.contains("atom."), |fast_paths| {
                    interpreter::run(&ptx, &plan, &Settings { fast_paths, ..settings.clone() })
                })?;
            }
            interpreter::run(&ptx, &plan, &settings)
        } else {
            let options = RunOptions { budget, time: Duration::from_secs(10), is_relocated };
            Run::unchecked(
                executor.run(
                    &Code { ptx: &ptx, cubin: &cubin, toolkit: &toolkit },
                    &plan,
                    options,
                )?,
                0,
            )
        };
        let seconds = start.elapsed().as_secs_f64();
        cancel::check()?;
        let (outcome, detail) = match &run.outcome {
            Outcome::Finished { printed, .. } => ("finished", &printed[..]),
            Outcome::Trapped(_, why) => ("trapped", &why[..]),
            Outcome::TimedOut => ("endless", ""),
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
            "rescheduled": run.rescheduled.results.len(), "unwritten": unwritten,
            "has_unfinished_schedule": run.rescheduled.has_unfinished_run,
            "unspecified": Vec::from_iter(run.unspecified.keys()),
        });
        answer!("{report:#}")?;
        Ok(Exit::Success)
    }
}
