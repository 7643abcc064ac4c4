//! Detects that a recorded program may have launched kernels without going through the stand-in.
//!
//! Any other CUDA runtime has to load the driver, and any other program has to be loaded itself.
//! glibc's dynamic loader logs both, in a file for each process.

use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const LOG_NAME: &str = "loader";
const MAX_PROGRAMS_NAMED: usize = 4;

static DRIVER_LOADED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"file=\S*libcuda\.so\S* \[[0-9]+\]; +(?:needed|dynamically loaded) by (.*) \[")
        .unwrap()
});

pub struct LoaderLog(PathBuf);

impl LoaderLog {
    /// Makes the loader log to `folder`, for `command` and all its descendants.
    pub fn enable(command: &mut Command, folder: &Path) -> Self {
        command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", folder.join(LOG_NAME));
        Self(folder.to_owned())
    }

    /// Returns a sentence for each way in which launches may have been missed. `pid` is the
    /// program's.
    pub fn unseen_launches(&self, pid: u32) -> Result<Vec<String>> {
        let (mut programs, mut gaps) = (IndexSet::new(), Vec::new());
        let main_log = self.0.join(LOG_NAME).with_extension(pid.to_string());
        let mut logs = Vec::from_iter(self.0.read_dir()?.flatten().map(|entry| entry.path()));
        logs.retain(|path| path.file_stem().is_some_and(|stem| stem == LOG_NAME));
        logs.sort();
        for path in logs {
            let log = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
            let is_main_log = path == main_log;
            let started = log.lines().filter_map(|line| line.split_once("initialize program: "));
            programs.extend(started.skip(is_main_log.into()).map(|(_, name)| format!("`{name}`")));
            if is_main_log && let Some(found) = DRIVER_LOADED.captures(&log) {
                let user = Path::new(&found[1]).file_name().unwrap_or_default().display();
                gaps.push(format!(
                    "`{user}` loads the CUDA driver itself, so its launches are not seen; name its sources after `--` in its place"
                ));
            }
        }
        if !programs.is_empty() {
            let named = Vec::from_iter(programs.into_iter().take(MAX_PROGRAMS_NAMED)).join(", ");
            gaps.push(format!(
                "the program runs {named}, and launches in another process are not seen"
            ));
        }
        Ok(gaps)
    }
}
