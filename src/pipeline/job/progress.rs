//! How far a search has come.

use crate::support::progress;
use crate::support::sync;
use crate::toolchain::tools::Tools;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

pub struct SearchProgress {
    pub began: Instant,
    tests: AtomicU64,
    state: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    pass: &'static str,
    /// Seconds and tokens, for each new best.
    sizes: Vec<(f64, usize)>,
}

impl SearchProgress {
    pub fn new(began: Instant, tokens_before: usize) -> Self {
        let state = Latest { pass: "start", sizes: vec![(0.0, tokens_before)] };
        Self { began, tests: AtomicU64::new(0), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, Latest> {
        sync::lock(&self.state)
    }

    fn line(&self, tools: &Tools) -> String {
        let state = self.state();
        let (tokens, pass, tests) =
            (state.sizes.last().map_or(0, |last| last.1), state.pass, self.tests());
        let (rate, hits) = (
            tests as f64 / self.began.elapsed().as_secs_f64(),
            tools.counters.cache_hits.load(Relaxed),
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

    pub fn tested(&self, pass: &'static str, tools: &Tools) {
        self.tests.fetch_add(1, Relaxed);
        if pass != "merge" {
            self.state().pass = pass;
        }
        progress::detail(self.line(tools));
    }

    pub fn improved(&self, tokens: usize, tools: &Tools) {
        let seconds = (self.began.elapsed().as_secs_f64() * 100.0).round() / 100.0;
        self.state().sizes.push((seconds, tokens));
        progress::milestone(self.line(tools));
    }
}
