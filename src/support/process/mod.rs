//! Child processes under a time limit, each in a process group of its own.

mod threads;

pub use super::janitor;
pub use threads::{
    STACK_BYTES, begin, beside, has_spare_threads, map_on_own_threads, on_own_threads,
};

use super::files;
use super::process_table::Process;
use crate::support::cancel::{self, TICK};
use crate::support::exit::{Exit, NoAnswer};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use janitor::JanitorMessage;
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

/// A check holds a launch's buffers this many times: the input, the checked run's, another
/// schedule's, and a result to compare with.
const COPIES_OF_BUFFERS: u64 = 4;
/// Where compilers look for files. A relative entry is meant from our folder, not from theirs.
pub const SEARCH_PATHS: [&str; 5] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"];
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// With less free space than this, a child's failure is blamed on the disk. cicc crashes on a full one, and nvcc
/// has removed its files, of up to tens of MB, by the time that we look.
const MIN_FREE_BYTES: u64 = 64 << 20;

/// What `ulimit` lets this process allocate, if it sets a limit.
fn memory_cap() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current).min()
}

/// If buffers of `bytes` cannot be checked under `ulimit`, a clause that says so.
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

/// Rust prints a line and aborts when it is refused memory. Under a cap that is no crash of ours.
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

/// A child and all that it starts. Dropping this ends them.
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

    /// Whether all of its processes end by themselves.
    pub fn ends_within(&self, limit: Duration) -> bool {
        let (start, group) = (Instant::now(), self.0.as_raw_pid());
        while Process::all().any(|it| it.group == group) {
            if start.elapsed() > limit || cancel::is_cancelled() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        true
    }

    /// Asks the child, which must not have been waited for, to stop tidily.
    pub fn ask_to_stop(&self) {
        let _ = kill_process(self.0, Signal::TERM);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The group is usually empty by now, which is an error to no one.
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

/// A tool that works in `folder`. Its temporary files go there too, so that a kill leaves none behind.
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

/// Runs `command` to its end or to `limit`. If it fails for an outside reason, such as a full disk or
/// a kill, that is an error and not a result.
pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    cancel::check()?;
    // Files, not pipes: a grandchild that keeps a pipe open would hold us up.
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

/// Shells, and nvcc, pass on a child's signal as 128 more than its number.
fn was_killed(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP]
        .iter()
        .any(|outside| signal == Some(outside.as_raw()))
}

fn require_disk_space(failed: &Finished) -> Result<()> {
    let folder = std::env::temp_dir();
    let is_full = files::free_bytes_in(&folder) < MIN_FREE_BYTES;
    let complaints = ["No space left on device", "Disk quota exceeded"];
    ensure!(
        !is_full && !complaints.iter().any(|first_error| failed.stderr.contains(first_error)),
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
