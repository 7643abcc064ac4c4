//! One run of `reduce` on one case, as a child process, and how its result updates the record.

use super::failure::FailureFile;
use super::folder::BatchFolder;
use super::groups;
use super::manifest::{BatchCase, CaseInput, option_values};
use super::record::{CaseRecord, CaseResult, CaseStatus};
use crate::shrink::language;
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::janitor;
use crate::support::process::Group;
use crate::toolchain::executor;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The minimum time that a case gets after its time limit, for its experiments and its report.
const MIN_OVERTIME: Duration = Duration::from_secs(120);
/// The time between asking a case to stop and killing it.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const LOG_TAIL_BYTES: u64 = 64 << 10;
const MAX_MESSAGE_LINES: usize = 12;

pub struct AttemptOptions<'a> {
    pub threads: usize,
    /// Its index among the cases that run at once. It decides which GPU the case uses.
    pub slot: usize,
    pub time_limit: Option<Duration>,
    pub needs_gpu: bool,
    /// Command-line options that are the same for every case.
    pub resources: &'a [OsString],
}

pub struct Attempt {
    child: Child,
    /// Dropping this kills the child and its descendants.
    group: Option<Group>,
    started: Instant,
    time_limit: Option<Duration>,
    asked_to_stop: Option<Instant>,
    results: PathBuf,
    failure: FailureFile,
    log: PathBuf,
    /// The offset in the log at which this attempt's output begins.
    log_start: u64,
}

impl Attempt {
    pub fn start(case: &BatchCase, folder: &BatchFolder, options: &AttemptOptions) -> Result<Self> {
        let &AttemptOptions { threads, slot, time_limit, needs_gpu, resources } = options;
        let (results, log) = (folder.results(case), folder.log(case));
        let output = std::fs::create_dir_all(log.with_file_name(""))
            .and_then(|()| File::options().create(true).append(true).open(&log))
            .with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = output.metadata()?.len();
        let mut command = Command::new("/proc/self/exe");
        let last_words = match &case.input {
            CaseInput::File(file, flags) => {
                // The `./` keeps a file name from being taken for an option or a subcommand.
                command.arg(Path::new(".").join(file));
                flags
            }
            CaseInput::Command(words) => words,
        };
        command.arg0("reduce").args(&case.options);
        command.args(resources).arg("-o").arg(&results).arg(format!("-j{threads}"));
        command.args(time_limit.map(|limit| format!("--time-limit={}ms", limit.as_millis())));
        let run_on = option_values(&case.options, "--run-on").last();
        if needs_gpu && run_on.is_none_or(|value| value == "auto") {
            command.arg("--run-on=gpu");
        }
        command.arg("--").args(last_words).current_dir(&case.base);
        command
            .env(executor::GPU_INDEX_VARIABLE, slot.to_string())
            .env("TMPDIR", janitor::folder());
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let failure = FailureFile::attach(&mut command, slot);
        let (child, group) = Group::spawn(&mut command)?;
        Ok(Self {
            child,
            group: Some(group),
            started: Instant::now(),
            time_limit,
            asked_to_stop: None,
            results,
            failure,
            log,
            log_start,
        })
    }

    /// The child may overrun its time limit while it reproduces the fault, and while it writes its
    /// bundle. Only the latter gets overtime: `report.json` exists once the fault is reproduced.
    fn is_overdue(&self) -> bool {
        let Some(limit) = self.time_limit else { return false };
        let Some(overtime) = self.started.elapsed().checked_sub(limit) else { return false };
        overtime > MIN_OVERTIME.max(limit / 4) || !self.results.join("report.json").exists()
    }

    /// Returns the child's exit status if it has ended. Stops a child that must stop or is overdue.
    pub fn poll(&mut self, must_stop: bool) -> Result<Option<ExitStatus>> {
        if let Some(status) = self.child.try_wait()? {
            return Ok(Some(status));
        }
        match self.asked_to_stop {
            Some(asked) if asked.elapsed() > GRACE_PERIOD => self.group = None,
            None if must_stop || self.is_overdue() => {
                self.group.iter().for_each(Group::ask_to_stop);
                self.asked_to_stop = Some(Instant::now());
            }
            _ => {}
        }
        Ok(None)
    }

    /// The child's latest line of output, for the progress display.
    pub fn last_log_line(&self) -> String {
        let mut tail = Vec::new();
        let _ = File::open(&self.log).and_then(|mut log| {
            let start = log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start);
            log.seek(SeekFrom::Start(start))?;
            log.take(LOG_TAIL_BYTES).read_to_end(&mut tail)
        });
        String::from_utf8_lossy(&tail).lines().last().unwrap_or_default().to_owned()
    }

    fn error_message(&self, exit: ExitStatus) -> String {
        match self.failure.message() {
            Some(message) => Vec::from_iter(message.lines().take(MAX_MESSAGE_LINES)).join("\n"),
            None => {
                format!("it ended with no message ({exit}), perhaps for lack of memory or disk")
            }
        }
    }

    /// Updates `record` with the result of the ended child. Returns how long the attempt took.
    pub fn finish(self, exit: ExitStatus, case: &BatchCase, record: &mut CaseRecord) -> Duration {
        let elapsed = self.started.elapsed();
        let report = std::fs::read(self.results.join("report.json")).unwrap_or_default();
        let report = serde_json::from_slice::<CaseResult>(&report).ok();
        let exited = |code: Exit| exit.code() == Some(code as i32);
        let was_stopped = self.asked_to_stop.is_some() || exited(Exit::Interrupted);
        let is_out_of_time = self.time_limit.is_some_and(|limit| elapsed >= limit);
        let status = match &report {
            Some(report) if exited(Exit::Success) && report.complete => CaseStatus::Reduced,
            Some(report) if exited(Exit::SourceFault) && report.complete => CaseStatus::SourceFault,
            _ if exited(Exit::NotShown) => CaseStatus::NotShown,
            Some(_) if exited(Exit::Success) || was_stopped => CaseStatus::Partial,
            None if was_stopped && is_out_of_time => CaseStatus::TimedOut,
            None if was_stopped => CaseStatus::Pending,
            _ => CaseStatus::Failed,
        };
        record.result = match (report, record.result.take()) {
            _ if status == CaseStatus::NotShown => None,
            // An attempt that was stopped before triage keeps the verdict of an earlier attempt.
            (Some(new), Some(old)) if !new.is_triaged() => {
                Some(CaseResult { tokens: new.tokens, ..old })
            }
            (new, _) => new,
        };
        record.message = match (status, &record.result) {
            (CaseStatus::Reduced | CaseStatus::Partial, Some(result)) => result.title.clone(),
            (CaseStatus::TimedOut, _) => "the oracle had not answered when its time ran out".into(),
            (CaseStatus::Pending, _) => "it was interrupted".into(),
            _ => self.error_message(exit),
        };
        record.code = self.code_hash(case, status);
        (record.status, record.spent) = (status, record.spent + elapsed);
        elapsed
    }

    /// Hashes the smallest source that shows the fault.
    fn code_hash(&self, case: &BatchCase, status: CaseStatus) -> Option<String> {
        let path = match status {
            CaseStatus::SourceFault => case.file()?,
            CaseStatus::Reduced | CaseStatus::Partial => {
                // The source's name depends on the options, and on which of a command's sources it is.
                let paths =
                    self.results.join("reduced").read_dir().ok()?.flatten().map(|it| it.path());
                let is_data =
                    |path: &PathBuf| path.extension().is_some_and(|it| it == "toml" || it == "bin");
                paths.filter(|path| !is_data(path)).min()?
            }
            _ => return None,
        };
        Some(
            groups::hash_ignoring_names(language::of(&path), &files::read_text(&path).ok()?)
                .to_string(),
        )
    }
}
