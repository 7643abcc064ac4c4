//! One input, from start to end: reproducing the fault, the search, triage and the bundle.

mod anonymize;
mod folder;
mod judge;
mod progress;
mod reduce_ptx;
mod reduction;
mod slicing;
mod time_limit;

pub use folder::{STATE_FILE, set_aside};

use crate::judge::diagnosis::{Diagnosis, Quoted, Verdict};
use crate::judge::experiment::Fault;
use crate::judge::oracle::{Oracle, Reproduced};
use crate::judge::triage;
use crate::judge::triage::suppressed;
use crate::pipeline::Task;
use crate::pipeline::input::Input;
use crate::pipeline::reproduce::{self, Purpose};
use crate::report::redact::Redactor;
use crate::report::{self, Report};
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cache;
use crate::support::cancel;
use crate::support::exit::Interrupted;
use crate::support::files::OutputWriter;
use crate::support::output::remark;
use crate::support::progress::phase;
use crate::toolchain::answer::{Answer, NotShown, SourceFault, shows};
use crate::toolchain::toolkit;
use anonymize::Anonymizer;
use anyhow::{Context, Result};
use folder::OutputFolder;
use progress::SearchProgress;
use reduction::Reduction;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use time_limit::unless_cancelled;

pub struct Job {
    pub task: Task,
    pub output: PathBuf,
    /// If false, the input is triaged as it is.
    pub reduces: bool,
    pub time_limit: Option<Duration>,
    pub anonymizes: bool,
    pub bisects_toolkits: bool,
    /// If false, triage runs only the experiments that the verdict needs.
    pub runs_all_experiments: bool,
}

/// Until the oracle has seen the fault there is no result to leave, so that gets at least this long.
const MIN_TIME_TO_REPRODUCE: Duration = Duration::from_secs(60);

impl Job {
    /// There is a report to return only if the fault shows.
    pub fn run(&mut self) -> Answer<Report> {
        let began = Instant::now();
        folder::require_ours(&self.output)?;
        let reproduced = self.reproduce(began);
        let (Task { tools, input, other_findings, .. }, origins) =
            (&self.task, &*self.task.origins());
        let tokens = input.as_ref().map_or(0, Input::tokens);
        let mut report =
            Report::unfinished(self.task.config.choice.to_string(), self.task.name(), tokens);
        report.producer = origins.producer.as_ref().map(ToString::to_string);
        if let Err(NotShown::SourceFault(fault)) = &reproduced {
            self.report_source_fault(fault, &report)
                .unwrap_or_else(|error| remark!("note: {error:#}"));
        }
        let Reproduced { mut oracle, case: original, evidence, notes } = reproduced?;
        notes.iter().for_each(|note| remark!("note: {note}"));
        remark!("the fault shows: {evidence}");
        let folder = OutputFolder::claim(
            &self.output,
            cache::key(&(original.key(), oracle.cache_policy().key)),
            report.clone(),
        )?;
        let anonymizer =
            self.anonymizes.then(|| self.anonymizer(&original, &*oracle)).transpose()?;
        if self.anonymizes {
            // An earlier run's archive may hold names, and this run may end without a new one.
            OutputWriter(&self.output).remove(report::ARCHIVE)?;
        }
        let progress = SearchProgress::new(began, report.tokens.before);
        let deadline = self.time_limit.and_then(|limit| began.checked_add(limit));
        let mut case = original.clone();
        report.complete = true;
        if self.reduces {
            let slicer = self.task.config.comparison.as_ref().map(|comparison| &comparison.bad);
            let (folder, progress, report) = (&folder, &progress, &mut report);
            let prefetch_result =
                &|oracle: &dyn Oracle, case: &Case| drop(self.prefetch_diagnosis(oracle, case));
            (oracle, case) =
                Reduction { tools, folder, progress, slicer, deadline, report, prefetch_result }
                    .run(oracle, case)?;
        }
        let mut request = triage::Request {
            tools,
            original: &original,
            origins,
            is_thorough: report.complete && self.runs_all_experiments,
            bisects_toolkits: self.bisects_toolkits,
        };
        let (oracle, case, mut diagnosis) = loop {
            let stop_at = deadline
                .filter(|_| request.is_thorough)
                .and_then(|it| it.checked_add(cancel::GRACE));
            match unless_cancelled(stop_at, || {
                self.diagnose(&request, &oracle, &case, &folder, anonymizer.as_ref())
            })? {
                Some(diagnosed) => break diagnosed,
                None => request.is_thorough = false,
            }
        };
        if let Some(comparison) = &self.task.config.comparison {
            let here =
                unless_cancelled(None, || suppressed::in_the_original(&request, comparison))?;
            let findings = [&other_findings[..], &here.unwrap_or_default()].concat();
            suppressed::add_to(&mut diagnosis, &findings, &comparison.validator, origins);
        }
        if diagnosis.verdict == Verdict::CompilerBackEnd {
            diagnosis.attachments = self.reduce_ptx(oracle.fault(), &case, deadline)?;
        }
        phase("writing the bundle");
        (report.tokens.after, report.sizes) = (case.source.count(), progress.sizes());
        let (result, redactor) =
            ((oracle.fault(), &case), anonymizer.as_ref().map(|it| &it.redactor));
        report::write(tools, &self.output, result, diagnosis, &mut report, began, redactor)?;
        Ok(report)
    }

    /// A time limit of zero asks for a report with no search, and so does not apply here.
    fn reproduce(&mut self, began: Instant) -> Answer<Reproduced> {
        self.task.config.leads_to_a_search = self.reduces;
        let limit = self.time_limit.filter(|limit| !limit.is_zero());
        let stop_at = limit.and_then(|limit| began.checked_add(limit.max(MIN_TIME_TO_REPRODUCE)));
        let reproduced =
            unless_cancelled(stop_at, || reproduce::run(&mut self.task, Purpose::Report))?;
        if reproduced.is_none() && cancel::was_signalled() {
            return Err(Interrupted.into());
        }
        Ok(reproduced.context("the time limit passed before the oracle had answered, so there is no result; raise --time-limit. The builds that ended are cached")?)
    }

    /// Returns the result's oracle, the result as it is written out, and its diagnosis.
    fn diagnose(
        &self,
        request: &triage::Request,
        oracle: &Arc<dyn Oracle>,
        case: &Case,
        folder: &OutputFolder,
        anonymizer: Option<&Anonymizer>,
    ) -> Answer<(Arc<dyn Oracle>, Case, Diagnosis)> {
        let tools = &self.task.tools;
        phase(if request.is_thorough { "running the experiments" } else { "deciding the verdict" });
        let case = &oracle.transitions().remove_doubts(tools, case.clone())?;
        // Fixes are tried on the input, which needs what the result's oracle drops.
        let fixes = || triage::workarounds(request, oracle.fault(), case);
        let oracle =
            oracle.transitions().for_result(tools, case)?.unwrap_or_else(|| oracle.clone());
        let renamed = match anonymizer {
            Some(anonymizer) => anonymizer.apply(tools, &*oracle, case)?,
            None => self.renamed(&*oracle, case)?,
        };
        folder.save(&renamed)?;
        let (named, case) = (case, renamed.as_written());
        let (diagnosis, ()) = rayon::join(
            || triage::diagnose(request, oracle.fault(), &case, fixes),
            || report::prefetch_builds(tools, oracle.fault(), &case),
        );
        let mut diagnosis = diagnosis?;
        if anonymizer.is_some() {
            anonymize::rename_in(&mut diagnosis, named, &case);
        }
        Ok((oracle, case, diagnosis))
    }

    /// Puts the first builds of `diagnose` in the cache. The search's oracle predicts them.
    fn prefetch_diagnosis(&self, oracle: &dyn Oracle, case: &Case) -> Answer {
        if !self.anonymizes
            && let Some(exact) = oracle
                .transitions()
                .for_result(&self.task.tools, case)?
                .and_then(|it| it.transitions().with_nvcc_only())
        {
            let written = self.renamed(&*exact, case)?.as_written();
            exact.prefetch().for_full_test(&self.task.tools, &written);
        }
        Ok(())
    }

    fn anonymizer(&self, original: &Case, oracle: &dyn Oracle) -> Result<Anonymizer> {
        let builds = self.task.config.comparison.iter().flat_map(|it| [&it.good, &it.bad]);
        let build_flags = Vec::from_iter(builds.flat_map(|build| build.flags.clone()));
        let toolkit = match (&self.task.config.comparison, oracle.fault()) {
            (Some(comparison), _) => Some(comparison.bad.toolkit.clone()),
            (_, Fault::Crash(crash)) => Some(crash.toolkit.clone()),
            _ => toolkit::find(self.task.config.settings.toolkit.as_deref()).ok(),
        };
        Ok(Anonymizer {
            redactor: Redactor::new(original, &build_flags, toolkit.as_ref())?,
            build_flags,
        })
    }

    /// The case with tidy names, if its language renames and the fault still shows with them.
    fn renamed(&self, oracle: &dyn Oracle, case: &Case) -> Result<Case> {
        for renamed in case.language.renamed(case, false).into_iter().filter(|_| self.reduces) {
            let ahead = || oracle.prefetch().for_full_test(&self.task.tools, &renamed.as_written());
            if shows(rayon::join(|| oracle.test(&self.task.tools, &renamed, Depth::Full), ahead).0)?
            {
                return Ok(renamed);
            }
        }
        Ok(case.clone())
    }

    /// A bug in the source is a verdict too, and gets its report.
    fn report_source_fault(&self, fault: &SourceFault, report: &Report) -> Result<()> {
        let (Task { input, other_findings, .. }, origins) = (&self.task, &*self.task.origins());
        let flags = input.as_ref().map_or(&[][..], |input| &input.flags);
        let (explanation, workaround) = match fault {
            SourceFault::Checked(findings, _) => {
                (origins.explain(&findings.list), findings.fix.as_deref().cloned())
            }
            SourceFault::Sanitizer(log) => (log.clone(), None),
        };
        let findings = fault.findings().to_vec();
        let source_findings = Quoted::all(&findings, origins);
        let folder = OutputFolder::claim(&self.output, cache::key(&findings), report.clone())?;
        let all = [&findings[..], other_findings].concat();
        let mut diagnosis = Diagnosis {
            workaround,
            source_findings,
            ..triage::source_fault(findings, explanation)
        };
        if let Some(comparison) = &self.task.config.comparison {
            suppressed::add_to(&mut diagnosis, &all, &comparison.validator, origins);
        }
        report::write_source_fault(
            &folder.path,
            report.clone(),
            diagnosis,
            self.task.config.comparison.as_ref().map(|it| (&it.bad.toolkit, flags)),
        )
    }
}
