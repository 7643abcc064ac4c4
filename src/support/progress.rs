//! Says which phase runs and for how long: as one live line on a terminal, as plain lines in a log.

use crate::support::output::remark;
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(120);
/// A log has a line at least this often.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A command that is over by then has no need to say what it does.
const FIRST_LINE: Duration = Duration::from_millis(800);

static SHOWN: Mutex<Option<State>> = Mutex::new(None);

struct State {
    bar: ProgressBar,
    began: Instant,
    phase: String,
    phase_began: Instant,
    detail: String,
    /// When the count under way began, and from what.
    counted: Option<(Instant, u64)>,
    /// `None` until this phase is in the log.
    logged: Option<Instant>,
}

/// Phases are shown while this lives.
pub struct Display(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

fn shown() -> MutexGuard<'static, Option<State>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Display {
    pub fn begin(phase: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        let (began, phase, detail) = (Instant::now(), phase.to_owned(), String::new());
        *shown() = Some(State {
            bar,
            began,
            phase,
            phase_began: began,
            detail,
            counted: None,
            logged: None,
        });
        let (alive, ended) = mpsc::channel();
        let ticker = std::thread::spawn(move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let due = shown().as_mut().and_then(State::tick);
                due.into_iter().for_each(|line| remark!("{line}"));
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

impl State {
    /// The line that the log is due, if any.
    fn tick(&mut self) -> Option<String> {
        let seconds = self.phase_began.elapsed().as_secs();
        let so_far = if seconds > 0 { format!(" for {seconds} s") } else { String::new() };
        let colon = if self.detail.is_empty() { "" } else { ": " };
        let line = format!("{}{so_far}{colon}{}", self.phase, self.detail);
        self.bar.set_message(line.clone());
        self.bar.tick();
        let is_due =
            self.logged.map_or(self.began.elapsed() >= FIRST_LINE, |at| at.elapsed() >= HEARTBEAT);
        is_due.then(|| self.for_the_log(&line)).flatten()
    }

    fn for_the_log(&mut self, line: &str) -> Option<String> {
        self.logged = Some(Instant::now());
        self.bar
            .is_hidden()
            .then(|| format!("[{:6.1}s] {line}", self.began.elapsed().as_secs_f64()))
    }
}

/// What the tool does from now on, such as "building the program".
pub fn phase(doing: impl Into<String>) {
    let doing = doing.into();
    if let Some(state) = shown().as_mut().filter(|state| state.phase != doing) {
        (state.phase, state.phase_began, state.logged) = (doing, Instant::now(), None);
        state.detail.clear();
    }
}

/// How far the phase has come.
pub fn detail(text: String) {
    shown().iter_mut().for_each(|state| state.detail.clone_from(&text));
}

/// The same, for a phase that works through so many things at an even pace.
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

/// The same, for what a log should have at once.
pub fn milestone(text: String) {
    let line = shown().as_mut().and_then(|state| state.for_the_log(&text));
    line.into_iter().for_each(|line| remark!("{line}"));
    detail(text);
}

/// Takes the live line off the terminal while `write` runs.
pub fn aside(write: impl FnOnce()) {
    let bar = shown().as_ref().map(|state| state.bar.clone());
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}
