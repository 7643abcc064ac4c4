//! Allows one run at a time in a folder. The lock is a file with a heartbeat, since NFS may not
//! support file locks.
//!
//! A holder on this machine is looked up in the process table. For a holder on another machine we
//! watch the heartbeat, so the two clocks need not agree.

use crate::support::cancel::{self, TICK};
use crate::support::output::remark;
use crate::support::process_table::Process;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

/// Every lock's name begins with this.
pub const NAME: &str = ".reduce-lock";
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A holder with no heartbeat for this long is considered dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(60);
/// A heartbeat this old is stale without waiting for another: clocks do not differ by so much.
const STALE_AGE: Duration = Duration::from_secs(3600);
/// How long a holder that has just been killed may take to end.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

pub struct Lock {
    path: PathBuf,
    holder: Holder,
    _heartbeat: mpsc::Sender<()>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    host: String,
    /// Identifies the boot and the PID namespace to which `pid` belongs.
    machine: String,
    pid: i32,
    started: Option<u64>,
}

impl Holder {
    fn current() -> Self {
        let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
        let container = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let pid = rustix::process::getpid().as_raw_pid();
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            machine: format!("{} {}", boot.trim(), container.display()),
            pid,
            started: Process::read(pid).map(|process| process.started),
        }
    }

    fn of(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    fn is_alive(&self, path: &Path) -> Result<bool> {
        let current = Self::current();
        if (&self.host, &self.machine) == (&current.host, &current.machine) {
            let has_ended = || Process::read(self.pid).map(|found| found.started) != self.started;
            return Ok(!happens_within(TIME_TO_EXIT, has_ended)?);
        }
        // Opening the file bypasses NFS's attribute cache.
        let last_beat = || File::open(path).ok()?.metadata().ok()?.modified().ok();
        let first = last_beat();
        if first.is_none_or(|beat| beat.elapsed().is_ok_and(|age| age > STALE_AGE)) {
            return Ok(false);
        }
        remark!("waiting to see whether process {} on {} still runs", self.pid, self.host);
        Ok(happens_within(HEARTBEAT_TIMEOUT, || last_beat() != first)? && last_beat().is_some())
    }
}

fn happens_within(limit: Duration, has_happened: impl Fn() -> bool) -> Result<bool> {
    let start = Instant::now();
    while !has_happened() {
        if start.elapsed() > limit {
            return Ok(false);
        }
        cancel::check()?;
        std::thread::sleep(TICK);
    }
    Ok(true)
}

/// Fails if someone holds the lock at `path`. An abandoned lock is removed.
pub fn require_free(path: &Path) -> Result<()> {
    let holder = Holder::of(path);
    if let Some(holder @ Holder { pid, host, .. }) = &holder
        && holder.is_alive(path)?
    {
        bail!(
            "another reduce (process {pid} on {host}) is using {}; wait for it, or name another folder with -o",
            path.parent().unwrap_or(path).display()
        );
    }
    // If two runs find the lock abandoned, the second must not remove the first one's new lock.
    let mut takeover = path.as_os_str().to_owned();
    takeover.push(".heir");
    let _takeover = Lock::take_at(takeover.into())?;
    if Holder::of(path) == holder
        && let Err(error) = std::fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error).with_context(|| format!("cannot remove {}", path.display()));
    }
    Ok(())
}

impl Lock {
    pub fn take(folder: &Path) -> Result<Self> {
        Self::take_at(folder.join(NAME))
    }

    pub fn take_at(path: PathBuf) -> Result<Self> {
        let (folder, holder) = (path.parent().unwrap_or(Path::new(".")), Holder::current());
        let cannot_write =
            || format!("cannot write in {}; name another folder with -o", folder.display());
        let file = loop {
            // The file is complete before it gets its name, so that every lock names its holder.
            let mut ours =
                crate::support::files::temporary_beside(&path, 0o666).with_context(cannot_write)?;
            ours.write_all(&serde_json::to_vec(&holder)?).with_context(cannot_write)?;
            ours.as_file().sync_data().with_context(cannot_write)?;
            match ours.persist_noclobber(&path).map_err(|refused| refused.error) {
                Ok(file) => break file,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => require_free(&path)?,
                Err(error) => return Err(error).with_context(cannot_write),
            }
        };
        let (heartbeat, stopped) = mpsc::channel();
        let (watched, current) = (path.clone(), holder.clone());
        std::thread::spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
                // A run that was suspended for long may have been taken for dead.
                if Holder::of(&watched).is_some_and(|holder| holder != current) {
                    remark!("reduce: another run has taken over {}", watched.display());
                    return cancel::shut_down();
                }
            }
        });
        Ok(Self { path, holder, _heartbeat: heartbeat })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if Holder::of(&self.path).as_ref() == Some(&self.holder) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_locked_by(holder: &Holder) -> (tempfile::TempDir, File) {
        let folder = tempfile::tempdir().unwrap();
        let file = File::create(folder.path().join(NAME)).unwrap();
        serde_json::to_writer(&file, holder).unwrap();
        (folder, file)
    }

    #[test]
    fn one_of_many_takes_over_from_a_process_whose_number_was_reused() {
        let (folder, _) = folder_locked_by(&Holder { started: Some(0), ..Holder::current() });
        let locks: Vec<_> = std::thread::scope(|scope| {
            let takers: Vec<_> =
                (0..4).map(|_| scope.spawn(|| Lock::take(folder.path()))).collect();
            takers.into_iter().filter_map(|taker| taker.join().unwrap().ok()).collect()
        });
        assert_eq!(locks.len(), 1);
    }

    #[test]
    fn a_remote_holder_keeps_the_lock_while_its_heartbeat_continues() {
        let (folder, file) =
            folder_locked_by(&Holder { host: "node7".into(), ..Holder::current() });
        std::thread::scope(|scope| {
            let taker = scope.spawn(|| Lock::take(folder.path()).err().unwrap().to_string());
            while !taker.is_finished() {
                file.set_modified(SystemTime::now()).unwrap();
                std::thread::sleep(TICK);
            }
            assert!(taker.join().unwrap().contains("on node7"));
        });
        file.set_modified(SystemTime::now() - 2 * STALE_AGE).unwrap();
        Lock::take(folder.path()).unwrap();
    }
}
