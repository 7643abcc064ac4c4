//! One input, from start to end: the oracle's first look, the search, triage and the bundle.

mod anonymize;
mod folder;
mod judge;
mod progress;
mod reduction;
mod second_stage;
mod strides;

pub use folder::{STATE_FILE, set_aside};

use crate::judge::diagnosis::{Diagnosis, Quoted, Verdict};
use crate::judge::experiment::Fault;
use crate::judge::oracle::{Oracle, Question, Reproduced};
use crate::judge::triage;
use crate::judge::triage::set_aside;
use crate::pipeline::input::Input;
use crate::pipeline::reproduce::{self, Purpose};
use crate::report::redact::Redactor;
use crate::report::{self, Report};
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cache;
use crate::support::cancel;
use crate::support::exit::Interrupted;
use crate::support::files::Owned;
use crate::support::output::remark;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, NotShown, SourceFault, shows};
use crate::toolchain::toolkit;
use crate::toolchain::tools::Tools;
use anonymize::Anonymizer;
use anyhow::{Context, Result};
use folder::Folder;
use progress::Progress;
use reduction::Reduction;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Job<'a> {
    pub tools: &'a Tools,
    pub question: Question,
    pub output: PathBuf,
    /// Without this, the input is triaged as it is.
    pub reduces: bool,
    pub time_limit: Option<Duration>,
    pub anonymizes: bool,
    pub bisects_toolkits: bool,
    /// Without this, only what the verdict rests on is run.
    pub explores: bool,
}

/// Work that is under way at the time limit may go on for this long, so that it is not lost.
const GRACE: Duration = Duration::from_secs(5);
/// Until the oracle has seen the fault there is no result to leave, so that gets at least this long.
const LEAST_FIRST_LOOK: Duration = Duration::from_secs(60);

impl Job<'_> {
    /// There is a report to return only if the fault shows.
    pub fn run(&mut self, input: &mut Input) -> Answer<Report> {
        let (tools, began) = (self.tools, Instant::now());
        folder::require_ours(&self.output)?;
        let started = self.reproduce(input, began);
        let mut report =
            Report::unfinished(self.question.choice.to_string(), &input.name, input.tokens());
        if let Err(NotShown::SourceFault(fault)) = &started {
            self.report_own_fault(fault, input, &report)
                .unwrap_or_else(|trouble| remark!("note: {trouble:#}"));
        }
        let Reproduced { mut oracle, case: original, evidence, notes } = started?;
        notes.iter().for_each(|note| remark!("note: {note}"));
        remark!("the fault shows: {evidence}");
        let folder = Folder::claim(
            &self.output,
            cache::key(&(original.key(), oracle.cache_policy().key)),
            report.clone(),
        )?;
        let anonymizer =
            self.anonymizes.then(|| self.anonymizer(&original, &*oracle)).transpose()?;
        if self.anonymizes {
            // An earlier run's archive may hold names, and this run may end without a new one.
            Owned(&self.output).remove(report::ARCHIVE)?;
        }
        let progress = Progress::new(began, report.tokens.before);
        let deadline = self.time_limit.and_then(|limit| began.checked_add(limit));
        let mut case = original.clone();
        report.complete = true;
        if self.reduces {
            let slicer = self.question.comparison.as_ref().map(|comparison| &comparison.bad);
            let (folder, progress, report) = (&folder, &progress, &mut report);
            let meanwhile =
                &|oracle: &dyn Oracle, case: &Case| drop(self.build_ahead(oracle, case));
            (oracle, case) =
                Reduction { tools, folder, progress, slicer, deadline, report, meanwhile }
                    .run(oracle, case)?;
        }
        let mut request = triage::Request {
            tools,
            original: &original,
            origins: &input.origins,
            is_thorough: report.complete && self.explores,
            bisects_toolkits: self.bisects_toolkits,
        };
        let (oracle, case, mut diagnosis) = loop {
            let alarm =
                deadline.filter(|_| request.is_thorough).and_then(|it| it.checked_add(GRACE));
            match until(alarm, || {
                self.diagnose(&request, &oracle, &case, &folder, anonymizer.as_ref())
            })? {
                Some(diagnosed) => break diagnosed,
                None => request.is_thorough = false,
            }
        };
        if let Some(comparison) = &self.question.comparison {
            let here = until(None, || set_aside::in_the_original(&request, comparison))?;
            let findings = [&input.other_findings[..], &here.unwrap_or_default()].concat();
            set_aside::add_to(&mut diagnosis, &findings, &comparison.validator, &input.origins);
        }
        if diagnosis.verdict == Verdict::CompilerBackEnd {
            diagnosis.attachments = self.second_stage(oracle.fault(), &case, deadline)?;
        }
        phase("writing the bundle");
        (report.tokens.after, report.sizes) = (case.source.count(), progress.sizes());
        let (result, redactor) =
            ((oracle.fault(), &case), anonymizer.as_ref().map(|it| &it.redactor));
        report::write(tools, &self.output, result, diagnosis, &mut report, began, redactor)?;
        Ok(report)
    }

    /// A limit of zero asks for a report with no search, and so does not bind this.
    fn reproduce(&mut self, input: &mut Input, began: Instant) -> Answer<Reproduced> {
        self.question.leads_to_a_search = self.reduces;
        let limit = self.time_limit.filter(|limit| !limit.is_zero());
        let alarm = limit.and_then(|limit| began.checked_add(limit.max(LEAST_FIRST_LOOK)));
        let started = until(alarm, || {
            reproduce::run(input, self.tools, &mut self.question, Purpose::Report)
        })?;
        if started.is_none() && cancel::was_signalled() {
            return Err(Interrupted.into());
        }
        Ok(started.context("the time limit passed before the oracle had answered, so there is no result; raise --time-limit. The builds that ended are cached")?)
    }

    /// Returns the case as it is written out, its oracle, and what the experiments make of it.
    fn diagnose(
        &self,
        request: &triage::Request,
        oracle: &Arc<dyn Oracle>,
        case: &Case,
        folder: &Folder,
        anonymizer: Option<&Anonymizer>,
    ) -> Answer<(Arc<dyn Oracle>, Case, Diagnosis)> {
        let tools = self.tools;
        phase(if request.is_thorough { "running the experiments" } else { "weighing the verdict" });
        let case = &oracle.life_cycle().remove_doubts(tools, case.clone())?;
        // Cures are tried on the input, which needs all that a settled oracle has dropped.
        let cures = || triage::source_cures(request, oracle.fault(), case);
        let oracle = oracle.life_cycle().for_result(tools, case)?.unwrap_or_else(|| oracle.clone());
        let renamed = match anonymizer {
            Some(anonymizer) => anonymizer.apply(tools, &*oracle, case)?,
            None => self.renamed(&*oracle, case)?,
        };
        folder.save(&renamed)?;
        let (named, case) = (case, renamed.as_written());
        let (diagnosis, ()) = rayon::join(
            || triage::diagnose(request, oracle.fault(), &case, cures),
            || report::build_ahead(tools, oracle.fault(), &case),
        );
        let mut diagnosis = diagnosis?;
        if anonymizer.is_some() {
            anonymize::rename_in(&mut diagnosis, named, &case);
        }
        Ok((oracle, case, diagnosis))
    }

    /// Puts the first builds of `diagnose` in the cache. The quick oracle tells which they will be.
    fn build_ahead(&self, oracle: &dyn Oracle, case: &Case) -> Answer {
        if !self.anonymizes
            && let Some(settled) = oracle
                .life_cycle()
                .for_result(self.tools, case)?
                .and_then(|it| it.life_cycle().exact())
        {
            let written = self.renamed(&*settled, case)?.as_written();
            settled.prefetch().for_full_test(self.tools, &written);
        }
        Ok(())
    }

    fn anonymizer(&self, original: &Case, oracle: &dyn Oracle) -> Result<Anonymizer> {
        let builds = self.question.comparison.iter().flat_map(|it| [&it.good, &it.bad]);
        let build_flags = Vec::from_iter(builds.flat_map(|build| build.flags.clone()));
        let toolkit = match (&self.question.comparison, oracle.fault()) {
            (Some(comparison), _) => Some(comparison.bad.toolkit.clone()),
            (_, Fault::Crash(crash)) => Some(crash.toolkit.clone()),
            _ => toolkit::find(self.question.settings.toolkit.as_deref()).ok(),
        };
        Ok(Anonymizer {
            redactor: Redactor::new(original, &build_flags, toolkit.as_ref())?,
            build_flags,
        })
    }

    /// With tidy names, where the language has such and the fault survives them.
    fn renamed(&self, oracle: &dyn Oracle, case: &Case) -> Result<Case> {
        for renamed in case.language.renamed(case, false).into_iter().filter(|_| self.reduces) {
            let ahead = || oracle.prefetch().for_full_test(self.tools, &renamed.as_written());
            if shows(rayon::join(|| oracle.test(self.tools, &renamed, Depth::Full), ahead).0)? {
                return Ok(renamed);
            }
        }
        Ok(case.clone())
    }

    /// A fault of the source's own is a verdict too, and gets its report.
    fn report_own_fault(&self, fault: &SourceFault, input: &Input, report: &Report) -> Result<()> {
        let (explanation, workaround) = match fault {
            SourceFault::Checked(findings, _) => {
                (input.origins.explain(&findings.list), findings.cure.as_deref().cloned())
            }
            SourceFault::Sanitizer(log) => (log.clone(), None),
        };
        let findings = fault.findings().to_vec();
        let own_findings = Quoted::all(&findings, &input.origins);
        let folder = Folder::claim(&self.output, cache::key(&findings), report.clone())?;
        let all = [&findings[..], &input.other_findings].concat();
        let mut diagnosis =
            Diagnosis { workaround, own_findings, ..triage::source_fault(findings, explanation) };
        if let Some(comparison) = &self.question.comparison {
            set_aside::add_to(&mut diagnosis, &all, &comparison.validator, &input.origins);
        }
        report::write_source_fault(
            &folder.path,
            report.clone(),
            diagnosis,
            self.question.comparison.as_ref().map(|it| (&it.bad.toolkit, &input.flags[..])),
        )
    }
}

/// `None` if Ctrl-C or the alarm cut `work` short. There is then still time to write a result.
fn until<T, E: From<anyhow::Error>>(
    alarm: Option<Instant>,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<Option<T>, E> {
    let (result, cancelled) = cancel::stage(alarm, work)?;
    if cancelled.is_some() && cancel::was_signalled() {
        remark!("stopping; press Ctrl-C again to end at once, with no bundle");
    }
    // Whatever the work made of the interruption, it is no answer.
    if cancelled.is_some() { Ok(None) } else { result.map(Some) }
}
