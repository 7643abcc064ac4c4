//! `reduce batch` on one machine.

use crate::common::{self, TOOLKIT, batch, read, reduce};
use predicates::str::contains;
use serde_json::{Value, json};
use std::path::Path;

fn run(folder: &Path, words: &str) -> assert_cmd::assert::Assert {
    reduce().current_dir(folder).arg("batch").args(words.split(' ')).assert()
}

fn column(summary: &Value, table: &str, name: &str) -> Value {
    summary[table].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn each_case_gets_its_status_and_shards_give_the_same_summary() {
    let folder = batch::folder();
    let (here, out) = (folder.path(), folder.path().join("cases-reduced"));
    run(here, "cases.toml").success().stdout(contains("in first and 1 more"));
    let summary = batch::summary(&out);
    assert_eq!(
        column(&summary, "cases", "status"),
        json!(["reduced", "reduced", "source-fault", "not-shown", "failed", "timed-out"])
    );
    assert_eq!(column(&summary, "groups", "cases"), json!([["first", "second"], ["race"]]));
    assert!(out.join(summary["groups"][0]["bundle"].as_str().unwrap()).is_file());
    assert!(!read(out.join("index.html")).contains("<b>$("));

    run(here, "cases.toml -o split --shard 2/2").success();
    run(here, "cases.toml -o split --merge").success().stdout(contains("3 pending"));
    run(here, "cases.toml -o split --shard 1/2").success();
    run(here, "cases.toml -o split --merge").success();
    assert_eq!(batch::summary(&here.join("split")), summary);

    // Only the case that has changed is run again.
    let log = read(out.join("logs/second.log"));
    std::fs::write(here.join("first.cu"), "int f() { return 41; }").unwrap();
    run(here, "cases.toml").success();
    assert_eq!(batch::summary(&out)["cases"][0]["status"], "not-shown");
    assert!(!out.join("cases/first/bundle.tar.gz").exists());
    assert_eq!(read(out.join("logs/second.log")), log);
}

#[test]
fn a_folder_is_a_batch_of_its_sources() {
    let folder = batch::folder();
    let words = format!(". --oracle script:needle.sh --toolkit {TOOLKIT} -o out");
    for _ in 0..2 {
        run(folder.path(), &words).success().stdout(contains("cases:   2 reduced, 3 not-shown\n"));
    }
}

#[test]
fn what_cannot_be_a_batch_is_refused() {
    let folder = common::folder_with(&[
        ("in/k.cu", "int a;"),
        ("out/notes", "mine"),
        ("typo.toml", "[[case]]\nfile = 'k.cu'\norcale = 'hazard'"),
        ("newer.toml", "format = 2"),
    ]);
    let refusals = [
        ("in", "has no oracle"),
        ("out --oracle hazard", "no .cu file"),
        ("in --oracle hazard -o out", "not a batch's"),
        ("in --oracle hazard --shard 3/2", "I from 1 to N"),
        ("typo.toml", "orcale"),
        ("newer.toml", "newer reduce"),
    ];
    for (words, message) in refusals {
        run(folder.path(), words).code(2).stderr(contains(message));
    }
    assert_eq!(folder.path().join("out").read_dir().unwrap().count(), 1);
}

/// With `--wait`, sbatch exits with its job's status.
#[test]
fn the_merge_is_submitted_even_if_an_awaited_task_fails() {
    let sbatch =
        "#!/bin/sh\necho \"$*\" >>calls\necho 7\ncase $* in *--wait*--array*) exit 1 ;; esac\n";
    let folder = common::folder_with(&[("sbatch", sbatch), ("cases/k.cu", "int a;")]);
    common::make_executable(&folder.path().join("sbatch"));
    let words = "batch cases --oracle compiler-crash --slurm=1 --sbatch=--wait";
    let mut command = common::reduce();
    command.current_dir(&folder).env("PATH", folder.path()).args(words.split(' '));
    command.assert().success().stderr(predicates::str::contains("one core"));
    let calls = common::read(folder.path().join("calls"));
    assert!(calls.lines().nth(1).unwrap().contains("--wait --dependency=afterany:7"), "{calls}");
}
