//! Puts an oracle at the search's service: through the cache, with the count and the display.

use super::folder::Folder;
use super::progress::Progress;
use crate::cache::{self, Key};
use crate::case::Case;
use crate::lab::{Lab, NoAnswer};
use crate::oracle::{Oracle, answered};
use crate::search::{Depth, Judge};
use crate::source::parses_cleanly;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

pub struct CaseJudge<'a> {
    lab: &'a Lab,
    folder: &'a Folder,
    progress: &'a Progress,
    state: RwLock<State>,
    times: Mutex<BTreeMap<&'static str, Duration>>,
}

pub struct State {
    pub oracle: Box<dyn Oracle>,
    /// Every case that was the best, oldest first.
    pub history: Vec<Case>,
    key: Key,
    /// While this holds, a candidate that does not parse is not worth a compile.
    parses: bool,
}

impl<'a> CaseJudge<'a> {
    pub fn new(
        lab: &'a Lab,
        folder: &'a Folder,
        progress: &'a Progress,
        oracle: Box<dyn Oracle>,
    ) -> Self {
        let state = State { key: oracle.key(), oracle, history: Vec::new(), parses: false };
        Self { lab, folder, progress, state: RwLock::new(state), times: Mutex::default() }
    }

    pub fn finish(self) -> (State, BTreeMap<&'static str, Duration>) {
        (
            self.state.into_inner().unwrap_or_else(PoisonError::into_inner),
            self.times.into_inner().unwrap_or_default(),
        )
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn question(&self, case: &Case, depth: Depth) -> Key {
        let state = self.state();
        let scope = (!state.oracle.is_repeatable()).then_some(&self.folder.run_id);
        cache::key(&(
            "answer",
            state.key,
            scope,
            case.key(),
            (!state.oracle.has_one_depth()).then_some(depth),
        ))
    }
}

impl Judge<Case> for CaseJudge<'_> {
    fn recall(&self, case: &Case, depth: Depth) -> Option<bool> {
        self.lab.cache.get(self.question(case, depth)).inspect(|_| {
            self.lab.counters.cache_hits.fetch_add(1, Relaxed);
        })
    }

    fn test(&self, case: &Case, depth: Depth, pass: &'static str) -> Result<bool> {
        crate::process::stop_if_interrupted()?;
        let (question, start) = (self.question(case, depth), Instant::now());
        if let Some(known) = self.lab.cache.get(question) {
            return Ok(known);
        }
        let state = self.state();
        if state.parses && depth == Depth::Screen && !parses_cleanly(&case.source.tokens) {
            self.lab.cache.put(question, &false);
            return Ok(false);
        }
        let result = state.oracle.test(self.lab, case, depth);
        let is_answer = !result.as_ref().is_err_and(|error| error.is::<NoAnswer>());
        let shows = answered(result)?.is_some();
        if is_answer {
            self.lab.cache.put(question, &shows);
        }
        *self.times.lock().unwrap_or_else(PoisonError::into_inner).entry(pass).or_default() +=
            start.elapsed();
        self.progress.tested(pass, self.lab);
        Ok(shows)
    }

    fn adopt(&self, case: &Case) -> Result<()> {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        state.history.push(case.clone());
        self.folder.save_if_best(case, self.progress)?;
        self.progress.improved(case.source.count(), self.lab);
        state.oracle.adopt(self.lab, case)?;
        (state.key, state.parses) =
            (state.oracle.key(), !case.is_verbatim && parses_cleanly(&case.source.tokens));
        Ok(())
    }
}
