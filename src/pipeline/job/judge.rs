//! Connects the search to an oracle. Caches its answers, logs them, and saves each new best case.

use super::folder::OutputFolder;
use super::progress::SearchProgress;
use crate::judge::oracle::{CachePolicy, Oracle};
use crate::shrink::case::{Case, CompilerProgram, PreFilter};
use crate::shrink::search::{Depth, Judge, TestResult};
use crate::support::cache::{self, Key};
use crate::support::cancel;
use crate::support::sync;
use crate::toolchain::answer::{Absence, NotShown, Obstacle};
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub struct CaseJudge<'a> {
    tools: &'a Tools,
    folder: &'a OutputFolder,
    progress: &'a SearchProgress,
    confirmation: Option<Confirmation<'a>>,
    state: Mutex<JudgeState>,
    /// Every case that was the best, oldest first.
    history: Mutex<Vec<Case>>,
    times: Mutex<BTreeMap<&'static str, Duration>>,
}

/// When the exact oracle, which uses the real nvcc, must agree before a candidate is accepted.
#[derive(Clone, Copy)]
pub enum Confirmation<'a> {
    /// Our substitutes for standard headers under NVRTC declare more than the real ones do.
    WhenIncludesChange(&'a dyn Oracle),
    Always(&'a dyn Oracle),
}

/// A test keeps the state in which it began, so that no new best case waits for it.
#[derive(Clone)]
struct JudgeState {
    oracle: Arc<dyn Oracle>,
    /// The `#include` lines of the best case.
    includes: Arc<[String]>,
    policy: CachePolicy,
    filter: PreFilter,
}

impl<'a> CaseJudge<'a> {
    pub fn new(
        tools: &'a Tools,
        folder: &'a OutputFolder,
        progress: &'a SearchProgress,
        oracle: Arc<dyn Oracle>,
        confirmation: Option<Confirmation<'a>>,
    ) -> Self {
        let state = JudgeState {
            policy: oracle.cache_policy(),
            oracle,
            includes: Arc::default(),
            filter: PreFilter::default(),
        };
        let (state, history, times) = (Mutex::new(state), Mutex::default(), Mutex::default());
        Self { tools, folder, progress, confirmation, state, history, times }
    }

    /// The latest oracle, every case that was the best, and the time that each pass took.
    pub fn finish(self) -> (Arc<dyn Oracle>, Vec<Case>, BTreeMap<&'static str, Duration>) {
        let oracle = self.state().oracle;
        let history = sync::into_inner(self.history);
        (oracle, history, self.times.into_inner().unwrap_or_default())
    }

    fn state(&self) -> JudgeState {
        sync::lock(&self.state).clone()
    }

    fn confirming_oracle(
        &self,
        state: &JudgeState,
        case: &Case,
        depth: Depth,
    ) -> Option<&dyn Oracle> {
        match self.confirmation.filter(|_| depth == Depth::Full)? {
            Confirmation::Always(oracle) => Some(oracle),
            Confirmation::WhenIncludesChange(oracle) => {
                (state.includes != case.source.includes()).then_some(oracle)
            }
        }
    }

    fn cache_key(&self, state: &JudgeState, case: &Case, depth: Depth) -> Key {
        let second = self.confirming_oracle(state, case, depth).map(|it| it.cache_policy().key);
        let scope = (!state.policy.is_repeatable).then_some(&self.folder.run_id);
        cache::key(&(
            "answer",
            state.policy.key,
            second,
            scope,
            case.key(),
            state.policy.depends_on_depth.then_some(depth),
        ))
    }
}

fn log(case: &Case, depth: Depth, origin: &str, outcome: impl std::fmt::Display) {
    let test = if depth == Depth::Full { "full" } else { "quick" };
    tracing::debug!(
        "candidate of {} tokens ({origin}, {test} test): {outcome}",
        case.source.count()
    );
}

fn log_cached(case: &Case, depth: Depth, result: &TestResult) {
    let outcome = match result {
        TestResult::Passes => "the fault shows",
        TestResult::LosesTheFault => "rejected: the fault is gone",
        TestResult::IsBroken => "rejected: it is not valid",
    };
    log(case, depth, "cached", outcome);
}

impl Judge<Case> for CaseJudge<'_> {
    fn recall(&self, case: &Case, depth: Depth) -> Option<TestResult> {
        self.tools.cache.get(self.cache_key(&self.state(), case, depth)).inspect(|result| {
            log_cached(case, depth, result);
            self.tools.counters.cache_hits.fetch_add(1, Relaxed);
        })
    }

    fn test(&self, case: &Case, depth: Depth, pass: &'static str) -> Result<TestResult> {
        cancel::check()?;
        let state = self.state();
        let (key, start) = (self.cache_key(&state, case, depth), Instant::now());
        if let Some(known) = self.tools.cache.get(key) {
            log_cached(case, depth, &known);
            return Ok(known);
        }
        let second = self.confirming_oracle(&state, case, depth);
        // ptxas accepts a register that nothing writes, so PTX goes through the filter before a full test too.
        let is_filtered =
            depth == Depth::Quick || case.language.compiler() == CompilerProgram::Ptxas;
        if is_filtered && !state.filter.passes(case) {
            log(case, depth, pass, "rejected: it does not parse");
            self.tools.cache.put(key, &TestResult::IsBroken);
            return Ok(TestResult::IsBroken);
        }
        let answer = state.oracle.test(self.tools, case, depth);
        let answer =
            answer.and_then(|()| second.map_or(Ok(()), |it| it.test(self.tools, case, depth)));
        match &answer {
            Ok(()) => log(case, depth, pass, "the fault shows"),
            Err(other) => log(case, depth, pass, format_args!("rejected: {}", other.summary())),
        }
        let result = match answer {
            Ok(()) => TestResult::Passes,
            Err(NotShown::Absent(Absence { is_valid_without_fault: true, .. })) => {
                TestResult::LosesTheFault
            }
            Err(NotShown::Error(error)) => return Err(error),
            Err(_) => TestResult::IsBroken,
        };
        if !matches!(answer, Err(NotShown::CannotTell(Obstacle::Machine(_)))) {
            self.tools.cache.put(key, &result);
        }
        *sync::lock(&self.times).entry(pass).or_default() += start.elapsed();
        self.progress.tested(pass, self.tools);
        Ok(result)
    }

    fn prepare(&self, cases: &[&Case]) {
        let state = self.state();
        state.oracle.prefetch().for_batch(self.tools, cases, state.filter);
    }

    fn prefetch_build(&self, case: &Case) {
        self.state().oracle.prefetch().for_quick_test(self.tools, case);
    }

    fn adopt(&self, case: &Case) -> Result<()> {
        sync::lock(&self.history).push(case.clone());
        self.folder.save_if_best(case, self.progress)?;
        self.progress.improved(case.source.count(), self.tools);
        let oracle = self.state().oracle;
        let oracle = oracle
            .transitions()
            .after_accepting(self.tools, case)
            .map_err(NotShown::into_error)?
            .unwrap_or(oracle);
        let filter = PreFilter::for_candidates_of(case);
        let state = JudgeState {
            policy: oracle.cache_policy(),
            oracle,
            includes: case.source.includes(),
            filter,
        };
        *sync::lock(&self.state) = state;
        Ok(())
    }
}
