//! Workers on another machine, reached through the user's own ssh.
//!
//! A failed connection is never treated as a test result. It is retried a few times, and then is an
//! error.

use super::relay::{BANNER, RelayRequest, RelayResponse};
use super::slots::Slots;
use super::{RELAY_COMMAND, Request, Response, decode, encode};
use crate::support::cancel::{self, TICK};
use crate::support::exit::Interrupted;
use crate::support::process::{self, Group};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Seconds to wait before each attempt.
const RETRY_DELAYS: [u64; 4] = [0, 0, 2, 10];
/// Added to a request's time limit, for starting a context and sending the buffers. ssh notices a
/// dead connection sooner.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// An ssh control master whose own connection is dead accepts a session, and never answers.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Nobody is there to type a password. A control master started here would exit with us, and cut
/// off the user's other ssh connections. The user's `RemoteCommand` and forwardings are meant for
/// their own logins.
const OPTIONS: [&str; 9] = [
    "-T",
    "-x",
    "-oBatchMode=yes",
    "-oControlMaster=no",
    "-oConnectTimeout=30",
    "-oServerAliveInterval=15",
    "-oRemoteCommand=none",
    "-oClearAllForwardings=yes",
    "-oPermitLocalCommand=no",
];

struct Connection {
    group: Option<Group>,
    child: Child,
    requests: Sender<Vec<u8>>,
    answers: Receiver<Result<RelayResponse>>,
    stderr: File,
    has_logged_in: Arc<AtomicBool>,
}

/// Connections to a host, for one of its GPUs or (to list them) for none.
pub struct Remote {
    host: String,
    ordinal: Option<u32>,
    connections: Slots<Connection>,
}

fn command(host: &str, uses_master: bool) -> Result<Command> {
    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.into());
    let ssh = shlex::split(&setting("REDUCE_SSH", "ssh")).unwrap_or_default();
    let (program, options) = ssh.split_first().context("REDUCE_SSH is not a command")?;
    let mut command = Command::new(program);
    command.args(options).args(OPTIONS).args((!uses_master).then_some("-oControlPath=none"));
    // The ssh to a jump host gets none of our options, but it does inherit the environment.
    command.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
    command.args(["--", host]);
    command.arg(shlex::try_join([&setting("REDUCE_REMOTE", "reduce")[..], RELAY_COMMAND])?);
    Ok(command)
}

/// Reads up to the relay's banner, skipping whatever the login scripts print.
fn await_banner(connection: &mut BufReader<ChildStdout>) -> Result<()> {
    let lines = connection.split(b'\n').map_while(Result::ok);
    let mut lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
    let banner = lines.find(|line| line.starts_with("reduce relay ")).context(
        "no reduce answers there. ssh must log in without a prompt, and find reduce on its PATH or at REDUCE_REMOTE",
    )?;
    ensure!(
        banner == BANNER,
        "it has `{banner}`, and this is `{BANNER}`; install the same release"
    );
    Ok(())
}

impl Connection {
    fn open(host: &str, uses_master: bool) -> Result<Self> {
        let (mut command, stderr) = (command(host, uses_master)?, tempfile::tempfile()?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let (mut child, group) = Group::spawn(&mut command)?;
        let (mut to, from) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let ((requests, outgoing), (incoming, answers)) = (mpsc::channel(), mpsc::channel());
        let has_logged_in = Arc::new(AtomicBool::new(false));
        let logged_in = has_logged_in.clone();
        // A stalled connection blocks this thread, and not the one that has to notice Ctrl-C.
        std::thread::spawn(move || {
            let mut from = BufReader::new(from);
            if let Err(error) = await_banner(&mut from) {
                return incoming.send(Err(error));
            }
            logged_in.store(true, Relaxed);
            outgoing.iter().try_for_each(|message: Vec<u8>| {
                let answer =
                    to.write_all(&message).map_err(Into::into).and_then(|()| decode(&mut from));
                incoming.send(answer.map_err(|_| anyhow!("the link dropped")))
            })
        });
        Ok(Self { group: Some(group), child, requests, answers, stderr, has_logged_in })
    }

    fn ask(&mut self, message: Vec<u8>, timeout: Duration) -> Result<RelayResponse> {
        // If the thread has ended, it has sent the reason to `answers`.
        let _ = self.requests.send(message);
        let (start, token) = (Instant::now(), cancel::token());
        let answer = loop {
            let timeout = if self.has_logged_in.load(Relaxed) {
                timeout + TRANSFER_TIMEOUT
            } else {
                LOGIN_TIMEOUT
            };
            match self.answers.recv_timeout(TICK) {
                Ok(answer) => break answer,
                Err(RecvTimeoutError::Timeout) if start.elapsed() < timeout => {
                    ensure!(!token.is_cancelled(), Interrupted)
                }
                Err(_) => break Err(anyhow!("the link is silent")),
            }
        };
        answer.map_err(|error| {
            let stderr = process::drain(&mut self.stderr).unwrap_or_default();
            anyhow!("{}", format!("{error}\n{stderr}").trim_end())
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.group.take());
        let _ = self.child.wait();
    }
}

impl Remote {
    pub fn new(host: &str, ordinal: Option<u32>, max_connections: usize) -> Self {
        Self { host: host.to_owned(), ordinal, connections: Slots::new(max_connections) }
    }

    pub fn ask(&self, request: &Request, timeout: Duration) -> Result<Response> {
        let message: RelayRequest<&Request> = (self.ordinal, request, timeout);
        let (host, mut last_error) = (&self.host, anyhow!("it was not tried"));
        let mut slot = self.connections.take();
        for (attempt, delay) in RETRY_DELAYS.into_iter().enumerate() {
            cancel::sleep(Duration::from_secs(delay))?;
            // Alternate between using and bypassing the user's control master: it may be dead, or
            // it may be the only way to log in without a prompt.
            let mut connection =
                slot.held.take().map_or_else(|| Connection::open(host, attempt % 2 == 0), Ok)?;
            match connection.ask(encode(&message)?, timeout) {
                Ok(response) => {
                    slot.held = Some(connection);
                    return response.map_err(|error| anyhow!("on {host}: {error}"));
                }
                Err(error) => last_error = error,
            }
        }
        cancel::check()?;
        bail!("ssh to {host} failed {} times: {last_error:#}", RETRY_DELAYS.len())
    }
}
