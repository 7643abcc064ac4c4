//! Child processes under a time limit, each in a process group of its own.

mod threads;

pub use threads::{
    STACK_BYTES, begin, has_spare_threads, join_now, map_on_own_threads, on_own_threads,
};

use super::files;
use super::janitor::{self, JanitorMessage};
use crate::support::cancel::{self, TICK};
use crate::support::exit::{Exit, NoAnswer};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, kill_process_group};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// A check keeps this many copies of a launch's buffers: the input, the checked run's, another
/// schedule's, and a result to compare with.
const COPIES_OF_BUFFERS: u64 = 4;
/// The variables that list the compilers' search paths. A relative entry is relative to our working
/// directory, not the compiler's.
pub const SEARCH_PATHS: [&str; 5] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"];
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// With less free space than this, a child's failure is blamed on the disk. cicc crashes on a full
/// disk, and by the time we look, nvcc has freed up to tens of MB of temporary files.
const MIN_FREE_BYTES: u64 = 64 << 20;

/// What `ulimit` lets this process allocate, if it sets a limit.
fn memory_cap() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current).min()
}

/// Returns a clause for an error message if `ulimit` is too low to check buffers of `bytes`.
pub fn lack_of_memory_for(bytes: u64) -> Option<String> {
    let (cap, needed) = (memory_cap()?, bytes.saturating_mul(COPIES_OF_BUFFERS));
    (needed > cap).then(|| {
        format!(
            "which takes about {} to check, and `ulimit` allows {}",
            ByteSize(needed),
            ByteSize(cap)
        )
    })
}

/// Rust aborts when an allocation fails. Under a `ulimit` that is not a bug, so this turns the
/// abort into an ordinary error exit.
pub fn exit_when_out_of_memory() -> Result<()> {
    if memory_cap().is_some() {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(
            signal_hook::consts::SIGABRT,
            Exit::Usage as i32,
            always,
        )?;
    }
    Ok(())
}

/// The process group of a child and its descendants. Dropping this kills them.
pub struct Group(Pid);

impl Group {
    pub fn spawn(command: &mut Command) -> Result<(Child, Self)> {
        tracing::debug!("run {command:?}");
        janitor::mark(command);
        let child = command
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let group = Self(Pid::from_child(&child));
        janitor::tell(&JanitorMessage::GroupBegan(group.0.as_raw_pid()));
        Ok((child, group))
    }

    /// Sends SIGTERM to the child, which must not have been waited for yet.
    pub fn ask_to_stop(&self) {
        let _ = kill_process(self.0, Signal::TERM);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group is usually empty by now, so the error is ignored.
        let _ = kill_process_group(self.0, Signal::KILL);
        janitor::tell(&JanitorMessage::GroupEnded(self.0.as_raw_pid()));
    }
}

pub struct Finished {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    pub fn log(&self) -> String {
        format!("{}{}", self.stdout, self.stderr).trim_end().to_owned()
    }
}

/// Returns a command that runs in `folder`. Its temporary files go there too, so that none are left
/// behind if it is killed.
pub fn tool_in(folder: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("TMPDIR", folder);
    for name in SEARCH_PATHS {
        let Some(list) = std::env::var_os(name).filter(|list| !list.is_empty()) else { continue };
        let here = std::env::current_dir().unwrap_or_default();
        let absolute = std::env::join_paths(std::env::split_paths(&list).map(|it| here.join(it)));
        command.env(name, absolute.unwrap_or(list));
    }
    command
}

/// Runs `command` until it exits or `limit` passes. A failure with an external cause, such as a
/// full disk or a kill, is returned as an error and not as a result.
pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    cancel::check()?;
    // Output goes to files, since a grandchild that kept a pipe open would block us.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let start = Instant::now();
    let (mut child, group) = Group::spawn(command)?;
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let program = command.get_program().display();
    let written = |file: &File| file.metadata().map_or(0, |file| file.len());
    let status = loop {
        match ended.recv_timeout(TICK) {
            Ok(status) => break Some(status?),
            Err(_) if start.elapsed() > limit => break None,
            Err(_) if written(&stdout).max(written(&stderr)) > MAX_OUTPUT_BYTES => {
                bail!(NoAnswer(format!(
                    "{program} printed more than {} MiB",
                    MAX_OUTPUT_BYTES >> 20
                )))
            }
            Err(_) => cancel::check()?,
        }
    };
    drop(group);
    let elapsed = start.elapsed();
    match status {
        Some(status) => tracing::debug!("{program} ended after {elapsed:.2?} ({status})"),
        None => tracing::debug!("{program} was stopped at its limit of {limit:?}"),
    }
    let run =
        Finished { status, stdout: drain(&mut stdout)?, stderr: drain(&mut stderr)?, elapsed };
    if !run.succeeded() {
        cancel::check()?;
        require_disk_space(&run)?;
        ensure!(
            !status.is_some_and(was_killed),
            NoAnswer(format!(
                "{program} was killed from outside, perhaps for passing --memory-limit"
            ))
        );
    }
    Ok(run)
}

/// Shells and nvcc report a child's signal as the exit code 128 plus the signal's number.
fn was_killed(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP]
        .iter()
        .any(|outside| signal == Some(outside.as_raw()))
}

fn require_disk_space(failed: &Finished) -> Result<()> {
    let folder = std::env::temp_dir();
    let is_full = files::free_bytes_in(&folder) < MIN_FREE_BYTES;
    let messages = ["No space left on device", "Disk quota exceeded"];
    ensure!(
        !is_full && !messages.iter().any(|message| failed.stderr.contains(message)),
        "the disk that holds {} is full; make room, and the same command goes on",
        folder.display()
    );
    Ok(())
}

/// Takes what a child has written to `file`, and leaves the file empty.
pub fn drain(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    file.set_len(0)?;
    file.rewind()?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
