//! A command's processes fail apart from each other, and none outlives `reduce`.

use super::{on_script, project, sanitized, the_race};
use crate::common::{TOOLKIT, read, reduce_process, wait_until};
use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};

/// After one launch, it does what its argument says.
const MISBEHAVING: &str = r#"#include <cstdio>
#include <cstdlib>
#include <unistd.h>
__global__ void idle() {}
__global__ void spin(volatile int* flag) { while (!*flag) {} }
int main(int, char** words) {
    int* flag;
    cudaMalloc(&flag, 4), cudaMemset(flag, 0, 4);
    idle<<<1, 1>>>();
    switch (words[1][0]) {
    case 'c': abort();
    case 'h': printf("%d\n", getpid()), fflush(stdout), sleep(1000);
    case 'd': spin<<<1, 1>>>(flag); break;
    case 'u': cudaIpcMemHandle_t handle; cudaIpcGetMemHandle(&handle, flag);
    }
}"#;
const BUILD: &str = "nvcc bad.cu -o bad && nvcc pack.cu main.cpp -o t";

#[test]
fn a_test_that_crashes_or_is_not_covered_does_not_stop_the_others() {
    let folder = project(&[("bad.cu", MISBEHAVING)]);
    let report = sanitized(&folder, &format!("{BUILD}; ./bad crash; ./bad uncovered; ./t"), 3);
    the_race(&report);
    assert!(report["not_checked"].to_string().contains("cudaIpcGetMemHandle"), "{report:#}");
    on_script(&folder, "sanitize", "./bad deadlock; ./t")
        .assert()
        .code(3)
        .stdout(contains("[deadlock]").and(contains("[global-race]")));
}

#[test]
#[ignore = "slow"]
fn a_test_that_hangs_does_not_stop_the_others() {
    let folder = project(&[("bad.cu", MISBEHAVING)]);
    on_script(&folder, "sanitize", &format!("{BUILD} && ./t")).assert().code(3);
    on_script(&folder, "sanitize --time-limit 60s", "./bad hang; ./t")
        .assert()
        .code(3)
        .stdout(contains("`./bad hang` seemed to hang").and(contains("[global-race]")));
}

#[test]
fn killing_reduce_leaves_no_process_behind() {
    let folder = project(&[("bad.cu", MISBEHAVING)]);
    for (signal, file) in [(Signal::TERM, "first"), (Signal::KILL, "second")] {
        let script = format!("[ -x bad ] || nvcc bad.cu -o bad; setsid ./bad hang > {file} & wait");
        let mut command = reduce_process();
        command.current_dir(&folder).args(["sanitize", "--toolkit", TOOLKIT, "--", "sh", "-c"]);
        let (mut running, file) = (command.arg(script).spawn().unwrap(), folder.path().join(file));
        wait_until(|| file.exists() && read(&file).ends_with('\n'));
        kill_process(Pid::from_child(&running), signal).unwrap();
        running.wait().unwrap();
        // A zombie has no environment.
        let environment = format!("/proc/{}/environ", read(&file).trim());
        wait_until(|| std::fs::read(&environment).unwrap_or_default().is_empty());
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_command_runs_in_a_container_whose_session_began_outside_it() {
    let folder = project(&[]);
    let reduce = on_script(&folder, "sanitize", "nvcc pack.cu main.cpp -o t && ./t");
    assert_cmd::Command::new("unshare")
        .current_dir(&folder)
        .envs(reduce.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .args(["--map-root-user", "--pid", "--fork", "--mount-proc"])
        .arg(reduce.get_program())
        .args(reduce.get_args())
        .assert()
        .code(3)
        .stdout(contains("[global-race]"));
}
