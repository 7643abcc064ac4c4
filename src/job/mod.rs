//! One input, from start to end: the oracle's first look, the search, triage and the bundle.

mod folder;
mod judge;
mod progress;
mod reduction;
mod strides;

pub use folder::STATE_FILE;

use crate::bundle::{self, Report};
use crate::case::Case;
use crate::exit::Stop;
use crate::input::Input;
use crate::lab::Lab;
use crate::oracle::{Oracle, Plan, Question, Started, answered};
use crate::output::remark;
use crate::progress::phase;
use crate::search::Depth;
use crate::triage::Diagnosis;
use crate::{cache, passes, process, triage};
use anyhow::{Context, Result, ensure};
use folder::Folder;
use progress::Progress;
use reduction::Reduction;
use std::path::PathBuf;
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

/// Work that is under way at the time limit may go on for this long, so that it is not lost.
const GRACE: Duration = Duration::from_secs(5);
/// Until the oracle has seen the fault there is no result to leave, so that gets at least this long.
const LEAST_FIRST_LOOK: Duration = Duration::from_secs(60);

impl Job<'_> {
    pub fn run(&self, input: &mut Input) -> Result<Report> {
        let (lab, began) = (self.lab, Instant::now());
        folder::require_ours(&self.output)?;
        let started = self.first_look(input, began);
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
        let deadline = self.time_limit.and_then(|limit| began.checked_add(limit));
        let mut case = original.clone();
        report.complete = true;
        if self.reduces {
            let slicer = self.plan.sides.as_ref().map(|sides| &sides.bad);
            let (folder, progress, report) = (&folder, &progress, &mut report);
            (oracle, case) =
                Reduction { lab, folder, progress, slicer, deadline, report }.run(oracle, case)?;
        }
        let mut request = triage::Request {
            lab,
            original: &original,
            origins: &input.origins,
            is_thorough: report.complete,
            bisects_toolkits: self.bisects_toolkits,
        };
        let (case, diagnosis) = loop {
            let alarm =
                deadline.filter(|_| request.is_thorough).and_then(|it| it.checked_add(GRACE));
            match until(alarm, || self.diagnose(&request, &mut *oracle, &case, &folder))? {
                Some(diagnosed) => break diagnosed,
                None => request.is_thorough = false,
            }
        };
        phase("writing the bundle");
        (report.tokens.after, report.sizes) = (case.source.count(), progress.sizes());
        bundle::write(lab, &self.output, (oracle.subject(), &case), diagnosis, &mut report, began)?;
        Ok(report)
    }

    /// A limit of zero asks for a report with no search, and so does not bind this.
    fn first_look(&self, input: &mut Input, began: Instant) -> Result<Started> {
        let limit = self.time_limit.filter(|limit| !limit.is_zero());
        let alarm = limit.and_then(|limit| began.checked_add(limit.max(LEAST_FIRST_LOOK)));
        let started = until(alarm, || input.start(self.lab, &self.plan))?;
        ensure!(started.is_some() || !process::was_signalled(), Stop::Interrupted);
        started.context("the time limit passed before the oracle had answered, so there is no result; raise --time-limit. The builds that ended are cached")
    }

    /// Returns the case as it is written out, and what the experiments make of it.
    fn diagnose(
        &self,
        request: &triage::Request,
        oracle: &mut dyn Oracle,
        case: &Case,
        folder: &Folder,
    ) -> Result<(Case, Diagnosis)> {
        let lab = self.lab;
        phase(if request.is_thorough { "running the experiments" } else { "weighing the verdict" });
        let cures = triage::source_cures(request, oracle.subject(), case)?;
        oracle.settle(lab, case)?;
        let case = if self.anonymizes { anonymized(lab, oracle, case)? } else { case.clone() };
        folder.save(&case)?;
        let (case, oracle) = (case.as_written(), &*oracle);
        let (diagnosis, ()) = rayon::join(
            || triage::diagnose(request, oracle.subject(), &case, cures),
            || bundle::build_ahead(lab, oracle.subject(), &case),
        );
        Ok((case, diagnosis?))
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

/// `None` if Ctrl-C or the alarm cut `work` short. There is then still time to write a result.
fn until<T>(alarm: Option<Instant>, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let result = {
        let _alarm = process::Alarm::at(alarm);
        work()
    };
    let was_stopped = process::is_interrupted();
    process::carry_on()?;
    if was_stopped && process::was_signalled() {
        remark!("stopping; press Ctrl-C again to end at once, with no bundle");
    }
    // Whatever the work made of the interruption, it is no answer.
    if was_stopped { Ok(None) } else { result.map(Some) }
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
