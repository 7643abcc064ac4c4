//! `--run-on ssh:HOST`, through the sshd that `scripts/test-services` starts on loopback.

use crate::common::{TOOLKIT, folder_with, in_project, make_executable, read, reduce};
use predicates::str::contains;
use std::process::Command;
use tempfile::TempDir;

const REMOTE: &str = r#"#!/bin/sh
echo "Welcome, as login scripts say."
here=$(dirname "$0")
LD_LIBRARY_PATH=$here DROPS=$here/drops exec "$here/reduce" "$@"
"#;

/// A folder with a kernel that stores `value`, and a stub driver for the remote side that always
/// stores 7. The first `drops` launches drop the connection.
fn remote_setup(value: u32, drops: usize) -> TempDir {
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
    assert!(cc.arg(in_project("tests/data/stub_driver.c")).status().unwrap().success());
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
    let folder = remote_setup(8, 0);
    differs(&folder, "triage").success().stderr(contains("on a stand-in"));
    assert!(!read(folder.path().join("k-reduced/REPORT.md")).contains("gpu-box"));
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_dropped_connection_is_reopened() {
    let folder = remote_setup(7, 2);
    differs(&folder, "check").code(1).stdout(contains("agree"));
    assert_eq!(read(folder.path().join("drops")), "");
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_connection_that_keeps_dropping_is_an_error_and_no_verdict() {
    let folder = remote_setup(8, 99);
    differs(&folder, "triage").code(2).stderr(contains("ssh to gpu-box failed"));
    assert!(!folder.path().join("k-reduced").exists());
}

/// A `check` whose ssh configuration has `settings` before the settings for the test host.
fn configured(folder: &TempDir, settings: &str) -> assert_cmd::Command {
    let usual = shlex::split(&std::env::var("REDUCE_SSH").unwrap()).unwrap();
    let config = folder.path().join("config");
    std::fs::write(&config, format!("{settings}\n{}", read(&usual[2]))).unwrap();
    let mut command = reduce();
    command.current_dir(folder).env("REDUCE_REMOTE", folder.path().join("it's $(remote)"));
    command.env("REDUCE_SSH", format!("ssh -F {}", config.display()));
    command.args(["check", "k.cu", "--toolkit", TOOLKIT, "--oracle", "differs"]);
    command.args(["--good", "--run-on cpu", "--bad", "--run-on ssh:gpu-box", "--", "-arch=sm_90"]);
    command
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn the_users_own_command_and_forwardings_are_left_out() {
    let folder = remote_setup(8, 0);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let forward = format!("LocalForward {0} {0}", taken.local_addr().unwrap());
    configured(&folder, &format!("RemoteCommand true\nExitOnForwardFailure yes\n{forward}"))
        .assert()
        .success();
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_jump_host_that_would_prompt_fails_at_once() {
    let folder = remote_setup(8, 0);
    let usual = shlex::split(&std::env::var("REDUCE_SSH").unwrap()).unwrap();
    let port = read(&usual[2]).lines().find(|line| line.contains("Port")).unwrap().to_owned();
    // The jump host's key is not known, so ssh would prompt.
    let jump = format!(
        "Host jump\nHostName 127.0.0.1\n{port}\nUserKnownHostsFile /dev/null\nHost gpu-box\nProxyJump jump"
    );
    configured(&folder, &jump).assert().code(2).stderr(contains("Host key verification failed"));
}

#[test]
#[ignore = "needs sshd; see scripts/test-services"]
fn a_control_master_that_hangs_up_is_not_used() {
    let folder = remote_setup(8, 0);
    let path = folder.path().join("master");
    let master = std::os::unix::net::UnixListener::bind(&path).unwrap();
    std::thread::spawn(move || master.incoming().for_each(drop));
    configured(&folder, &format!("ControlPath {}", path.display())).assert().success();
}
