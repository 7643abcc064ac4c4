//! Files that an earlier release stored must still open, with nothing lost.
//!
//! `tests/data/recorded/format_1.tar.gz` holds a kernel, a launch file with no `format`, a
//! manifest, and the folder that commit 158a06d wrote for them with
//! `reduce batch manifest.toml -o night`.
//! The stored capture, `tests/data/recorded/pair_sums`, is opened by the tests in `capture`.

use crate::common::{TOOLKIT, in_project, read, read_json, reduce};
use serde_json::Value;

fn format_1() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let archive = std::fs::File::open(in_project("tests/data/recorded/format_1.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(&folder).unwrap();
    folder
}

fn has_every_field(new: &Value, old: &Value) -> bool {
    old.as_object().unwrap().keys().all(|field| new.get(field).is_some())
}

#[test]
fn a_finished_batch_is_summarised_and_not_run_again() {
    let folder = format_1();
    let (summary, report) = ("night/summary.json", "night/cases/wrong/report.json");
    let both = || (read_json(folder.path().join(summary)), read(folder.path().join(report)));
    let before = both();
    reduce()
        .current_dir(&folder)
        .args(["batch", "manifest.toml", "-o", "night"])
        .assert()
        .success();
    assert_eq!(both(), before);
}

#[test]
fn a_case_keeps_its_best_result() {
    let folder = format_1();
    let results = folder.path().join("night/cases/wrong");
    let (old, reduced) =
        (read_json(results.join("report.json")), read(results.join("reduced/k.cu")));
    let mut command = reduce();
    command.current_dir(&folder).args(["k.cu", "--oracle", "bad-on-sm120", "--time-limit", "0s"]);
    command.args(["--toolkit", TOOLKIT, "--run-on", "cpu", "-o"]).arg(&results).assert().success();
    let new = read_json(results.join("report.json"));
    assert!(has_every_field(&new, &old), "{new}");
    assert_eq!((&new["tokens"], read(results.join("reduced/k.cu"))), (&old["tokens"], reduced));
}

/// An H100 made this recording of `tests/data/capture_apps/dependent.cu`.
#[test]
fn a_recorded_race_between_two_launches_is_found_and_reduced() {
    let (folder, recording) =
        (tempfile::tempdir().unwrap(), in_project("tests/data/recorded/dependent"));
    let run = |words: &[&str]| {
        let mut command = reduce();
        command.current_dir(&folder).args(words).arg(&recording);
        command.args(["--toolkit", TOOLKIT, "--run-on", "cpu"]).assert()
    };
    run(&["sanitize"]).code(3).stdout(predicates::str::contains("[unawaited-launch]"));
    run(&["--oracle", "hazard", "-o", "out"]).success();
    let launches = read(folder.path().join("out/reduced/module.launch.toml"));
    assert!(launches.starts_with("format = 3") && launches.contains("dependent = true"));
}
