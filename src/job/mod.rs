//! One input, from start to end: the oracle's first look, the search, triage and the bundle.

mod folder;
mod judge;
mod progress;

pub use folder::STATE_FILE;

use crate::bundle::{self, PassReport, Report};
use crate::case::Case;
use crate::exit::Stop;
use crate::input::Input;
use crate::lab::Lab;
use crate::oracle::{Oracle, Plan, Question, Started, answered};
use crate::output::remark;
use crate::search::{Depth, Judge, Search};
use crate::{cache, passes, triage};
use anyhow::{Context, Result};
use folder::Folder;
use judge::CaseJudge;
use progress::Progress;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub struct Job<'a> {
    pub lab: &'a Lab,
    pub plan: Plan,
    pub output: PathBuf,
    /// Without this, the input is triaged as it is.
    pub reduces: bool,
    pub time_limit: Option<Duration>,
    pub anonymizes: bool,
    pub bisects_toolkits: bool,
}

/// A search that is under way or over.
struct Reduction<'a> {
    lab: &'a Lab,
    folder: &'a Folder,
    progress: &'a Progress,
    deadline: Option<Instant>,
    report: &'a mut Report,
}

impl Job<'_> {
    pub fn run(&self, input: &mut Input) -> Result<Report> {
        let (lab, began) = (self.lab, Instant::now());
        folder::require_ours(&self.output)?;
        let started = input.start(lab, &self.plan);
        let mut report = Report::unfinished(&self.plan.options.spec, input.origins.tokens());
        let Started { mut oracle, case: original, evidence, notes } =
            started.map_err(|error| self.blame_the_source(error, input, &report))?;
        notes.iter().for_each(|note| remark!("note: {note}"));
        remark!("the fault shows: {evidence}");
        let folder = Folder::claim(
            &self.output,
            cache::key(&(original.key(), oracle.key())),
            report.clone(),
        )?;
        let progress = Progress::new(began, report.tokens.before);
        let mut case = original.clone();
        report.complete = true;
        if self.reduces {
            let deadline = self.time_limit.and_then(|limit| began.checked_add(limit));
            (oracle, case) = Reduction {
                lab,
                folder: &folder,
                progress: &progress,
                deadline,
                report: &mut report,
            }
            .run(oracle, case)?;
        }
        progress.say("running the experiments");
        let request = triage::Request {
            lab,
            original: &original,
            origins: &input.origins,
            is_thorough: report.complete,
            bisects_toolkits: self.bisects_toolkits,
        };
        let cures = triage::source_cures(&request, oracle.subject(), &case)?;
        oracle.settle(lab, &case)?;
        if self.anonymizes {
            case = anonymized(lab, &*oracle, &case)?;
        }
        folder.save(&case)?;
        let case = case.as_written();
        let (diagnosis, ()) = rayon::join(
            || triage::diagnose(&request, oracle.subject(), &case, cures),
            || bundle::build_ahead(lab, oracle.subject(), &case),
        );
        let diagnosis = diagnosis?;
        (report.tokens.after, report.sizes) = (case.source.count(), progress.sizes());
        bundle::write(lab, &self.output, (oracle.subject(), &case), diagnosis, &mut report, began)?;
        Ok(report)
    }

    /// A fault of the source's own is a verdict too, and gets its report.
    fn blame_the_source(
        &self,
        error: anyhow::Error,
        input: &Input,
        report: &Report,
    ) -> anyhow::Error {
        let (findings, explanation) = match error.downcast_ref() {
            Some(Stop::SourceFault(findings)) => {
                (findings.clone(), input.origins.explain(findings))
            }
            Some(Stop::SanitizerFault(log)) => (Vec::new(), log.clone()),
            _ => return error,
        };
        let written =
            Folder::claim(&self.output, cache::key(&findings), report.clone()).and_then(|folder| {
                bundle::write_source_fault(
                    &folder.path,
                    report.clone(),
                    triage::source_fault(findings, explanation),
                )
            });
        written.unwrap_or_else(|trouble| remark!("note: {trouble:#}"));
        error
    }
}

impl Reduction<'_> {
    /// Searches by the quickest means. If the real nvcc then disagrees, goes on with nvcc alone
    /// from the last case on which it agrees.
    fn run(mut self, oracle: Box<dyn Oracle>, start: Case) -> Result<(Box<dyn Oracle>, Case)> {
        let exact = oracle.without_shortcuts();
        let (mut oracle, mut history) = self.search(oracle, start)?;
        if let Some(exact) = exact {
            self.progress.say("confirming with nvcc");
            let holds = |case: &Case| {
                Ok::<_, anyhow::Error>(answered(exact.test(self.lab, case, Depth::Full))?.is_some())
            };
            let (mut good, mut bad, mut probe) = (0, history.len(), history.len() - 1);
            while good + 1 < bad {
                if holds(&history[probe])? {
                    good = probe
                } else {
                    bad = probe
                }
                probe = good.midpoint(bad);
            }
            if good + 1 < history.len() {
                self.progress.say("NVRTC and nvcc disagree on the result, so going on with nvcc");
                self.folder.save(&history[good])?;
                (oracle, history) = self.search(exact, history.swap_remove(good))?;
            } else {
                oracle = exact;
            }
        }
        let best = history.pop().context("the search has no result")?;
        let earlier = self.folder.better_than(&best).filter(|_| !self.report.complete);
        match earlier {
            Some(earlier) if answered(oracle.test(self.lab, &earlier, Depth::Full))?.is_some() => {
                Ok((oracle, earlier))
            }
            _ => Ok((oracle, best)),
        }
    }

    fn search(
        &mut self,
        oracle: Box<dyn Oracle>,
        start: Case,
    ) -> Result<(Box<dyn Oracle>, Vec<Case>)> {
        let compiles = self.lab.counters.compiles.load(Relaxed);
        let judge = CaseJudge::new(self.lab, self.folder, self.progress, oracle);
        judge.adopt(&start)?;
        let mut search = Search::new(start);
        self.report.complete = search.run(&judge, self.deadline)?;
        let (state, times) = judge.finish();
        self.report.compiles += self.lab.counters.compiles.load(Relaxed) - compiles;
        for name in search.tallies().keys().chain(["merge"].iter()) {
            let (tally, row): (_, &mut PassReport) = (
                search.tallies().get(name).cloned().unwrap_or_default(),
                self.report.passes.entry(name).or_default(),
            );
            row.candidates += tally.candidates;
            row.successes += tally.successes;
            row.tokens_removed += tally.tokens_removed;
            row.seconds += times.get(name).map_or(0.0, Duration::as_secs_f64);
            self.report.candidates += tally.candidates;
        }
        Ok((state.oracle, state.history))
    }
}

fn anonymized(lab: &Lab, oracle: &dyn Oracle, case: &Case) -> Result<Case> {
    for renames_members in [true, false] {
        let mut renamed = passes::anonymize(case, renames_members);
        if matches!(oracle.subject(), Question::Script) {
            renamed.name.clone_from(&case.name);
        }
        if answered(oracle.test(lab, &renamed, Depth::Full))?.is_some() {
            return Ok(renamed);
        }
    }
    anyhow::bail!(
        "the fault does not show once the names are changed, so no bundle was written; run again without --anonymize"
    )
}
