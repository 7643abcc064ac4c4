//! A second process that cleans up after this one, however this one ends.
//!
//! It reads a pipe that only we hold, so even `kill -9` tells it that we are gone. It then ends
//! what we started and removes our temporary files. Until then it enforces the memory limit.

use super::table::{self, Process};
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

pub const COMMAND: &str = "__janitor";
const PREFIX: &str = "reduce-run-";
/// A file in our folders. A user's own may be named like them.
const MARK: &str = ".reduce-scratch";
const ROUND: Duration = Duration::from_secs(1);
/// A folder that no janitor has touched for this long has lost its janitor too.
const FORSAKEN: Duration = Duration::from_secs(600);

struct Janitor {
    folder: PathBuf,
    child: Mutex<Child>,
}

static JANITOR: OnceLock<Janitor> = OnceLock::new();

/// What the janitor is told, a line for each.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Notice {
    GroupBegan(i32),
    GroupEnded(i32),
    /// In bytes, for each group.
    MemoryLimit(u64),
}

/// Dropping this has the janitor do its work, and waits for it.
pub struct OnDuty(());

pub fn start() -> Result<OnDuty> {
    let prefix = format!("{PREFIX}{}-", std::process::id());
    let name = tempfile::Builder::new().prefix(&prefix).disable_cleanup(true).make(|_| Ok(()))?;
    let folder = name.path().to_owned();
    let mut command = Command::new("/proc/self/exe");
    // With no mark in its environment, it outlasts the janitor of a `reduce` that started us.
    command.arg0("reduce").arg(COMMAND).arg(&folder).env_clear().process_group(0);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // Only now, so that no kill finds the folder without its janitor.
    std::fs::create_dir(&folder)
        .and_then(|()| File::create(folder.join(MARK)))
        .context("cannot make a temporary folder; set TMPDIR to a folder with room")?;
    JANITOR.get_or_init(|| Janitor { folder, child: Mutex::new(child) });
    Ok(OnDuty(()))
}

impl Drop for OnDuty {
    fn drop(&mut self) {
        if let Some(janitor) = JANITOR.get() {
            // Waiting closes its pipe first.
            let _ = janitor.child.lock().unwrap_or_else(PoisonError::into_inner).wait();
        }
    }
}

/// Where temporary files go.
pub fn folder() -> PathBuf {
    JANITOR.get().map_or_else(std::env::temp_dir, |janitor| janitor.folder.clone())
}

pub fn tell(notice: &Notice) {
    if let (Some(janitor), Ok(line)) = (JANITOR.get(), serde_json::to_string(notice))
        && let Some(pipe) = &mut janitor.child.lock().unwrap_or_else(PoisonError::into_inner).stdin
    {
        let _ = pipe.write_all((line + "\n").as_bytes());
    }
}

/// Lets the janitor know the command's offspring, even those that leave its process group.
pub fn mark(command: &mut Command) {
    command.envs(JANITOR.get().map(|janitor| (variable(&janitor.folder), "1")));
}

fn variable(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().replace('-', "_")
}

/// The janitor's side.
pub fn serve(folder: &Path) {
    let (sender, notices) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.flat_map(|line| serde_json::from_str(&line)).try_for_each(|n| sender.send(n))
    });
    remove_forsaken(&folder.with_file_name(""));
    let machine = rustix::system::sysinfo();
    let mut limit = machine.totalram * u64::from(machine.mem_unit) / 2;
    let (mut groups, mut last_round) = (Vec::new(), Instant::now());
    loop {
        match notices.recv_timeout(ROUND) {
            Ok(Notice::GroupBegan(group)) => groups.push(group),
            Ok(Notice::GroupEnded(group)) => groups.retain(|&other| other != group),
            Ok(Notice::MemoryLimit(bytes)) => limit = bytes,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if last_round.elapsed() >= ROUND {
            last_round = Instant::now();
            let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
            end_the_greedy(&groups, limit);
        }
    }
    groups.into_iter().for_each(end_group);
    // A process that is being killed may still start another, or write one more file.
    for _ in 0..100 {
        let has_found_any = end_the_marked(&format!("{}=1", variable(folder)));
        let _ = std::fs::remove_dir_all(folder);
        if !has_found_any && !folder.exists() {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn end_group(group: i32) {
    let _ = Pid::from_raw(group).map(|group| kill_process_group(group, Signal::KILL));
}

/// A limit on the address space would not do: CUDA reserves terabytes, and a compiler that is
/// refused memory looks like one that has crashed.
fn end_the_greedy(groups: &[i32], limit: u64) {
    let mut used = HashMap::<i32, u64>::new();
    for process in table::pids().filter_map(Process::read) {
        *used.entry(process.group).or_default() += process.resident_bytes;
    }
    let is_greedy = |group: &i32| used.get(group).is_some_and(|&bytes| bytes > limit);
    groups.iter().copied().filter(is_greedy).for_each(end_group);
}

fn end_the_marked(setting: &str) -> bool {
    let marked = table::pids().filter(|&pid| table::has_in_environment(pid, setting));
    marked.filter_map(Pid::from_raw).filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count()
        > 0
}

/// What a power cut leaves, or a scheduler that kills a whole job at once.
fn remove_forsaken(temporary: &Path) {
    for entry in temporary.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let owner = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-')?.0.parse().ok());
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_ours = || entry.path().join(MARK).is_file();
        if owner.is_some_and(|pid| Process::read(pid).is_none())
            && age() > Some(FORSAKEN)
            && is_ours()
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
