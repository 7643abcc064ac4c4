//! Runs the search on one case, and confirms its result with the real compiler.

use super::folder::OutputFolder;
use super::judge::{CaseJudge, Confirmation};
use super::progress::SearchProgress;
use super::slicing::{self, Slicing};
use super::time_limit::unless_cancelled;
use crate::judge::experiment::Build;
use crate::judge::oracle::Oracle;
use crate::judge::slice::Slicer;
use crate::report::{PassReport, Report};
use crate::shrink::case::{Case, CompilerProgram, LARGE};
use crate::shrink::search::{Depth, Judge, Search};
use crate::support::cancel;
use crate::support::process;
use crate::support::progress::phase;
use crate::toolchain::answer::shows;
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub struct Reduction<'a> {
    pub tools: &'a Tools,
    pub folder: &'a OutputFolder,
    pub progress: &'a SearchProgress,
    /// The build whose front end guides slicing. `None` if the case has no launches.
    pub slicer: Option<&'a Build>,
    pub deadline: Option<Instant>,
    pub report: &'a mut Report,
    /// Called with the search's oracle and the likely result, while the real compiler confirms it.
    pub prefetch_result: &'a (dyn Fn(&dyn Oracle, &Case) + Sync),
}

impl Reduction<'_> {
    /// Searches by the quickest means. If the real nvcc then disagrees, goes on from the last
    /// case on which it agrees, and asks it about every step.
    pub fn run(mut self, oracle: Arc<dyn Oracle>, start: Case) -> Result<(Arc<dyn Oracle>, Case)> {
        let exact = oracle.transitions().with_nvcc_only();
        phase("searching");
        // For a small case, a second search costs less than confirming each change of its includes.
        let on_headers = exact.as_deref().filter(|_| self.is_large());
        let confirmation = match start.language.compiler() {
            CompilerProgram::Nvcc => on_headers.map(Confirmation::WhenIncludesChange),
            // The search's oracle does not run ptxas at all.
            CompilerProgram::Ptxas => exact.as_deref().map(Confirmation::Always),
        };
        let (mut oracle, mut history) = self.search(oracle, confirmation, start)?;
        if let Some(exact) = exact {
            phase("confirming with the real compiler");
            let ahead = || {
                let likely = history.last().filter(|_| process::has_spare_threads());
                likely.map(|case| (self.prefetch_result)(&*oracle, case))
            };
            let confirm = || rayon::join(|| self.last_confirmed(&*exact, &history), ahead).0;
            let good = loop {
                if let Some(good) = unless_cancelled(None, confirm)? {
                    break good;
                }
            };
            if good + 1 < history.len() {
                phase("searching again, as the result does not fail in the real build");
                self.folder.save(&history[good])?;
                let always = Some(Confirmation::Always(&*exact));
                (_, history) = self.search(oracle, always, history.swap_remove(good))?;
            }
            oracle = exact;
        }
        let best = history.pop().context("the search has no result")?;
        let earlier = self.folder.better_than(&best).filter(|_| !self.report.complete);
        let for_saved = oracle.transitions().without_lines().unwrap_or_else(|| oracle.clone());
        match earlier {
            Some(earlier) if shows(for_saved.test(self.tools, &earlier, Depth::Full))? => {
                Ok((for_saved, earlier))
            }
            _ => Ok((oracle, best)),
        }
    }

    fn is_large(&self) -> bool {
        self.report.tokens.before > LARGE
    }

    fn last_confirmed(&self, oracle: &dyn Oracle, history: &[Case]) -> Result<usize> {
        let (mut good, mut bad, mut probe) = (0, history.len(), history.len() - 1);
        while good + 1 < bad {
            if shows(oracle.test(self.tools, &history[probe], Depth::Full))? {
                good = probe
            } else {
                bad = probe
            }
            probe = good.midpoint(bad);
        }
        Ok(good)
    }

    fn search(
        &mut self,
        oracle: Arc<dyn Oracle>,
        confirmation: Option<Confirmation>,
        start: Case,
    ) -> Result<(Arc<dyn Oracle>, Vec<Case>)> {
        let compiles = self.tools.counters.compiles.load(Relaxed);
        let judge = CaseJudge::new(self.tools, self.folder, self.progress, oracle, confirmation);
        let deadline = if cancel::was_signalled() { Some(Instant::now()) } else { self.deadline };
        let (mut search, mut slicing_stats) = (Search::new(start), PassReport::default());
        let slicer = self.slicer.filter(|_| self.is_large() && search.best.as_cpp().is_some());
        let work = || {
            judge.adopt(&search.best)?;
            if let Some(build) = slicer {
                let (slicer, judge, stats) =
                    (Slicer::new(self.tools, build), &judge, &mut slicing_stats);
                Slicing { slicer, judge, deadline, stats }.run(&mut search)?;
            }
            search.run(&judge, deadline)
        };
        let stop_at = deadline.and_then(|it| it.max(Instant::now()).checked_add(cancel::GRACE));
        self.report.complete = unless_cancelled(stop_at, work)? == Some(true);
        let (oracle, history, times) = judge.finish();
        self.report.compiles += self.tools.counters.compiles.load(Relaxed) - compiles;
        let rows = search
            .pass_stats()
            .iter()
            .map(|(name, it)| (*name, (it.candidates, it.successes, it.tokens_removed)));
        let slicing_stats = (slicing_stats.candidates > 0).then_some((
            slicing::PASS,
            (slicing_stats.candidates, slicing_stats.successes, slicing_stats.tokens_removed),
        ));
        for (name, (candidates, successes, tokens_removed)) in
            rows.chain(slicing_stats).chain([("merge", (0, 0, 0))])
        {
            let row = self.report.passes.entry(name).or_default();
            row.candidates += candidates;
            row.successes += successes;
            row.tokens_removed += tokens_removed;
            row.seconds += times.get(name).map_or(0.0, Duration::as_secs_f64);
            self.report.candidates += candidates;
        }
        Ok((oracle, history))
    }
}
