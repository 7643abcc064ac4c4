//! Cancellation, by a signal or a time limit.
//!
//! A process works on one thing, so it has one current token. A token is cancelled once, for one
//! reason, and stays so. Work that may be cut short without ending the run is a `stage`, and what
//! follows it gets a new token.

use super::exit::{Exit, Interrupted};
use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// How often a wait looks at its token.
pub const TICK: Duration = Duration::from_millis(50);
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
        // The first reason stands.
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
    let mut tokens = TOKENS.lock().unwrap_or_else(PoisonError::into_inner);
    // A scheduler signals our children too, and their deaths may be seen before the signal thread wakes.
    if TERMINATED.load(Relaxed) {
        tokens.cancel(Reason::Shutdown);
    }
    tokens
}

/// A hot loop takes the token once, and asks that.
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

/// Runs `work`, cancels it at `deadline`, and gives its result with the reason if it was cancelled.
/// A shutdown is an error, since nothing may follow it.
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

/// What becomes of a process that is still at work soon after SIGTERM or SIGHUP.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterShutdown {
    /// It may be in work that never looks at its token, such as a read from a pipe. Files are
    /// written by rename, and the janitor cleans up.
    Exit,
    /// It has passed the signal on, and waits for its children.
    Wait,
}

/// A signal cancels the current token, and Ctrl-C after it ends the process at once. SIGTERM may come
/// twice for one stop: from a scheduler, and from the batch that passes it on.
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
