//! `--run-on ssh:HOST`, through the sshd that `scripts/test-services` starts on loopback.

mod common;

use common::{TOOLKIT, folder_with, in_project, make_executable, read, reduce};
use predicates::str::contains;
use std::process::Command;
use tempfile::TempDir;

const REMOTE: &str = r#"#!/bin/sh
echo "Welcome, as login scripts say."
here=$(dirname "$0")
LD_LIBRARY_PATH=$here DROPS=$here/drops exec "$here/reduce" "$@"
"#;

/// A kernel that stores `value`, and a far end whose stand-in for a GPU always stores 7.
fn setting(value: u32, drops: usize) -> TempDir {
    assert!(std::env::var_os("REDUCE_SSH").is_some(), "run scripts/test-services");
    let launch = "[buffers]\nout = { type = \"i32\", len = 1 }\n\
                  [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 1\nargs = [\"out\"]\n";
    let folder = folder_with(&[
        ("k.cu", &format!("__global__ void k(int* out) {{ *out = {value}; }}")),
        ("k.launch.toml", launch),
        ("it's $(remote)", REMOTE),
        ("drops", &"x".repeat(drops)),
    ]);
    make_executable(&folder.path().join("it's $(remote)"));
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_reduce"), folder.path().join("reduce")).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(&folder).args(["-shared", "-fPIC", "-o", "libcuda.so"]);
    assert!(cc.arg(in_project("tests/services/driver.c")).status().unwrap().success());
    folder
}

fn differs(folder: &TempDir, job: &str) -> assert_cmd::assert::Assert {
    let mut command = reduce();
    command.current_dir(folder).env("REDUCE_REMOTE", folder.path().join("it's $(remote)"));
    command.args([job, "k.cu", "--toolkit", TOOLKIT, "--oracle", "differs"]);
    command.args(["--good", "--run-on cpu", "--bad", "--run-on ssh:gpu-box"]);
    command.args(["--", "-arch=sm_90"]).assert()
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_wrong_answer_comes_back_and_the_report_names_no_host() {
    let folder = setting(8, 0);
    differs(&folder, "triage").success().stderr(contains("on a stand-in"));
    assert!(!read(folder.path().join("k-reduced/REPORT.md")).contains("gpu-box"));
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_link_that_drops_is_made_anew() {
    let folder = setting(7, 2);
    differs(&folder, "check").code(1).stdout(contains("agree"));
    assert_eq!(read(folder.path().join("drops")), "");
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_link_that_keeps_dropping_is_an_error_and_no_verdict() {
    let folder = setting(8, 99);
    differs(&folder, "triage").code(2).stderr(contains("ssh to gpu-box failed"));
    assert!(!folder.path().join("k-reduced").exists());
}
