//! Cancellation, by a signal or a time limit.
//!
//! A process has one current cancellation token. A token is cancelled once, for one reason, and
//! stays cancelled. Work that can be cancelled without ending the run is wrapped in `stage`, and
//! the work after it gets a new token.

use super::exit::{Exit, Interrupted};
use crate::support::sync;
use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, mpsc};
use std::time::{Duration, Instant};

/// How often a blocking wait checks for cancellation.
pub const TICK: Duration = Duration::from_millis(50);
/// Work that is under way at a time limit may go on for this long, so that it is not lost.
pub const GRACE: Duration = Duration::from_secs(5);
const TIME_TO_STOP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    TimeLimit,
    CtrlC,
    /// The run must end: it got SIGTERM or SIGHUP, or has lost its folder or its connection.
    Shutdown,
}

#[derive(Clone, Default)]
pub struct Token(Arc<OnceLock<Reason>>);

impl Token {
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.get().is_some()
    }
}

#[derive(Default)]
struct Tokens {
    current: Token,
    is_shutting_down: bool,
}

impl Tokens {
    fn cancel(&mut self, reason: Reason) {
        self.is_shutting_down |= reason == Reason::Shutdown;
        // Only the first reason is kept.
        let _ = self.current.0.set(reason);
    }

    fn end_stage(&mut self) -> Result<Option<Reason>> {
        anyhow::ensure!(!self.is_shutting_down, Interrupted);
        let reason = self.current.0.get().copied();
        if reason.is_some() {
            self.current = Token::default();
        }
        Ok(reason)
    }
}

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static TERMINATED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn tokens() -> MutexGuard<'static, Tokens> {
    static TOKENS: LazyLock<Mutex<Tokens>> = LazyLock::new(Mutex::default);
    let mut tokens = sync::lock(&TOKENS);
    // A job scheduler signals our children too, and we may see them die before the signal thread
    // wakes.
    if TERMINATED.load(Relaxed) {
        tokens.cancel(Reason::Shutdown);
    }
    tokens
}

/// Returns the current token, which a hot loop can poll without locking.
pub fn token() -> Token {
    tokens().current.clone()
}

pub fn is_cancelled() -> bool {
    tokens().current.is_cancelled()
}

pub fn check() -> Result<()> {
    if is_cancelled() { Err(Interrupted.into()) } else { Ok(()) }
}

pub fn shut_down() {
    tokens().cancel(Reason::Shutdown);
}

/// Whether a signal has come, in this stage or an earlier one.
pub fn was_signalled() -> bool {
    SIGNALLED.load(Relaxed)
}

pub fn sleep(time: Duration) -> Result<()> {
    let start = Instant::now();
    while !is_cancelled() && start.elapsed() < time {
        std::thread::sleep(TICK);
    }
    check()
}

/// Cancels the current stage, for a time limit that was not known when it began.
pub fn time_out() {
    tokens().cancel(Reason::TimeLimit);
}

/// Runs `work`, and cancels it at `deadline`. Returns its result, and the reason if it was
/// cancelled. A shutdown is returned as an error, since no more work may follow it.
pub fn stage<T>(
    deadline: Option<Instant>,
    work: impl FnOnce() -> T,
) -> Result<(T, Option<Reason>)> {
    let result = std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        if let Some(deadline) = deadline {
            scope.spawn(move || {
                let left = deadline.saturating_duration_since(Instant::now());
                if ended.recv_timeout(left) == Err(mpsc::RecvTimeoutError::Timeout) {
                    tokens().cancel(Reason::TimeLimit);
                }
            });
        }
        work()
    });
    Ok((result, tokens().end_stage()?))
}

/// What a process does if it is still running shortly after SIGTERM or SIGHUP.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterShutdown {
    /// Exit, since the process may be blocked where it never checks its token, such as in a read
    /// from a pipe. This is safe: files are written by rename, and the janitor cleans up.
    Exit,
    /// Keep running, since the process has forwarded the signal and is waiting for its children.
    Wait,
}

/// Installs the signal handlers. A signal cancels the current token, and a later Ctrl-C ends the
/// process at once. A second SIGTERM does not, since both a job scheduler and the parent batch may
/// send one for the same shutdown.
pub fn on_signals(after_shutdown: AfterShutdown) -> Result<()> {
    const SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
    let status = Exit::Interrupted as i32;
    signal_hook::flag::register_conditional_shutdown(SIGINT, status, SIGNALLED.clone())?;
    for signal in SIGNALS {
        signal_hook::flag::register(signal, SIGNALLED.clone())?;
    }
    for signal in [SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, TERMINATED.clone())?;
    }
    let mut signals = signal_hook::iterator::Signals::new(SIGNALS)?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            tokens().cancel(if signal == SIGINT { Reason::CtrlC } else { Reason::Shutdown });
            if signal != SIGINT && after_shutdown == AfterShutdown::Exit {
                std::thread::sleep(TIME_TO_STOP);
                std::process::exit(status)
            }
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_token_stays_so_and_the_next_stage_gets_a_new_one() {
        let mut tokens = Tokens::default();
        let held = tokens.current.clone();
        tokens.cancel(Reason::TimeLimit);
        tokens.cancel(Reason::CtrlC);
        assert_eq!(tokens.end_stage().unwrap(), Some(Reason::TimeLimit));
        assert!(held.is_cancelled() && !tokens.current.is_cancelled());
        assert_eq!(tokens.end_stage().unwrap(), None);
    }

    #[test]
    fn nothing_follows_a_shutdown() {
        let mut tokens = Tokens::default();
        tokens.cancel(Reason::TimeLimit);
        tokens.cancel(Reason::Shutdown);
        assert!(tokens.end_stage().unwrap_err().is::<Interrupted>());
        assert!(tokens.current.is_cancelled());
    }
}
