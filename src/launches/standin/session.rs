//! Starts a command, serves each of its processes, and sums up how it ended.

use super::backend::{Backend, Gap};
use super::device::Device;
use super::process::Process;
use super::rejections::Rejections;
use super::requests::Request;
use super::stdin::Stdin;
use crate::launches::callers::ProcessInfo;
use crate::launches::channel::Channel;
use crate::launches::error::RecordingError;
use crate::launches::server::{self, Listener, Reply, RequestHandler};
use crate::support::output::remark;
use crate::support::sync;
use crate::support::{cancel, janitor, process, process_table};
use anyhow::{Context, Result};
use indexmap::IndexSet;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::HashMap;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const SOCKET_VARIABLE: &str = "REDUCE_STANDIN_SOCKET";
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long the command's other processes have to end, once it has.
const EXIT_TIME_LIMIT: Duration = Duration::from_secs(2);
/// With no time limit, a test counts as hung once no process has called CUDA for this long.
const MAX_IDLE_TIME: Duration = Duration::from_secs(300);

/// What becomes of the command's standard streams.
#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    Inherited,
    /// Like `Inherited`, but our stdout is for a program to read, so the command's goes to stderr.
    OutputToStderr,
    /// It reads our input if it can, and its output is kept for messages.
    Captured,
}

pub struct Ended {
    /// `None` if we stopped the command or one of its processes.
    pub status: Option<ExitStatus>,
    pub launches: usize,
    /// With `Streams::Captured`: stdout and stderr, including what kernels printed.
    pub output: String,
    pub rejections: Rejections,
    pub gaps: IndexSet<Gap>,
}

struct Session<'a> {
    backend: &'a dyn Backend,
    device: Device,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The connected processes, each with the end of its latest request, or `None` during one.
    processes: HashMap<i32, (Arc<ProcessInfo>, Option<Instant>)>,
    launches: usize,
    rejections: Rejections,
    gaps: IndexSet<Gap>,
    has_stopped_a_process: bool,
    is_stopping: bool,
    /// Our own failure, which ends the run.
    failure: Option<anyhow::Error>,
}

struct Connection<'s, 'a> {
    session: &'s Session<'a>,
    process: Process<'a>,
}

/// `command` must have been given the stand-in library.
pub fn run(
    backend: &dyn Backend,
    device: Device,
    command: &mut Command,
    streams: Streams,
) -> Result<Ended> {
    let (listener, mut captured) = (Listener::new()?, None);
    command.env(SOCKET_VARIABLE, &listener.name);
    if streams == Streams::OutputToStderr {
        command.stdout(std::io::stderr());
    }
    let (child, _group) = if streams == Streams::Captured {
        let (stdin, output) = captured.insert((Stdin::for_next_run()?, tempfile::tempfile()?));
        command.stdin(stdin.file()?).stdout(output.try_clone()?).stderr(output.try_clone()?);
        process::Group::spawn(command.env("REDUCE_LINE_BUFFERED", "1"))
            .map(|(child, group)| (child, Some(group)))?
    } else {
        // It stays in our process group, so that it can use the terminal.
        tracing::debug!("run {command:?}");
        janitor::mark(command);
        (
            command
                .spawn()
                .with_context(|| format!("cannot start {}", command.get_program().display()))?,
            None,
        )
    };
    let (session, root) = (Session { backend, device, state: Mutex::default() }, child.id() as i32);
    let status = listener.serve_during(
        |channel, id| session.serve(channel, Arc::new(ProcessInfo::read(id, id == root))),
        || session.supervise(child, &listener.name),
    );
    let State { launches, rejections, mut gaps, has_stopped_a_process, failure, .. } =
        sync::into_inner(session.state);
    if !gaps.contains(&Gap::TimeLimit) {
        failure.map_or(Ok(()), Err)?;
        cancel::check()?;
    }
    let mut output = String::new();
    if let Some((mut stdin, mut file)) = captured {
        output = process::drain(&mut file)?;
        gaps.extend(stdin.was_missed().then_some(Gap::MissedInput));
    }
    Ok(Ended {
        status: status?.filter(|_| !has_stopped_a_process),
        launches,
        output,
        rejections,
        gaps,
    })
}

fn kill(id: i32) {
    // It may have ended by now.
    let _ = Pid::from_raw(id).map(|id| kill_process(id, Signal::KILL));
}

impl<'a> Session<'a> {
    fn state(&self) -> MutexGuard<'_, State> {
        sync::lock(&self.state)
    }

    /// Serves one connection until it closes, or until the process has to be stopped.
    fn serve(&self, channel: Channel, info: Arc<ProcessInfo>) {
        let process = Process::new(self.backend, self.device, info.clone(), channel);
        let mut connection = Connection { session: self, process };
        let error = server::serve(&mut connection).err();
        let Process { launches, rejections, races, host_functions, .. } = connection.process;
        let mut state = self.state();
        // A process opens a second connection to say why it stops.
        if state.processes.get(&info.id).is_some_and(|(known, _)| Arc::ptr_eq(known, &info)) {
            state.processes.remove(&info.id);
        }
        state.launches += launches;
        state.rejections.append(rejections);
        state.gaps.extend(races.has_unchecked_overlap.then_some(Gap::UncheckedOverlap));
        state.gaps.extend(host_functions.has_assumed_a_wait.then_some(Gap::AssumedWait));
        let gap = match error.map(anyhow::Error::downcast) {
            None | Some(Ok(RecordingError::Disconnected)) => return,
            Some(Ok(RecordingError::ForeignDriver(file))) => {
                state.gaps.insert(Gap::ForeignDriver(file));
                return;
            }
            Some(Ok(RecordingError::ForeignRuntime(file))) => Some(Gap::ForeignRuntime(file)),
            Some(Ok(RecordingError::NotCovered(what))) => {
                if !info.is_root {
                    remark!(
                        "reduce: stopping `{}`: the stand-in for CUDA does not cover {what}",
                        info.command_line
                    );
                }
                Some(Gap::NotCovered { what, process: info.command_line.clone() })
            }
            Some(Ok(RecordingError::ProcessStopped)) => None,
            Some(Ok(RecordingError::AllStopped)) => {
                state.is_stopping = true;
                None
            }
            Some(Err(error)) => {
                state.failure.get_or_insert(error);
                state.is_stopping = true;
                None
            }
        };
        state.gaps.extend(gap);
        state.has_stopped_a_process = true;
    }

    /// Waits for the command, and then stops whatever is left of it. Returns `None` if it did not end
    /// by itself.
    fn supervise(&self, mut child: Child, socket: &str) -> Result<Option<ExitStatus>> {
        let status = self.wait(&mut child);
        let descendants = || Vec::from_iter(process_table::pids_with(SOCKET_VARIABLE, socket));
        if matches!(status, Ok(Some(_))) {
            // A daemon has left our session. It matters only if it uses CUDA.
            // A session's id is 0 in some containers, which `rustix::process::getsid` cannot return.
            let session = |id| process_table::Process::read(id).map(|it| it.session);
            let own_session = session(std::process::id() as i32);
            let is_no_daemon = |id| session(id).is_some_and(|it| Some(it) == own_session);
            let has_survivors = || {
                !self.state().processes.is_empty() || descendants().into_iter().any(is_no_daemon)
            };
            let since = Instant::now();
            while has_survivors() && !cancel::is_cancelled() && !self.state().is_stopping {
                if since.elapsed() > EXIT_TIME_LIMIT
                    && self
                        .idle_since()
                        .is_none_or(|idle| idle.is_some_and(|it| it.elapsed() > EXIT_TIME_LIMIT))
                {
                    self.state().gaps.insert(Gap::Outlived);
                    break;
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        kill(child.id() as i32);
        process_table::kill_all_with(SOCKET_VARIABLE, socket);
        child.wait()?;
        status
    }

    /// `None` if no process is connected. Otherwise the end of the latest request, unless one is under way.
    fn idle_since(&self) -> Option<Option<Instant>> {
        let times = Vec::from_iter(self.state().processes.values().map(|it| it.1));
        (!times.is_empty())
            .then(|| times.into_iter().collect::<Option<Vec<_>>>()?.into_iter().max())
    }

    fn wait(&self, child: &mut Child) -> Result<Option<ExitStatus>> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            let (deadline, idle_since) = (self.backend.deadline(), self.idle_since());
            if let Some(deadline) = deadline.filter(|&it| Instant::now() >= it) {
                self.state().gaps.insert(Gap::TimeLimit);
                let is_busy = idle_since == Some(None);
                if !is_busy {
                    return Ok(None);
                } else if deadline.elapsed() > cancel::GRACE {
                    cancel::time_out();
                }
            }
            if cancel::is_cancelled() || self.state().is_stopping {
                return Ok(None);
            }
            if let Some(since) = idle_since.flatten()
                && since.elapsed()
                    > deadline.map_or(MAX_IDLE_TIME, |it| it.saturating_duration_since(since) / 2)
            {
                self.stop_hung_process();
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Stops the process that called CUDA last, so that the command's other tests can run.
    fn stop_hung_process(&self) {
        let mut state = self.state();
        let latest = state.processes.values().max_by_key(|it| it.1).map(|it| it.0.clone());
        if let Some(info) = latest.filter(|it| !it.is_root) {
            state.processes.remove(&info.id);
            state.processes.values_mut().for_each(|it| it.1 = it.1.and(Some(Instant::now())));
            state.gaps.insert(Gap::Hung(info.command_line.clone()));
            state.has_stopped_a_process = true;
            kill(info.id);
        }
    }
}

impl Connection<'_, '_> {
    fn note_activity(&self, ended: Option<Instant>) {
        let info = &self.process.info;
        let mut state = self.session.state();
        state.processes.entry(info.id).or_insert_with(|| (info.clone(), None)).1 = ended;
    }
}

impl RequestHandler for Connection<'_, '_> {
    type Request = Request;

    fn channel(&mut self) -> &mut Channel {
        &mut self.process.memory.channel
    }

    fn handle(&mut self, request: Request) -> Result<Option<Reply>> {
        cancel::check()?;
        if self.session.backend.deadline().is_some_and(|it| Instant::now() >= it) {
            self.session.state().gaps.insert(Gap::TimeLimit);
            anyhow::bail!(RecordingError::AllStopped);
        }
        if matches!(request, Request::Idle) {
            return self.process.handle(request).map(Some);
        }
        self.note_activity(None);
        let reply = self.process.handle(request);
        self.note_activity(Some(Instant::now()));
        reply.map(Some)
    }
}
