//! The output folder: its lock, the state of the run, and the best result so far.

use super::progress::SearchProgress;
use crate::report::{self, Report};
use crate::shrink::case::{Case, launch_file};
use crate::support::cache::{BUILD, Key};
use crate::support::files::{self, OutputWriter};
use crate::support::lock::Lock;
use crate::support::log;
use crate::support::output::remark;
use crate::support::sync;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The prefix of the numbered folders that hold the results of earlier inputs or oracles.
const EARLIER: &str = "earlier-";
pub const STATE_FILE: &str = ".reduce-state.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct RunState {
    format: u32,
    /// A hash of the input and the oracle of the run whose results these are.
    question: String,
    /// The build of the tool that computed `question`. Another build may hash the same run differently.
    #[serde(default)]
    build: Option<String>,
    run_id: String,
    /// The size and the flags of what `reduced/` holds.
    tokens: Option<usize>,
    flags: Vec<String>,
}

pub struct OutputFolder {
    pub path: PathBuf,
    /// Stays the same when a run is resumed.
    pub run_id: String,
    /// What `report.json` says until the run ends.
    unfinished: Report,
    state: Mutex<RunState>,
    _lock: Lock,
}

/// Refuses a folder that holds anything but our own results.
pub fn require_ours(path: &Path) -> Result<()> {
    let is_ours = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with(".reduce-")
            || (name.starts_with(EARLIER) && entry.path().join(STATE_FILE).is_file())
    };
    let is_free =
        !path.exists() || path.read_dir().is_ok_and(|entries| entries.flatten().all(is_ours));
    ensure!(
        is_free || path.join(STATE_FILE).is_file() || OutputWriter(path).is_known(),
        "{} holds files that reduce did not write; name another folder with -o",
        path.display()
    );
    Ok(())
}

/// Moves the result in `path`, if there is one, to a new folder within it. That can be given to `-o`.
pub fn set_aside(path: &Path) -> Result<Option<PathBuf>> {
    let results: Vec<_> = report::names().filter(|name| path.join(name).exists()).collect();
    let mut targets = (1..).map(|number| path.join(format!("{EARLIER}{number}")));
    let Some(target) =
        targets.find(|target| target.symlink_metadata().is_err()).filter(|_| !results.is_empty())
    else {
        return Ok(None);
    };
    let cannot = || format!("cannot move the earlier result to {}", target.display());
    // The old state is removed last, so that after a kill here the next run moves the rest too.
    files::write(
        &target.join(STATE_FILE),
        std::fs::read(path.join(STATE_FILE)).unwrap_or_default(),
    )?;
    OutputWriter(path).share_list_with(&target)?;
    let log = Some(log::FILE_NAME).filter(|name| path.join(name).exists());
    for name in results.into_iter().chain(log) {
        std::fs::rename(path.join(name), target.join(name)).with_context(cannot)?;
    }
    let _ = std::fs::remove_file(path.join(STATE_FILE));
    Ok(Some(target))
}

/// Whether the report in `folder` is of this oracle, on an input of this size.
fn has_similar_report(folder: &Path, report: &Report) -> bool {
    let bytes = std::fs::read(folder.join("report.json")).unwrap_or_default();
    let found: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    found["oracle"] == report.oracle && found["tokens"]["before"] == report.tokens.before
}

impl OutputFolder {
    /// Locks the folder. If it holds the result of another input or oracle, that is moved away.
    pub fn claim(path: &Path, question: Key, unfinished: Report) -> Result<Self> {
        require_ours(path)?;
        std::fs::create_dir_all(path).with_context(|| {
            format!("cannot make {}; name another folder with -o", path.display())
        })?;
        let lock = Lock::take(path)?;
        files::remove_half_written(path);
        OutputWriter(path).recover_folder("reduced")?;
        let found = std::fs::read(path.join(STATE_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<RunState>(&bytes).ok());
        ensure!(
            found.as_ref().is_none_or(|state| state.format <= FORMAT),
            "a newer reduce wrote {}; name another folder with -o",
            path.display()
        );
        let (question, build) = (question.to_string(), BUILD.map(|key| key.to_string()));
        let is_the_same = |state: &RunState| {
            state.question == question
                || (state.build != build && has_similar_report(path, &unfinished))
        };
        let state = match found.filter(is_the_same) {
            Some(state) => RunState { question, build, ..state },
            None => {
                let run_id =
                    crate::support::cache::key(&(std::time::SystemTime::now(), std::process::id()))
                        .to_string();
                let state = RunState {
                    format: FORMAT,
                    question,
                    build,
                    run_id,
                    tokens: None,
                    flags: Vec::new(),
                };
                if let Some(target) = set_aside(path)? {
                    remark!(
                        "note: {} held the result of another input or oracle, which is now in {}",
                        path.display(),
                        target.display()
                    );
                }
                files::write(&path.join(STATE_FILE), serde_json::to_vec(&state)?)?;
                state
            }
        };
        log::write_to(path);
        Ok(Self {
            path: path.to_owned(),
            run_id: state.run_id.clone(),
            unfinished,
            state: Mutex::new(state),
            _lock: lock,
        })
    }

    /// A resumed run passes through its old results again, and does not write them over better ones.
    pub fn save_if_best(&self, case: &Case, progress: &SearchProgress) -> Result<()> {
        if sync::lock(&self.state).tokens.is_some_and(|saved| saved < case.source.count()) {
            return Ok(());
        }
        self.save(case)?;
        let mut report = self.unfinished.clone();
        (report.tokens.after, report.candidates, report.seconds) =
            (case.source.count(), progress.tests(), progress.began.elapsed().as_secs_f64());
        report::write_report(&self.path, &report)
    }

    pub fn save(&self, case: &Case) -> Result<()> {
        report::write_reduced(&self.path, case)?;
        let mut state = sync::lock(&self.state);
        (state.tokens, state.flags) = (Some(case.source.count()), case.flags.clone());
        files::write(&self.path.join(STATE_FILE), serde_json::to_vec(&*state)?)
    }

    /// The saved result, if an earlier run got further than `case`.
    pub fn better_than(&self, case: &Case) -> Option<Case> {
        let state = sync::lock(&self.state);
        state.tokens.filter(|&saved| saved < case.source.count())?;
        let path = self.path.join("reduced").join(&case.name);
        let setup = if case.setup.launches.is_empty() {
            case.setup.clone()
        } else {
            launch_file::read(&path.with_extension("launch.toml")).ok()?
        };
        let saved = case.with_text(&files::read_text(&path).ok()?, &case.name);
        Some(Case { setup, flags: state.flags.clone(), ..saved })
    }
}
