//! Workers on another machine, through the user's own ssh.
//!
//! Only the relay there gives answers. A link that fails is made anew, and then it is an error.

use super::relay::{BANNER, Errand, Relayed};
use super::slots::Slots;
use super::{RELAY_COMMAND, Request, Response, frame, unframe};
use crate::support::cancel::{self, TICK};
use crate::support::process::{self, Group};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Before each try.
const PAUSES: [u64; 4] = [0, 0, 2, 10];
/// For starting a context and carrying the buffers. ssh notices a dead link sooner.
const ALLOWANCE: Duration = Duration::from_secs(600);
/// A master whose own link is dead takes a session, and never answers.
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// Nobody is there to type a password, and a master would end with the run, under other sessions.
/// The user's own command and forwardings are for their own logins.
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

struct Link {
    group: Option<Group>,
    child: Child,
    errands: Sender<Vec<u8>>,
    answers: Receiver<Result<Relayed>>,
    stderr: File,
    has_logged_in: Arc<AtomicBool>,
}

/// Links to one GPU of a host, or to none of them.
pub struct Remote {
    host: String,
    ordinal: Option<u32>,
    links: Slots<Link>,
}

fn command(host: &str, uses_master: bool) -> Result<Command> {
    let setting = |name, usual: &str| std::env::var(name).unwrap_or_else(|_| usual.into());
    let ssh = shlex::split(&setting("REDUCE_SSH", "ssh")).unwrap_or_default();
    let (program, options) = ssh.split_first().context("REDUCE_SSH is not a command")?;
    let mut command = Command::new(program);
    command.args(options).args(OPTIONS).args((!uses_master).then_some("-oControlPath=none"));
    // The ssh to a jump host gets none of our options, but it does get this.
    command.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
    command.args(["--", host]);
    command.arg(shlex::try_join([&setting("REDUCE_REMOTE", "reduce")[..], RELAY_COMMAND])?);
    Ok(command)
}

/// Skips what the login scripts print.
fn await_banner(link: &mut BufReader<ChildStdout>) -> Result<()> {
    let lines = link.split(b'\n').map_while(Result::ok);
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

impl Link {
    fn open(host: &str, uses_master: bool) -> Result<Self> {
        let (mut command, stderr) = (command(host, uses_master)?, tempfile::tempfile()?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let (mut child, group) = Group::spawn(&mut command)?;
        let (mut to, from) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let ((errands, outgoing), (incoming, answers)) = (mpsc::channel(), mpsc::channel());
        let has_logged_in = Arc::new(AtomicBool::new(false));
        let greeted = has_logged_in.clone();
        // A stalled link blocks this thread, and not the one that has to notice Ctrl-C.
        std::thread::spawn(move || {
            let mut from = BufReader::new(from);
            if let Err(error) = await_banner(&mut from) {
                return incoming.send(Err(error));
            }
            greeted.store(true, Relaxed);
            outgoing.iter().try_for_each(|errand: Vec<u8>| {
                let answer =
                    to.write_all(&errand).map_err(Into::into).and_then(|()| unframe(&mut from));
                incoming.send(answer.map_err(|_| anyhow!("the link dropped")))
            })
        });
        Ok(Self { group: Some(group), child, errands, answers, stderr, has_logged_in })
    }

    fn ask(&mut self, errand: Vec<u8>, limit: Duration) -> Result<Relayed> {
        // If the thread has ended, it has left the reason among the answers.
        let _ = self.errands.send(errand);
        let start = Instant::now();
        let answer = loop {
            let limit =
                if self.has_logged_in.load(Relaxed) { limit + ALLOWANCE } else { LOGIN_LIMIT };
            match self.answers.recv_timeout(TICK) {
                Ok(answer) => break answer,
                Err(RecvTimeoutError::Timeout) if start.elapsed() < limit => cancel::check()?,
                Err(_) => break Err(anyhow!("the link is silent")),
            }
        };
        answer.map_err(|error| {
            let said = process::drain(&mut self.stderr).unwrap_or_default();
            anyhow!("{}", format!("{error}\n{said}").trim_end())
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        drop(self.group.take());
        let _ = self.child.wait();
    }
}

impl Remote {
    pub fn new(host: &str, ordinal: Option<u32>, most_links: usize) -> Self {
        Self { host: host.to_owned(), ordinal, links: Slots::new(most_links) }
    }

    pub fn ask(&self, request: &Request, limit: Duration) -> Result<Response> {
        let errand: Errand<&Request> = (self.ordinal, request, limit);
        let (host, mut trouble) = (&self.host, anyhow!("it was not tried"));
        let mut slot = self.links.take();
        for (attempt, pause) in PAUSES.into_iter().enumerate() {
            cancel::sleep(Duration::from_secs(pause))?;
            // The user's master may be dead, or may be the only way in with no prompt.
            let mut link =
                slot.held.take().map_or_else(|| Link::open(host, attempt % 2 == 0), Ok)?;
            match link.ask(frame(&errand)?, limit) {
                Ok(relayed) => {
                    slot.held = Some(link);
                    return relayed.map_err(|trouble| anyhow!("on {host}: {trouble}"));
                }
                Err(error) => trouble = error,
            }
        }
        cancel::check()?;
        bail!("ssh to {host} failed {} times: {trouble:#}", PAUSES.len())
    }
}
