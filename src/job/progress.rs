//! What the user sees of a search: one live line on a terminal, plain lines anywhere else.

use crate::lab::Lab;
use crate::output::remark;
use indicatif::{ProgressBar, ProgressStyle};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub struct Progress {
    bar: ProgressBar,
    pub began: Instant,
    tests: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    pass: &'static str,
    /// Seconds and tokens, for each new best.
    sizes: Vec<(f64, usize)>,
}

impl Progress {
    pub fn new(began: Instant, tokens_before: usize) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(120));
        let state = State { pass: "start", sizes: vec![(0.0, tokens_before)] };
        Self { bar, began, tests: AtomicU64::new(0), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, lab: &Lab) -> String {
        let state = self.state();
        let (tokens, pass, tests) =
            (state.sizes.last().map_or(0, |last| last.1), state.pass, self.tests());
        let (rate, hits) = (
            tests as f64 / self.began.elapsed().as_secs_f64(),
            lab.counters.cache_hits.load(Relaxed),
        );
        format!("{tokens} tokens, pass {pass}, {tests} candidates ({rate:.1}/s), {hits} cache hits")
    }

    /// The candidates that the oracle was asked about in this run.
    pub fn tests(&self) -> u64 {
        self.tests.load(Relaxed)
    }

    pub fn sizes(&self) -> Vec<(f64, usize)> {
        self.state().sizes.clone()
    }

    pub fn tested(&self, pass: &'static str, lab: &Lab) {
        self.tests.fetch_add(1, Relaxed);
        if pass != "merge" {
            self.state().pass = pass;
        }
        self.bar.set_message(self.line(lab));
    }

    pub fn improved(&self, tokens: usize, lab: &Lab) {
        let seconds = (self.began.elapsed().as_secs_f64() * 100.0).round() / 100.0;
        self.state().sizes.push((seconds, tokens));
        self.say(&self.line(lab));
    }

    pub fn say(&self, doing: &str) {
        if self.bar.is_hidden() {
            remark!("[{:6.1}s] {doing}", self.began.elapsed().as_secs_f64());
        }
        self.bar.set_message(doing.to_owned());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
