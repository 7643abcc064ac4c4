//! Records launches from an unmodified application on a GPU, as launch files.

mod find_ptx;
mod hooks;
pub mod manifest;
mod memory;
mod options;
pub mod pool;
mod requests;
mod session;
mod snapshot;
mod store;

use super::nvrtc::NvrtcWatcher;
use super::server::Listener;
use crate::support::sync;
pub use hooks::glibc_that_hides_nvrtc;
pub use options::Options;

use crate::ptx::Arch;
use crate::support::cancel::{self, TICK};
use crate::support::files;
use crate::toolchain::executor;
use crate::toolchain::toolkit;
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result, anyhow};
use manifest::Manifest;
use rustix::process::{Pid, Signal, kill_process};
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How long an interrupted application has to end by itself, before we pass the signal on.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

pub struct Captured {
    pub status: ExitStatus,
    pub manifest: Manifest,
    /// Why a process could not be watched.
    pub unwatchable: Vec<String>,
}

pub fn capture(tools: &Tools, options: &Options) -> Result<Captured> {
    let (program, arguments) = options.command.split_first().context("no command is given")?;
    executor::local_gpu(None, Arch::plain(90)).map_err(|error| {
        anyhow!("capture needs a GPU to run the application on: {}", error.root_cause())
    })?;
    let toolkit = toolkit::find(options.toolkit.as_deref())?;
    let cupti = toolkit::find_cupti(options.cupti.as_deref(), Some(&toolkit))?;
    let folder = files::scratch()?;
    let mut command = Command::new(program);
    hooks::install(tools, &toolkit, &cupti, folder.path(), command.args(arguments))?;
    let (listener, nvrtc) = (Listener::new()?, NvrtcWatcher::new()?);
    command.env("REDUCE_CAPTURE_SOCKET", &listener.name);
    nvrtc.install(tools, &toolkit, folder.path(), &mut command)?;

    let session = Mutex::new(session::Session::new(options, &nvrtc)?);
    let child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
    // A daemon that the application leaves behind goes on without us.
    let serve = |channel, _| session::serve(channel, &session);
    let status = listener.serve_during(serve, || nvrtc.watch_during(|| wait(child)))?;
    let (manifest, unwatchable) = sync::into_inner(session).finish()?;
    Ok(Captured { status, manifest, unwatchable })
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
