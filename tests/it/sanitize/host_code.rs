//! A program is clean only if it exited with 0, CUDA accepts its calls, and all launches were seen.

use super::printed_json;
use crate::common::{self, TOOLKIT, folder_with, in_project, reduce, wait_until};
use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

const SOURCE: &str = "tests/data/host_code.cu";

/// `scenario` is the program's argument, which chooses what its host code does.
fn run(verb: &str, scenario: &str) -> Command {
    let mut command = reduce();
    command.args(verb.split(' ')).arg(in_project(SOURCE)).args([
        "--toolkit",
        TOOLKIT,
        "--arg",
        scenario,
    ]);
    command
}

#[test]
fn a_program_whose_launches_may_be_missed_is_not_clean() {
    for scenario in ["plain", "fork-only", "system", "exec", "spawn"] {
        run("sanitize", scenario).assert().success().stdout(contains("clean: "));
    }
    for (scenario, gap) in [
        (
            "fails",
            "exit status: 1, so it may not have made all its launches. It printed:\ncannot open missing.dat",
        ),
        ("aborts", "SIGABRT"),
        ("no-launch", "launched no kernel"),
        ("awaits-host", "memory that the host or another stream may write"),
        ("huge", "more than 4 GiB of device memory"),
    ] {
        run("sanitize", scenario)
            .assert()
            .code(2)
            .stdout(contains(gap).and(contains("not known to be clean")));
    }
    run("sanitize", "awaits-nobody").assert().code(3).stdout(contains("[deadlock]"));
    run("check --oracle=hazard", "plain").assert().code(1);
    run("check --oracle=hazard", "fails")
        .assert()
        .code(2)
        .stderr(contains("cannot open missing.dat"));
}

#[test]
fn a_library_with_its_own_runtime_is_named() {
    let library = r#"__global__ void k() {} extern "C" void run() { k<<<1, 1>>>(); }"#;
    let folder = folder_with(&[("plugin.cu", library)]);
    let mut nvcc = Command::new(common::nvcc());
    nvcc.current_dir(&folder).args([
        "-shared",
        "-Xcompiler=-fPIC",
        "plugin.cu",
        "-o",
        "plugin.so",
        "-L",
    ]);
    nvcc.arg(common::nvcc().with_file_name("../lib")).assert().success();
    let message = contains("plugin.so has a CUDA runtime of its own");
    run("sanitize", "plugin").current_dir(&folder).assert().code(2).stdout(message);
}

#[test]
fn standard_input_reaches_the_program() {
    run("sanitize", "stdin").write_stdin("33").assert().code(3).stdout(contains("[out-of-bounds]"));
    run("sanitize", "stdin").write_stdin("32").assert().success();
}

#[test]
fn a_rejected_call_is_an_error_unless_the_program_checks_its_result() {
    let source = common::read(in_project(SOURCE));
    for (scenario, kind, exit) in [
        ("long-copy", "invalid-call", 3),
        ("long-pinned", "invalid-call", 3),
        ("long-symbol", "invalid-call", 3),
        ("swapped", "invalid-call", 3),
        ("pitch", "invalid-call", 3),
        ("long-fill", "invalid-call", 3),
        ("free-pinned", "invalid-call", 3),
        ("fork-launch", "invalid-call", 3),
        ("no-blocks", "invalid-call", 3),
        ("wide", "launch-limit", 3),
        ("asks", "handled-error", 0),
        ("asks-wide", "handled-error", 0),
        ("tests", "handled-error", 0),
    ] {
        let findings =
            &printed_json(run("sanitize --format=json", scenario).assert().code(exit))["findings"];
        let line =
            source.lines().position(|line| line.contains(&format!("{scenario:?}"))).unwrap() + 1;
        let found = (&findings[0]["kind"], &findings[0]["sites"][0]["line"], findings.get(1));
        assert_eq!(found, (&json!(kind), &json!(line), None), "{scenario}");
    }
    run("sanitize", "free-twice").assert().code(3).stdout(contains("already freed"));
    run("sanitize --waive=invalid-call", "long-copy")
        .assert()
        .success()
        .stdout(contains("1 waived"));

    run("check --oracle=hazard", "long-copy").assert().code(3).stderr(contains("invalid-call"));
    run("check --oracle=hazard", "asks")
        .assert()
        .code(1)
        .stdout(contains("warning: handled-error"));
    let answer = printed_json(run("check --oracle=hazard --json", "asks").assert().code(1));
    assert_eq!(answer["findings"][0]["level"], "warning");
}

#[test]
fn a_program_that_repeats_a_launch_for_ever_can_be_stopped() {
    run("sanitize --time-limit=2s", "endless")
        .assert()
        .code(2)
        .stdout(contains("the time limit passed"));

    let mut command = common::reduce_process();
    command.arg("sanitize").arg(in_project(SOURCE)).args(["--toolkit", TOOLKIT, "--arg=endless"]);
    let mut child = command.spawn().unwrap();
    let is_the_program = |process: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(process.path().join(name)).unwrap_or_default();
        read("status").contains(&format!("PPid:\t{}\n", child.id())) && read("comm") == "program\n"
    };
    wait_until(|| std::fs::read_dir("/proc").unwrap().flatten().any(is_the_program));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn sarif_lists_each_location_once() {
    let source = "__global__ void put(int* p, int v) { *p = v; }
        int main() {
            int* a; cudaStream_t s, t; cudaStreamCreate(&s); cudaStreamCreate(&t); cudaMalloc(&a, 4);
            put<<<1, 1, 0, s>>>(a, 1);
            put<<<1, 1, 0, t>>>(a, 2);
        }";
    let log =
        printed_json(super::sanitize(&folder_with(&[("k.cu", source)]), "--format=sarif").code(3));
    let related = log["runs"][0]["results"][0]["relatedLocations"].as_array().unwrap();
    let lines = related.iter().map(|it| &it["physicalLocation"]["region"]["startLine"]);
    assert_eq!(Vec::from_iter(lines), [1, 4]);
}
