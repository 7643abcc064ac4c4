//! Starts a command with the hooks, and serves each of its processes.

use super::hooks;
use super::process::Process;
use super::recorded::{Consumer, Options};
use super::session::{Session, Summary};
use crate::launches::callers::ProcessInfo;
use crate::launches::channel::Channel;
use crate::launches::compilers::CompilerWatcher;
use crate::launches::error::RecordingError;
use crate::launches::server::{self, Listener};
use crate::support::exit::Exit;
use crate::support::files;
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tempfile::TempDir;

/// The hooks that one command has been given.
pub struct Watcher {
    listener: Listener,
    compilers: CompilerWatcher,
    connections: AtomicUsize,
    _folder: TempDir,
}

impl Watcher {
    pub const SOCKET_VARIABLE: &str = "REDUCE_CARD_SOCKET";

    /// Has `command` and its children load the hooks.
    pub fn install(
        tools: &Tools,
        toolkit: &Toolkit,
        cupti: &Path,
        command: &mut Command,
    ) -> Result<Self> {
        let (folder, listener, compilers) =
            (files::scratch()?, Listener::new()?, CompilerWatcher::new()?);
        hooks::install(tools, toolkit, cupti, folder.path(), command)?;
        compilers.install(tools, toolkit, command)?;
        command.env(Self::SOCKET_VARIABLE, &listener.name);
        Ok(Self { listener, compilers, connections: AtomicUsize::new(0), _folder: folder })
    }

    /// The value of `SOCKET_VARIABLE` in each of the command's processes.
    pub fn socket(&self) -> &str {
        &self.listener.name
    }

    /// Whether a process that has used the card is still being served.
    pub fn has_connections(&self) -> bool {
        self.connections.load(Relaxed) > 0
    }

    /// Starts `command`, and serves its processes until `wait` returns. Any that are left then go on
    /// without us.
    pub fn run<T>(
        &self,
        command: &mut Command,
        (consumer, options): (&dyn Consumer, &Options),
        wait: impl FnOnce(Child) -> Result<T>,
    ) -> Result<(T, Summary)> {
        tracing::debug!("run {command:?}");
        let program = command.get_program().display().to_string();
        let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let (session, root) = (Session::new(consumer, options, &self.compilers), child.id() as i32);
        let serve = |channel, id| {
            self.connections.fetch_add(1, Relaxed);
            serve_process(&session, channel, ProcessInfo::read(id, id == root));
            self.connections.fetch_sub(1, Relaxed);
        };
        let ended =
            self.listener.serve_during(serve, || self.compilers.watch_during(|| wait(child)))?;
        Ok((ended, session.finish()?))
    }
}

/// Returns when the connection closes.
fn serve_process(session: &Session, channel: Channel, info: ProcessInfo) {
    let mut process = Process::new(session, channel, Arc::new(info));
    let results = [server::serve(&mut process), process.finish()];
    for failure in results.into_iter().filter_map(Result::err) {
        if !matches!(failure.downcast_ref(), Some(RecordingError::Disconnected))
            && Exit::of(&failure) != Exit::Interrupted
        {
            session.fail(failure);
        }
    }
}
