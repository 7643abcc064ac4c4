//! One run of the main job on one case, and what it leaves for the record.

use super::record::{Excerpt, Record, Status};
use super::{Entry, Folder, groups};
use crate::support::exit::Exit;
use crate::support::files;
use crate::support::process::{Group, janitor};
use crate::toolchain::executor;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// For the experiments and the report, once the search has had its time.
const LEAST_OVERTIME: Duration = Duration::from_secs(120);
/// Between asking a case to stop and killing it.
const GRACE: Duration = Duration::from_secs(5);
const LOG_TAIL: u64 = 64 << 10;
const MOST_MESSAGE_LINES: usize = 12;

pub struct Terms<'a> {
    pub threads: usize,
    /// Which of the cases that run at once it is.
    pub seat: usize,
    pub time: Option<Duration>,
    pub needs_gpu: bool,
    /// Options that are the same for every case.
    pub resources: &'a [OsString],
}

pub struct Attempt {
    child: Child,
    group: Option<Group>,
    began: Instant,
    time: Option<Duration>,
    asked_to_stop: Option<Instant>,
    results: PathBuf,
    log: PathBuf,
    /// Where this attempt's part of the log begins.
    log_start: u64,
}

impl Attempt {
    pub fn begin(entry: &Entry, folder: &Folder, terms: &Terms) -> Result<Self> {
        let (results, log) = (folder.results(entry), folder.log(entry));
        let output = std::fs::create_dir_all(log.with_file_name(""))
            .and_then(|()| File::options().create(true).append(true).open(&log))
            .with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = output.metadata()?.len();
        let mut command = Command::new("/proc/self/exe");
        // With its folder, no file passes for an option or a command.
        command.arg0("reduce").arg(Path::new(".").join(&entry.file)).args(&entry.options);
        command.args(terms.resources).arg("-o").arg(&results).arg(format!("-j{}", terms.threads));
        command.args(terms.time.map(|time| format!("--time-limit={}ms", time.as_millis())));
        let run_on = super::stamp::values(&entry.options, "--run-on").last();
        if terms.needs_gpu && run_on.is_none_or(|place| place == "auto") {
            command.arg("--run-on=gpu");
        }
        command.arg("--").args(&entry.flags).current_dir(&entry.base);
        command.env(executor::GPU_SEAT, terms.seat.to_string()).env("TMPDIR", janitor::folder());
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let (child, group) = Group::spawn(&mut command)?;
        let (group, began, time) = (Some(group), Instant::now(), terms.time);
        Ok(Self { child, group, began, time, asked_to_stop: None, results, log, log_start })
    }

    /// A job overruns its own time limit for its first look, and to write its bundle.
    fn is_overdue(&self) -> bool {
        self.time
            .and_then(|time| Some((time, self.began.elapsed().checked_sub(time)?)))
            .is_some_and(|(time, overtime)| {
                overtime > LEAST_OVERTIME.max(time / 4)
                    || !self.results.join("report.json").exists()
            })
    }

    /// Its exit status, once it has ended.
    pub fn poll(&mut self, must_stop: bool) -> Result<Option<ExitStatus>> {
        if let Some(status) = self.child.try_wait()? {
            return Ok(Some(status));
        }
        match self.asked_to_stop {
            Some(asked) if asked.elapsed() > GRACE => self.group = None,
            None if must_stop || self.is_overdue() => {
                self.group.iter().for_each(Group::ask_to_stop);
                self.asked_to_stop = Some(Instant::now());
            }
            _ => {}
        }
        Ok(None)
    }

    fn said(&self) -> String {
        let mut tail = Vec::new();
        let _ = File::open(&self.log).and_then(|mut log| {
            let start = log.metadata()?.len().saturating_sub(LOG_TAIL).max(self.log_start);
            log.seek(SeekFrom::Start(start))?;
            log.take(LOG_TAIL).read_to_end(&mut tail)
        });
        String::from_utf8_lossy(&tail).into_owned()
    }

    pub fn last_words(&self) -> String {
        self.said().lines().last().unwrap_or_default().to_owned()
    }

    /// The job's error message.
    fn complaint(&self, ended: ExitStatus) -> String {
        let said = self.said();
        let is_error = |line: &&str| line.starts_with("reduce: ") || line.starts_with("error: ");
        let lines: Vec<_> =
            said.lines().skip_while(|line| !is_error(line)).take(MOST_MESSAGE_LINES).collect();
        match lines.join("\n").split_once(": ") {
            Some((_, message)) => message.to_owned(),
            None => {
                format!("it ended without a word ({ended}), perhaps for lack of memory or disk")
            }
        }
    }

    /// Returns how long the attempt took.
    pub fn settle(self, ended: ExitStatus, entry: &Entry, record: &mut Record) -> Duration {
        let took = self.began.elapsed();
        let report = std::fs::read(self.results.join("report.json")).unwrap_or_default();
        let report = serde_json::from_slice::<Excerpt>(&report).ok();
        let is = |exit: Exit| ended.code() == Some(exit as i32);
        let was_stopped = self.asked_to_stop.is_some() || is(Exit::Interrupted);
        let status = match &report {
            Some(report) if is(Exit::Success) && report.complete => Status::Reduced,
            Some(report) if is(Exit::SourceFault) && report.complete => Status::SourceFault,
            _ if is(Exit::NotShown) => Status::NotShown,
            Some(_) if is(Exit::Success) || was_stopped => Status::Partial,
            None if was_stopped && self.time.is_some_and(|time| took >= time) => Status::TimedOut,
            None if was_stopped => Status::Pending,
            _ => Status::Failed,
        };
        // An attempt that was cut short takes no verdict away.
        record.result = match (report, record.result.take()) {
            _ if status == Status::NotShown => None,
            (Some(new), Some(old)) if new.title.is_empty() => {
                Some(Excerpt { tokens: new.tokens, ..old })
            }
            (new, _) => new,
        };
        record.message = match (status, &record.result) {
            (Status::Reduced | Status::Partial, Some(result)) => result.title.clone(),
            (Status::TimedOut, _) => "the oracle had not answered when its time ran out".into(),
            (Status::Pending, _) => "it was interrupted".into(),
            _ => self.complaint(ended),
        };
        record.code = self.source(entry, status).map(|text| groups::up_to_names(&text).to_string());
        (record.status, record.spent) = (status, record.spent + took);
        took
    }

    /// The smallest source that shows the fault.
    fn source(&self, entry: &Entry, status: Status) -> Option<String> {
        let path = match status {
            Status::SourceFault => entry.base.join(&entry.file),
            Status::Reduced | Status::Partial => {
                let names = [entry.file.file_name()?, "kernel.cu".as_ref(), "kernel.ptx".as_ref()];
                let paths = names.map(|name| self.results.join("reduced").join(name));
                paths.into_iter().find(|path| path.exists())?
            }
            _ => return None,
        };
        files::read_text(&path).ok()
    }
}
