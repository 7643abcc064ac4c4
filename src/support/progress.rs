//! Shows the current phase and its duration: as one live line on a terminal, and otherwise as plain
//! lines.

use crate::support::sync;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(120);
/// Without a terminal, a line is printed at least this often.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The delay before the first line, so that quick commands print no progress.
const FIRST_LINE_DELAY: Duration = Duration::from_millis(800);

static SHOWN: Mutex<Option<DisplayState>> = Mutex::new(None);

struct DisplayState {
    bar: ProgressBar,
    began: Instant,
    phase: String,
    phase_began: Instant,
    detail: String,
    /// The time and the value at which the current count began.
    counted: Option<(Instant, u64)>,
    /// When a plain line for this phase was last printed.
    printed: Option<Instant>,
}

/// Phases are shown while this lives.
pub struct Display(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

fn shown() -> MutexGuard<'static, Option<DisplayState>> {
    sync::lock(&SHOWN)
}

impl Display {
    pub fn begin(phase: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        let (began, phase, detail) = (Instant::now(), phase.to_owned(), String::new());
        *shown() = Some(DisplayState {
            bar,
            began,
            phase,
            phase_began: began,
            detail,
            counted: None,
            printed: None,
        });
        let (alive, ended) = mpsc::channel();
        let ticker = std::thread::spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let due = shown().as_mut().and_then(DisplayState::tick);
                due.into_iter().for_each(|line| print_line(&line));
            }
        });
        Self(Some((alive, ticker)))
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some((alive, ticker)) = self.0.take() {
            drop(alive);
            let _ = ticker.join();
        }
        shown().take().into_iter().for_each(|state| state.bar.finish_and_clear());
    }
}

impl DisplayState {
    /// Updates the live line. Returns a plain line if one is due.
    fn tick(&mut self) -> Option<String> {
        let seconds = self.phase_began.elapsed().as_secs();
        let so_far = if seconds > 0 { format!(" for {seconds} s") } else { String::new() };
        let colon = if self.detail.is_empty() { "" } else { ": " };
        let line = format!("{}{so_far}{colon}{}", self.phase, self.detail);
        self.bar.set_message(line.clone());
        self.bar.tick();
        let is_due = self
            .printed
            .map_or(self.began.elapsed() >= FIRST_LINE_DELAY, |at| at.elapsed() >= HEARTBEAT);
        is_due.then(|| self.plain_line(&line)).flatten()
    }

    fn plain_line(&mut self, line: &str) -> Option<String> {
        self.printed = Some(Instant::now());
        self.bar
            .is_hidden()
            .then(|| format!("[{:6.1}s] {line}", self.began.elapsed().as_secs_f64()))
    }
}

/// Keeps progress off the terminal while `work` runs a command that writes there too.
pub fn hidden_during<T>(work: impl FnOnce() -> T) -> T {
    let state = shown().take();
    state.iter().for_each(|state| state.bar.finish_and_clear());
    let result = work();
    state.iter().for_each(|state| state.bar.reset());
    *shown() = state;
    result
}

/// Starts a new phase, such as "building the program".
pub fn phase(doing: impl Into<String>) {
    let doing = doing.into();
    tracing::debug!("{doing}");
    if let Some(state) = shown().as_mut().filter(|state| state.phase != doing) {
        (state.phase, state.phase_began, state.printed) = (doing, Instant::now(), None);
        state.detail.clear();
    }
}

/// Sets the detail, which says how far the phase has come.
pub fn detail(text: String) {
    shown().iter_mut().for_each(|state| state.detail.clone_from(&text));
}

/// Sets the detail to a count, with an estimate of the time left.
pub fn count(things: &str, done: u64, all: u64) {
    if let Some(state) = shown().as_mut().filter(|_| done > 0) {
        let now = Instant::now();
        let (since, from) =
            *state.counted.insert(state.counted.filter(|it| it.1 < done).unwrap_or((now, done)));
        state.detail = format!("{done} of {all} {things}");
        if done > from {
            let left = (now - since).as_secs_f64() * (all - done) as f64 / (done - from) as f64;
            state.detail += &format!(", about {left:.0} s left");
        }
    }
}

/// Sets the detail, and prints it at once if stderr is not a terminal.
pub fn milestone(text: String) {
    let line = shown().as_mut().and_then(|state| state.plain_line(&text));
    line.into_iter().for_each(|line| print_line(&line));
    detail(text);
}

/// Takes the live line off the terminal while `write` writes there.
pub fn suspended<T>(write: impl FnOnce() -> T) -> T {
    let bar = shown().as_ref().map(|state| state.bar.clone());
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

pub fn print_line(text: &str) {
    suspended(|| drop(std::io::stderr().write_all(format!("{text}\n").as_bytes())));
}
