//! One run at a time in a folder. It is a file with a heartbeat, since NFS may have no locks.

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, test_kill_process};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// A holder that has been silent for this long is gone.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Lock {
    path: PathBuf,
    _heart: mpsc::Sender<()>,
}

fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn is_abandoned(path: &Path, holder: &str) -> bool {
    let is_silent = path
        .metadata()
        .and_then(|file| file.modified())
        .is_ok_and(|beat| beat.elapsed().is_ok_and(|age| age > SILENCE));
    let pid = holder
        .strip_suffix(&format!(" on {}", this_host()))
        .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    is_silent || pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}

impl Lock {
    pub fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(".reduce-lock");
        let cannot_write =
            || format!("cannot write in {}; name another folder with -o", folder.display());
        // Whole before it has its name, so that a holder killed early leaves no nameless lock.
        let mut mine = tempfile::Builder::new()
            .prefix(".reduce-")
            .tempfile_in(folder)
            .with_context(cannot_write)?;
        write!(mine, "{} on {}", std::process::id(), this_host())?;
        let file: File = loop {
            match mine.persist_noclobber(&path) {
                Ok(file) => break file,
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => {
                    let holder = std::fs::read_to_string(&path).unwrap_or_default();
                    if !is_abandoned(&path, &holder) {
                        bail!(
                            "another reduce (process {holder}) is using {}; wait for it, or name another folder with -o",
                            folder.display()
                        );
                    }
                    std::fs::remove_file(&path).with_context(cannot_write)?;
                    mine = refused.file;
                }
                Err(refused) => return Err(refused.error).with_context(cannot_write),
            }
        };
        let (heart, stopped) = mpsc::channel();
        std::thread::spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        });
        Ok(Self { path, _heart: heart })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
