//! Finds the ways in which a recorded program may have launched kernels past the stand-in runtime.
//!
//! Any other CUDA runtime has to load the driver, and any other program has to be loaded itself.
//! glibc's dynamic loader logs both, in a file for each process.

use anyhow::Result;
use indexmap::IndexSet;
use regex::Regex;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const NAME: &str = "loader";
const MOST_NAMED: usize = 4;

static DRIVER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"file=\S*libcuda\.so\S* \[[0-9]+\]; +(?:needed|dynamically loaded) by (.*) \[")
        .unwrap()
});

pub struct LoaderLog(PathBuf);

impl LoaderLog {
    /// Has `command`, and all that it starts, log to `folder`.
    pub fn of(command: &mut Command, folder: &Path) -> Self {
        command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", folder.join(NAME));
        Self(folder.to_owned())
    }

    /// A sentence for each way. `pid` is the program's.
    pub fn unseen_launches(&self, pid: u32) -> Result<Vec<String>> {
        let (mut programs, mut gaps) = (IndexSet::new(), Vec::new());
        let own = self.0.join(NAME).with_extension(pid.to_string());
        let mut logs = Vec::from_iter(self.0.read_dir()?.flatten().map(|entry| entry.path()));
        logs.retain(|path| path.file_stem().is_some_and(|stem| stem == NAME));
        logs.sort();
        for path in logs {
            let log = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
            let is_own = path == own;
            let started = log.lines().filter_map(|line| line.split_once("initialize program: "));
            programs.extend(started.skip(is_own.into()).map(|(_, name)| format!("`{name}`")));
            if is_own && let Some(found) = DRIVER.captures(&log) {
                let user = Path::new(&found[1]).file_name().unwrap_or_default().display();
                gaps.push(format!(
                    "`{user}` loads the CUDA driver itself, so its launches are not seen; name its sources after `--` in its place"
                ));
            }
        }
        if !programs.is_empty() {
            let named = Vec::from_iter(programs.into_iter().take(MOST_NAMED)).join(", ");
            gaps.push(format!(
                "the program runs {named}, and launches in another process are not seen"
            ));
        }
        Ok(gaps)
    }
}
