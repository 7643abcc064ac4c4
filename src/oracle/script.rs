//! `script:PATH`: the user's own test, as C-Vise and Shrink Ray call one.

use super::{Oracle, Question, Started};
use crate::cache::{self, Key};
use crate::case::Case;
use crate::exit::Stop;
use crate::files;
use crate::lab::{Lab, NoAnswer};
use crate::process::{self, Finished};
use crate::search::Depth;
use anyhow::{Context, Result, bail, ensure};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const FIRST_LIMIT: Duration = Duration::from_secs(3600);

pub struct Script {
    path: PathBuf,
    contents: Key,
    limit: Duration,
}

impl Script {
    pub fn start(path: &Path, case: Case) -> Result<Started> {
        let cannot_read = || format!("cannot read the test script {}", path.display());
        let contents = blake3::hash(&std::fs::read(path).with_context(cannot_read)?);
        let is_executable = path.metadata()?.permissions().mode() & 0o111 != 0;
        ensure!(is_executable, "{} is not executable; run chmod +x on it", path.display());
        let mut script = Self { path: std::path::absolute(path)?, contents, limit: FIRST_LIMIT };
        let first = script.run(&case)?;
        let status = first.status.context("the test script did not end within an hour")?;
        if !status.success() {
            let why = format!(
                "the test script does not accept the input ({status}). It runs in an empty folder that holds only {}.",
                case.name
            );
            bail!(Stop::NotShown(format!("{why}\n{}", first.log()).trim_end().into()));
        }
        script.limit = first.took * 10 + Duration::from_secs(10);
        Ok(Started {
            oracle: Box::new(script),
            case,
            evidence: "the test script exits 0".into(),
            notes: Vec::new(),
        })
    }

    fn run(&self, case: &Case) -> Result<Finished> {
        let folder = files::scratch()?;
        let candidate = folder.path().join(&case.name);
        std::fs::write(&candidate, case.text())?;
        // Shrink Ray's scripts may also read the candidate from their standard input.
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "exec \"$0\" \"$1\" < \"$1\""])
            .arg(&self.path)
            .arg(&candidate)
            .current_dir(&folder);
        process::run(&mut shell, self.limit)
    }
}

impl Oracle for Script {
    fn key(&self) -> Key {
        cache::key(&("script", &self.path, self.contents))
    }

    fn test(&self, _: &Lab, case: &Case, _: Depth) -> Result<()> {
        match self.run(case)?.status {
            Some(status) if status.success() => Ok(()),
            Some(status) => bail!(Stop::NotShown(format!("the script fails ({status})"))),
            None => bail!(NoAnswer("the script timed out".into())),
        }
    }

    fn has_one_depth(&self) -> bool {
        true
    }

    fn is_repeatable(&self) -> bool {
        false
    }

    fn subject(&self) -> Question<'_> {
        Question::Script
    }
}
