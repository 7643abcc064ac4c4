//! `script:PATH`: the user's own interestingness test, called as C-Vise and Shrink Ray call it.

use super::interface::{CachePolicy, Oracle, Reproduced};
use super::spec::{Method, Query, Spec};
use crate::judge::experiment::Fault;
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cache::Key;
use crate::support::files;
use crate::support::process::{self, Finished};
use crate::toolchain::answer::{Answer, does_not_show, fail, no_answer};
use crate::toolchain::tools::Tools;
use anyhow::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct AnyScript;

struct Script {
    path: PathBuf,
    contents: Key,
    limit: Duration,
}

impl Spec for AnyScript {
    fn usage(&self) -> &'static str {
        "script:PATH"
    }

    fn method(&self) -> Method {
        Method::ReadsText
    }

    /// Shows only the file name, so that a report does not reveal the user's folders.
    fn display_argument(&self, given: &str) -> Result<String, String> {
        Ok(Path::new(given).file_name().unwrap_or_default().display().to_string())
    }

    fn start(&self, _: &Tools, query: Query, case: Case) -> Answer<Reproduced> {
        let path = Path::new(query.argument);
        let cannot_read = || format!("cannot read the test script {}", path.display());
        let contents = blake3::hash(&std::fs::read(path).with_context(cannot_read)?);
        let is_executable = path.metadata()?.permissions().mode() & 0o111 != 0;
        if !is_executable {
            fail!("{} is not executable; run chmod +x on it", path.display());
        }
        let mut script =
            Script { path: std::path::absolute(path)?, contents, limit: FIRST_RUN_TIMEOUT };
        let first = script.run(&case)?;
        let status = first.status.context("the test script did not end within an hour")?;
        if !status.success() {
            let why = format!(
                "the test script does not accept the input ({status}). It runs in an empty folder that holds only {}.",
                case.name
            );
            return does_not_show(format!("{why}\n{}", first.log()).trim_end());
        }
        script.limit = first.elapsed * 10 + Duration::from_secs(10);
        Ok(Reproduced {
            oracle: Arc::new(script),
            case,
            evidence: "the test script exits 0".into(),
            notes: Vec::new(),
        })
    }
}

impl Script {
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
    fn cache_policy(&self) -> CachePolicy {
        CachePolicy {
            depends_on_depth: false,
            is_repeatable: false,
            ..CachePolicy::keyed_by(&("script", &self.path, self.contents))
        }
    }

    fn test(&self, _: &Tools, case: &Case, _: Depth) -> Answer {
        match self.run(case)?.status {
            Some(status) if status.success() => Ok(()),
            Some(status) => does_not_show(format!("the script fails ({status})")),
            None => no_answer("the script timed out"),
        }
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Unexplained {
            title: "A source that a test script accepts",
            reason: "The script alone chose what to keep. Nothing checked that the result is a valid program, or whose fault it shows.",
        }
    }
}
