//! Stores the launches of an unmodified application on a GPU, as launch files.

pub mod manifest;
mod options;
pub mod pool;
mod recorder;
mod store;

pub use options::Options;

use super::card::{self, Watcher};
use crate::ptx::Arch;
use crate::support::cancel::{self, TICK};
use crate::toolchain::executor;
use crate::toolchain::toolkit;
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result, anyhow};
use indexmap::IndexSet;
use manifest::Manifest;
use recorder::Recorder;
use rustix::process::{Pid, Signal, kill_process};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// How long an interrupted application has to end by itself, before we pass the signal on.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// A loop that repeats its launches on the same memory would otherwise never reach a limit.
const TIME_FOR_REPEATS: Duration = Duration::from_secs(60);

pub struct Captured {
    pub status: ExitStatus,
    pub manifest: Manifest,
    /// Why a process could not be watched.
    pub unwatchable: IndexSet<String>,
}

pub fn capture(tools: &Tools, options: &Options) -> Result<Captured> {
    let (program, arguments) = options.command.split_first().context("no command is given")?;
    executor::local_gpu(None, Arch::plain(90)).map_err(|error| {
        anyhow!("capture needs a GPU to run the application on: {}", error.root_cause())
    })?;
    let toolkit = toolkit::find(options.toolkit.as_deref())?;
    let cupti = card::find_cupti(options.cupti.as_deref(), &toolkit)?;
    let mut command = Command::new(program);
    let watcher = Watcher::install(tools, &toolkit, &cupti, command.args(arguments))?;
    let recorder = Recorder::new(options, toolkit.root)?;
    let limits = card::Options {
        max_whole_bytes: options.reach,
        reach: options.reach,
        max_bytes_per_launch: options.size_limit,
        limit_name: "--size-limit; raise that, or lower --reach",
        is_for_later: true,
        time_for_repeats: if options.nth.is_some() { Duration::MAX } else { TIME_FOR_REPEATS },
    };
    let (status, mut summary) = watcher.run(&mut command, (&recorder, &limits), wait)?;
    let unwatchable = std::mem::take(&mut summary.unwatchable);
    Ok(Captured { status, manifest: recorder.finish(summary)?, unwatchable })
}

/// The application shares our terminal, and so gets Ctrl-C itself. Other signals reach only us.
fn wait(mut child: Child) -> Result<ExitStatus> {
    let mut last_uncancelled = Some(Instant::now());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if cancel::check().is_ok() {
            last_uncancelled = Some(Instant::now());
        } else if last_uncancelled.take_if(|last| last.elapsed() > GRACE_PERIOD).is_some() {
            kill_process(Pid::from_child(&child), Signal::TERM)?;
        }
        std::thread::sleep(TICK);
    }
}
