//! Runs a kernel through `reduce __execute`, for the interpreter's tests.

use super::{TOOLKIT, in_project, reduce};
use serde::Deserialize;
use std::path::Path;
use tempfile::TempDir;

#[derive(Debug, Deserialize)]
/// The JSON that `reduce __execute` prints.
pub struct Run {
    pub outcome: String,
    pub detail: String,
    pub findings: Vec<Finding>,
    /// Where integer arithmetic wrapped around.
    pub wraps: Vec<Site>,
    /// How many different results the runs under other thread schedules gave.
    pub rescheduled: usize,
    /// The run under one of the other schedules did not finish.
    pub has_unfinished_schedule: bool,
    /// For each buffer, its undefined byte ranges.
    pub unwritten: Vec<Vec<std::ops::Range<usize>>>,
    #[serde(rename = "unspecified")]
    pub unspecified_behaviour: Vec<String>,
    #[serde(skip)]
    dump: Option<TempDir>,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub detail: String,
    pub sites: Vec<Site>,
    /// The number of the `__restrict__` annotation that was violated.
    #[serde(rename = "promise")]
    pub restrict_annotation: Option<u32>,
}

#[derive(Debug, Deserialize)]
pub struct Site {
    pub line: usize,
}

/// Compiles and runs a kernel. Set `REDUCE_TEST_TOOLKIT` to run the same tests on another toolkit's
/// PTX.
pub fn execute(source: &Path, options: &[&str]) -> Run {
    let toolkit = std::env::var("REDUCE_TEST_TOOLKIT").unwrap_or(TOOLKIT.into());
    let dump = tempfile::tempdir().unwrap();
    let mut command = reduce();
    command.arg("__execute").arg(source).args(["--toolkit", &toolkit, "--dump"]).arg(dump.path());
    command.args(options.contains(&"--checked").then_some("--cross-check"));
    let output = command.args(options).output().unwrap();
    assert!(output.status.success(), "{source:?}: {}", String::from_utf8_lossy(&output.stderr));
    Run { dump: Some(dump), ..serde_json::from_slice(&output.stdout).unwrap() }
}

impl Run {
    pub fn buffer(&self, name: &str) -> Vec<u8> {
        assert_eq!(self.outcome, "finished", "{}", self.detail);
        std::fs::read(self.dump.as_ref().unwrap().path().join(format!("{name}.bin"))).unwrap()
    }
}

/// Unpacks `tests/data/recorded/NAME.tar.gz`.
pub fn recording(name: &str) -> TempDir {
    let archive = std::fs::File::open(in_project(&format!("tests/data/recorded/{name}.tar.gz")));
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive.unwrap())).unpack(&folder).unwrap();
    folder
}

/// The stems of the CUDA sources in a folder of the project.
pub fn kernels_in(folder: &str) -> Vec<String> {
    let paths = std::fs::read_dir(in_project(folder)).unwrap();
    let names = paths.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut stems: Vec<String> =
        names.filter_map(|name| Some(name.strip_suffix(".cu")?.into())).collect();
    stems.sort();
    stems
}
