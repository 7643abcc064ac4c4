//! The parent's side: starts workers on demand, and replaces those that have failed.

use super::slots::Slots;
use super::{COMMAND, Reply, Request, decode, encode};
use crate::ptx::launch::Outcome;
use crate::support::cancel::{self, TICK};
use crate::support::exit::Interrupted;
use crate::support::files;
use crate::support::process::{self, Group};
use anyhow::{Result, bail, ensure};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A worker is replaced after this many requests, because NVRTC's memory grows with use.
const MAX_REQUESTS: usize = 2000;
const START_TIMEOUT: Duration = Duration::from_secs(120);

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
        let (socket, child_socket) = UnixStream::pair()?;
        let (stdout, scratch) = (tempfile::tempfile()?, files::scratch()?);
        // This path stays valid if the binary is replaced during a long run.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("reduce").arg(COMMAND).arg(scratch.path()).current_dir(&scratch);
        command
            .stdin(OwnedFd::from(child_socket))
            .stdout(stdout.try_clone()?)
            .stderr(Stdio::null());
        let (child, group) = Group::spawn(&mut command)?;
        Ok(Self { group: Some(group), child, socket, stdout, requests: 0, scratch: Some(scratch) })
    }

    fn ask(&mut self, request: &Request, timeout: Duration) -> Result<Response> {
        self.requests += 1;
        if self.socket.write_all(&encode(request)?).is_err() {
            return Ok(Response::Died);
        }
        let start = Instant::now();
        let token = cancel::token();
        self.socket.set_read_timeout(Some(TICK))?;
        loop {
            let peeked = rustix::net::recv(&self.socket, &mut [0u8], rustix::net::RecvFlags::PEEK);
            match peeked.map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    ensure!(!token.is_cancelled(), Interrupted)
                }
                _ => break,
            }
            if start.elapsed() > timeout {
                return Ok(Response::TimedOut);
            }
        }
        self.socket.set_read_timeout(None)?;
        let Ok(mut reply) = decode(&mut self.socket) else { return Ok(Response::Died) };
        match &mut reply {
            Reply::Error(error) => bail!("{error}"),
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

/// A bounded set of identical workers. Callers wait while all of them are busy.
pub struct Pool {
    /// The request that each new worker gets first.
    first_request: Option<Request>,
    workers: Slots<Worker>,
}

impl Pool {
    pub fn new(max_workers: usize, first_request: Option<Request>) -> Self {
        Self { first_request, workers: Slots::new(max_workers) }
    }

    pub fn ask(&self, request: &Request, timeout: Duration) -> Result<Response> {
        cancel::check()?;
        let mut slot = self.workers.take();
        let answer =
            self.start_if_empty(&mut slot.held).and_then(|worker| worker.ask(request, timeout));
        let is_reusable = match &answer {
            Ok(Response::Reply(Reply::Ran(outcome))) => matches!(outcome, Outcome::Finished { .. }),
            Ok(Response::Reply(_)) => true,
            _ => false,
        };
        slot.held.take_if(|worker| !is_reusable || worker.requests >= MAX_REQUESTS);
        answer
    }

    fn start_if_empty<'a>(&self, slot: &'a mut Option<Worker>) -> Result<&'a mut Worker> {
        match slot {
            Some(worker) => Ok(worker),
            None => {
                let worker = slot.insert(Worker::start()?);
                if let Some(first_request) = &self.first_request
                    && !matches!(worker.ask(first_request, START_TIMEOUT)?, Response::Reply(_))
                {
                    bail!("a worker process did not start");
                }
                Ok(worker)
            }
        }
    }
}

impl Drop for Pool {
    /// Waits for the workers on another thread, since they are slow to exit, above all on a GPU.
    fn drop(&mut self) {
        let mut idle = self.workers.take_idle();
        for worker in &mut idle {
            (worker.group, worker.scratch) = (None, None);
        }
        drop(std::thread::Builder::new().spawn(|| drop(idle)));
    }
}
