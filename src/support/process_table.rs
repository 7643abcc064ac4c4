//! Reads this machine's processes from `/proc`.

use procfs::WithCurrentSystemInfo;
use procfs::process::{self, ProcState};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::time::Duration;

/// A live process. A zombie does not count.
pub struct Process {
    pub group: i32,
    pub session: i32,
    /// The start time in ticks since boot, which distinguishes a later process with the same id.
    pub started: u64,
    pub resident_bytes: u64,
}

fn entries() -> impl Iterator<Item = process::Process> {
    process::all_processes().into_iter().flatten().flatten()
}

/// The ids of the processes whose environment gives `variable` this value.
pub fn pids_with(variable: &str, value: &str) -> impl Iterator<Item = i32> {
    let has_it = move |entry: &process::Process| {
        entry.environ().is_ok_and(|all| all.get(OsStr::new(variable)).is_some_and(|it| it == value))
    };
    entries().filter(has_it).map(|entry| entry.pid)
}

/// Kills those processes, and any that one of them starts while it is being killed.
pub fn kill_all_with(variable: &str, value: &str) {
    while let ids @ [_, ..] = &Vec::from_iter(pids_with(variable, value))[..] {
        for id in ids.iter().filter_map(|&id| Pid::from_raw(id)) {
            // It may have ended by now.
            let _ = kill_process(id, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Process {
    pub fn all() -> impl Iterator<Item = Self> {
        entries().filter_map(|entry| Self::of(&entry))
    }

    pub fn read(pid: i32) -> Option<Self> {
        Self::of(&process::Process::new(pid).ok()?)
    }

    fn of(entry: &process::Process) -> Option<Self> {
        let stat = entry.stat().ok()?;
        if matches!(stat.state(), Ok(ProcState::Zombie | ProcState::Dead)) {
            return None;
        }
        Some(Self {
            group: stat.pgrp,
            session: stat.session,
            started: stat.starttime,
            resident_bytes: stat.rss_bytes().get(),
        })
    }
}
