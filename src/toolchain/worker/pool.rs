//! The parent's side: starts workers as they are needed, and replaces the ones that are spoilt.

use super::slots::Slots;
use super::{COMMAND, Reply, Request, frame, unframe};
use crate::ptx::launch::Outcome;
use crate::support::cancel::{self, TICK};
use crate::support::files;
use crate::support::process::{self, Group};
use anyhow::{Result, bail};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// NVRTC's memory grows with use.
const MOST_REQUESTS: usize = 2000;
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(serde::Serialize, serde::Deserialize)]
pub enum Response {
    Reply(Reply),
    TimedOut,
    Died,
}

struct Worker {
    group: Option<Group>,
    child: Child,
    socket: UnixStream,
    stdout: File,
    requests: usize,
    scratch: Option<tempfile::TempDir>,
}

impl Worker {
    fn start() -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (stdout, scratch) = (tempfile::tempfile()?, files::scratch()?);
        // This path stays good if the binary is replaced during a long run.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("reduce").arg(COMMAND).arg(scratch.path()).current_dir(&scratch);
        command.stdin(OwnedFd::from(theirs)).stdout(stdout.try_clone()?).stderr(Stdio::null());
        let (child, group) = Group::spawn(&mut command)?;
        Ok(Self { group: Some(group), child, socket, stdout, requests: 0, scratch: Some(scratch) })
    }

    fn ask(&mut self, request: &Request, limit: Duration) -> Result<Response> {
        self.requests += 1;
        if self.socket.write_all(&frame(request)?).is_err() {
            return Ok(Response::Died);
        }
        let start = Instant::now();
        self.socket.set_read_timeout(Some(TICK))?;
        loop {
            let peeked = rustix::net::recv(&self.socket, &mut [0u8], rustix::net::RecvFlags::PEEK);
            match peeked.map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => cancel::check()?,
                _ => break,
            }
            if start.elapsed() > limit {
                return Ok(Response::TimedOut);
            }
        }
        self.socket.set_read_timeout(None)?;
        let Ok(mut reply) = unframe(&mut self.socket) else { return Ok(Response::Died) };
        match &mut reply {
            Reply::Trouble(trouble) => bail!("{trouble}"),
            Reply::Ran(Outcome::Finished { printed, .. }) => {
                *printed = process::drain(&mut self.stdout)?
            }
            _ => {}
        }
        Ok(Response::Reply(reply))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.group.take());
        let _ = self.child.wait();
    }
}

/// Workers of one sort. Callers wait while `most` of them are busy.
pub struct Pool {
    /// What each new worker is asked first.
    greeting: Option<Request>,
    workers: Slots<Worker>,
}

impl Pool {
    pub fn new(most: usize, greeting: Option<Request>) -> Self {
        Self { greeting, workers: Slots::new(most) }
    }

    pub fn ask(&self, request: &Request, limit: Duration) -> Result<Response> {
        cancel::check()?;
        let mut slot = self.workers.take();
        let answer = self.hire(&mut slot.held).and_then(|worker| worker.ask(request, limit));
        let sound = match &answer {
            Ok(Response::Reply(Reply::Ran(outcome))) => matches!(outcome, Outcome::Finished { .. }),
            Ok(Response::Reply(_)) => true,
            _ => false,
        };
        slot.held.take_if(|worker| !sound || worker.requests >= MOST_REQUESTS);
        answer
    }

    fn hire<'a>(&self, slot: &'a mut Option<Worker>) -> Result<&'a mut Worker> {
        match slot {
            Some(worker) => Ok(worker),
            None => {
                let worker = slot.insert(Worker::start()?);
                if let Some(greeting) = &self.greeting
                    && !matches!(worker.ask(greeting, START_LIMIT)?, Response::Reply(_))
                {
                    bail!("a worker process did not start");
                }
                Ok(worker)
            }
        }
    }
}

impl Drop for Pool {
    /// A worker is slow to end, above all on a GPU, and nothing needs to wait for that.
    fn drop(&mut self) {
        let mut idle = self.workers.take_idle();
        for worker in &mut idle {
            (worker.group, worker.scratch) = (None, None);
        }
        drop(std::thread::Builder::new().spawn(|| drop(idle)));
    }
}
