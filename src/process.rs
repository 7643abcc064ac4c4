//! Child processes under a time limit, each in a process group of its own, and Ctrl-C.

use crate::exit::Stop;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

/// How often a wait looks up to see whether it was interrupted.
pub const TICK: Duration = Duration::from_millis(50);
const MOST_OUTPUT: u64 = 256 << 20;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The first signal asks for a tidy stop; the second ends the process at once.
pub fn catch_interrupts() -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 130, INTERRUPTED.clone())?;
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn stop_if_interrupted() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Stop::Interrupted.into()) } else { Ok(()) }
}

/// A child and all that it starts. Dropping this ends them.
pub struct Group(Pid);

impl Group {
    pub fn spawn(command: &mut Command) -> Result<(Child, Self)> {
        let child = command
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let group = Self(Pid::from_child(&child));
        Ok((child, group))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group is usually empty by now, which is an error to no one.
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

pub struct Finished {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    pub fn log(&self) -> String {
        format!("{}{}", self.stdout, self.stderr).trim_end().to_owned()
    }
}

pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    stop_if_interrupted()?;
    // Files, not pipes: a grandchild that keeps a pipe open would hold us up.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let (mut child, group) = Group::spawn(command)?;
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let status = loop {
        match ended.recv_timeout(TICK) {
            Ok(status) => break Some(status?),
            Err(_) if start.elapsed() > limit => break None,
            Err(_) => stop_if_interrupted()?,
        }
    };
    drop(group);
    let took = start.elapsed();
    Ok(Finished { status, stdout: drain(&mut stdout)?, stderr: drain(&mut stderr)?, took })
}

/// Takes what a child has written to `file`, and leaves the file empty.
pub fn drain(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT).read_to_end(&mut bytes)?;
    file.set_len(0)?;
    file.rewind()?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
