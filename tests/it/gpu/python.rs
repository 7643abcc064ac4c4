//! Python scripts as commands on a card.

use crate::common::{folder_with, in_project, read, read_json, reduce};
use assert_cmd::Command;
use predicates::str::contains;
use serde_json::Value;
use tempfile::TempDir;

fn on_script(folder: &TempDir, words: &str, name: &str) -> Command {
    let mut command = reduce();
    command.current_dir(folder).args(words.split(' ')).args(["--", "python3"]);
    command.arg(in_project("tests/data/capture_apps").join(name));
    command
}

/// Asserts that only PyTorch's own kernels, or repeats, were left unchecked. Returns the errors.
fn errors(name: &str, variable: Option<&str>) -> Vec<Value> {
    let folder = folder_with(&[]);
    let output = on_script(&folder, "sanitize --format json", name)
        .envs(variable.map(|it| (it, "1")))
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let errors = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "error");
    let errors = Vec::from_iter(errors.cloned());
    for gap in report["not_checked"].as_array().unwrap().iter().filter(|_| errors.is_empty()) {
        let gap = gap.as_str().unwrap();
        let is_a_library = gap.starts_with("kernels with no source") && !gap.contains("`triton_");
        assert!(is_a_library || gap.contains("though each kernel was checked"), "{report:#}");
    }
    assert!(!report["launches"].as_array().unwrap().is_empty(), "{report:#}");
    errors
}

#[test]
#[ignore = "needs a GPU"]
fn faults_in_pools_graphs_and_dependent_launches_are_found_and_their_fixes_are_not_accused() {
    for (name, kind, launched_at) in [
        ("pooled_overread.py", "out-of-bounds", 18),
        ("cupy_overread.py", "out-of-bounds", 17),
        ("graph_replay.py", "global-race", 21),
        ("dependent.py", "unawaited-launch", 28),
    ] {
        let found = errors(name, None);
        let first = found.first().expect(name);
        assert!(first["kind"] == kind && first["launched_at"]["line"] == launched_at, "{found:#?}");
        assert_eq!(errors(name, Some("FIXED")), Vec::<Value>::new(), "{name}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn compiled_models_get_no_error() {
    for name in ["compiled_block.py", "transformer.py"] {
        assert_eq!(errors(name, None), Vec::<Value>::new(), "{name}");
    }
}

#[track_caller]
fn reduced(folder: &TempDir, mut command: Command, verdict: &str) -> Value {
    command.assert().success();
    let report = read_json(folder.path().join("out/report.json"));
    assert_eq!(report["verdict"], verdict, "{report:#}");
    report
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_in_one_kernel_of_a_compiled_model_is_reduced() {
    let folder = folder_with(&[]);
    let mut command = on_script(&folder, "--oracle hazard -o out", "transformer.py");
    command.env("PLANT", "1");
    let report = reduced(&folder, command, "source-fault");
    assert!(
        report["stage"] == "out-of-bounds" && report["tokens"]["after"].as_u64() < Some(300),
        "{report:#}"
    );
    assert!(report["producer"].as_str().unwrap().starts_with("torch.compile of PyTorch 2."));
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_bug_of_tritons_ptxas_is_reduced_in_one_command() {
    let folder = folder_with(&[]);
    let mut command = on_script(&folder, "--oracle bad-on-sm90 -o out", "mix.py");
    command.env("TRITON_PTXAS_PATH", which::which("ptxas").unwrap());
    assert!(
        reduced(&folder, command, "compiler-back-end")["producer"]
            .as_str()
            .unwrap()
            .starts_with("Triton 3.")
    );
}

#[test]
#[ignore = "needs a GPU"]
fn an_extension_that_builds_at_run_time_gets_a_patch() {
    let folder = folder_with(&[]);
    reduced(
        &folder,
        on_script(&folder, "--oracle hazard -o out", "racy_extension.py"),
        "source-fault",
    );
    assert!(read(folder.path().join("out/workaround.patch")).contains("+    __syncthreads();"));
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_recorded_race_with_a_dependent_launch_becomes_a_reproducer_that_runs() {
    let folder = folder_with(&[]);
    on_script(&folder, "capture -o launches", "dependent.py").assert().success();
    let mut command = reduce();
    command.current_dir(&folder).args(["launches", "--oracle", "hazard", "-o", "out"]);
    assert_eq!(reduced(&folder, command, "source-fault")["stage"], "unawaited-launch");
    let script = "ptxas -arch=sm_90a repro.ptx -o k.cubin && c++ repro.cpp -l:libcuda.so.1 -o repro && ./repro k.cubin";
    Command::new("sh")
        .current_dir(folder.path().join("out"))
        .args(["-c", script])
        .assert()
        .success()
        .stdout(contains("ok"));
}
