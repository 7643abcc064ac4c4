//! The janitor: a second process that cleans up after this one, however this one ends.
//!
//! The janitor reads a pipe that only we write to, so it notices our exit even after `kill -9`. It
//! then kills our child processes and removes our temporary files. Until then it enforces the
//! memory limit.

use super::process_table::{self, Process};
use crate::support::sync;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

pub const COMMAND: &str = "__janitor";
const PREFIX: &str = "reduce-run-";
/// Marks a temporary folder as ours, since a user's folder could have a similar name.
const MARKER_FILE: &str = ".reduce-scratch";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A live janitor touches its folder regularly, so a folder this old has been abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

struct Janitor {
    folder: PathBuf,
    child: Mutex<Child>,
}

static JANITOR: OnceLock<Janitor> = OnceLock::new();

/// A message to the janitor, sent as one line of JSON.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum JanitorMessage {
    GroupBegan(i32),
    GroupEnded(i32),
    /// The maximum bytes that one process group may use.
    MemoryLimit(u64),
}

/// Dropping this makes the janitor clean up, and waits for it to finish.
pub struct JanitorGuard(());

pub fn start() -> Result<JanitorGuard> {
    let prefix = format!("{PREFIX}{}-", std::process::id());
    let name = tempfile::Builder::new().prefix(&prefix).disable_cleanup(true).make(|_| Ok(()))?;
    let folder = name.path().to_owned();
    let mut command = Command::new("/proc/self/exe");
    // The janitor gets an empty environment, so that the janitor of a parent `reduce` does not kill
    // it.
    command.arg0("reduce").arg(COMMAND).arg(&folder).env_clear().process_group(0);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // The folder is made only now, so that it never exists without a janitor.
    std::fs::create_dir(&folder)
        .and_then(|()| File::create(folder.join(MARKER_FILE)))
        .context("cannot make a temporary folder; set TMPDIR to a folder with room")?;
    JANITOR.get_or_init(|| Janitor { folder, child: Mutex::new(child) });
    Ok(JanitorGuard(()))
}

impl Drop for JanitorGuard {
    fn drop(&mut self) {
        if let Some(janitor) = JANITOR.get() {
            // `wait` first closes the pipe, which tells the janitor to clean up.
            let _ = sync::lock(&janitor.child).wait();
        }
    }
}

/// Where temporary files go.
pub fn folder() -> PathBuf {
    JANITOR.get().map_or_else(std::env::temp_dir, |janitor| janitor.folder.clone())
}

pub fn tell(message: &JanitorMessage) {
    if let (Some(janitor), Ok(line)) = (JANITOR.get(), serde_json::to_string(message))
        && let Some(pipe) = &mut sync::lock(&janitor.child).stdin
    {
        let _ = pipe.write_all((line + "\n").as_bytes());
    }
}

/// Sets an environment variable by which the janitor knows the command's descendants, even those
/// that leave its process group.
pub fn mark(command: &mut Command) {
    command.envs(JANITOR.get().map(|janitor| (variable(&janitor.folder), "1")));
}

fn variable(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().replace('-', "_")
}

/// The main loop of the janitor process.
pub fn serve(folder: &Path) {
    let (sender, messages) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.flat_map(|line| serde_json::from_str(&line)).try_for_each(|n| sender.send(n))
    });
    remove_abandoned_folders(&folder.with_file_name(""));
    let machine = rustix::system::sysinfo();
    let mut limit = machine.totalram * u64::from(machine.mem_unit) / 2;
    let (mut groups, mut last_poll) = (Vec::new(), Instant::now());
    loop {
        match messages.recv_timeout(POLL_INTERVAL) {
            Ok(JanitorMessage::GroupBegan(group)) => groups.push(group),
            Ok(JanitorMessage::GroupEnded(group)) => groups.retain(|&other| other != group),
            Ok(JanitorMessage::MemoryLimit(bytes)) => limit = bytes,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if last_poll.elapsed() >= POLL_INTERVAL {
            last_poll = Instant::now();
            let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
            kill_groups_over(&groups, limit);
        }
    }
    groups.into_iter().for_each(kill_group);
    // A process that is being killed may still start another, or write one more file.
    for _ in 0..100 {
        let has_found_any = kill_descendants(&variable(folder));
        let _ = std::fs::remove_dir_all(folder);
        if !has_found_any && !folder.exists() {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn kill_group(group: i32) {
    let _ = Pid::from_raw(group).map(|group| kill_process_group(group, Signal::KILL));
}

/// Kills the groups whose resident memory exceeds `limit`. An address-space limit would not work:
/// CUDA reserves terabytes, and a compiler that is refused memory looks as if it had crashed.
fn kill_groups_over(groups: &[i32], limit: u64) {
    let mut used = HashMap::<i32, u64>::new();
    for process in Process::all() {
        *used.entry(process.group).or_default() += process.resident_bytes;
    }
    let is_over = |group: &i32| used.get(group).is_some_and(|&bytes| bytes > limit);
    groups.iter().copied().filter(is_over).for_each(kill_group);
}

/// Kills the processes that have inherited `variable`. Returns whether there were any.
fn kill_descendants(variable: &str) -> bool {
    let pids = process_table::pids_with(variable, "1").filter_map(Pid::from_raw);
    pids.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() > 0
}

/// Removes the folders left by a power cut, or by a scheduler that killed a janitor with its job.
fn remove_abandoned_folders(temporary: &Path) {
    for entry in temporary.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let owner = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-')?.0.parse().ok());
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_ours = || entry.path().join(MARKER_FILE).is_file();
        if owner.is_some_and(|pid| Process::read(pid).is_none())
            && age() > Some(ABANDONED_AFTER)
            && is_ours()
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
