//! A command on a card, and a capture's folder as the input. The card is the mock of `capture.rs`.

use crate::capture::with_mock_card;
use crate::common::{TOOLKIT, folder_with, in_project, read, read_json, reduce};
use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};
use tempfile::TempDir;

const FILL: &str = r#"extern "C" __global__ void fill(int* values, int*) {
    values[threadIdx.x] = threadIdx.x + 1;
}
"#;
const SHIFT: &str = r#"extern "C" __global__ void shift(const int* values, int* shifted) {
#ifdef WAITS
    cudaGridDependencySynchronize();
#endif
    shifted[threadIdx.x] = values[threadIdx.x + 1] * 3;
}
"#;
/// The lines of a test's own script are numbered from 4.
const PRELUDE: &str = "from mock_card import *\n\
    fill, shift = kernel('fill.code', 'fill'), kernel('shift.code', 'shift')\n\
    x, y = allocate(256), allocate(256)\n";
const BUILD: &str = "nvcc -arch=sm_90 -cubin fill.cu -o fill.code && nvcc -arch=sm_90 -cubin shift.cu -o shift.code";

fn project(script: &str) -> TempDir {
    // The ledger knows code by its hash, so each project has a kernel of its own.
    let own =
        format!("__global__ void own_{}() {{}}\n", &blake3::hash(script.as_bytes()).to_hex()[..8]);
    let (fill, shift) = (FILL.to_owned() + &own, SHIFT.to_owned() + &own.replace("own", "its"));
    folder_with(&[
        ("fill.cu", &fill),
        ("shift.cu", &shift),
        ("run.py", &(PRELUDE.to_owned() + script)),
    ])
}

fn on_the_card(folder: &TempDir, words: &str, build: &str) -> Command {
    let mut command = with_mock_card(folder.path());
    command.args(words.split(' ')).args(["--toolkit", TOOLKIT, "--", "sh", "-c"]);
    command.arg(format!("{build} && python3 run.py"));
    command
}

fn on_a_folder(folder: &TempDir, words: &str) -> Command {
    let mut command = reduce();
    command.current_dir(folder).args(words.split(' ')).args(["--toolkit", TOOLKIT]);
    command
}

#[track_caller]
fn json_of(mut command: Command, exit: i32) -> Value {
    serde_json::from_slice(&command.assert().code(exit).get_output().stdout).unwrap()
}

#[track_caller]
fn sanitized(script: &str, exit: i32) -> Value {
    json_of(on_the_card(&project(script), "sanitize --format json", BUILD), exit)
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

/// The toolkit's own nvcc, which adds nothing to the ledger.
fn unseen_build(output: &str) -> String {
    let nvcc = crate::capture::toolkit().join("bin/nvcc");
    BUILD.replace("nvcc", nvcc.to_str().unwrap()).replace("-cubin", output)
}

#[test]
fn an_array_in_a_pool_has_its_own_bounds_and_its_launch_has_its_python_line() {
    let script = |threads| {
        format!(
            "pool = allocate(1 << 21)\nimitate_pytorch(pool, [200, 200])\nlaunch(shift, {threads}, pool, pool + 512)\n"
        )
    };
    let report = sanitized(&script(50), 3);
    assert_eq!(kinds(&report), ["out-of-bounds"]);
    let finding = &report["findings"][0];
    assert_eq!(
        (&finding["sites"][0]["line"], &finding["launched_at"]["line"]),
        (&json!(5), &json!(6))
    );
    assert_eq!(finding["launched_at"]["file"], "run.py");
    assert_eq!(sanitized(&script(49), 0)["notes"], json!([]));
}

#[test]
fn memory_that_still_has_the_pattern_of_a_new_allocation_is_unwritten() {
    let script = "ctypes.memmove(x + 128, bytes([0xe1, 0x3a, 0x9d, 0xc5]) * 32, 128)\n\
        launch(shift, 31, x, y)\ncall('cuCtxSynchronize')\n";
    sanitized(script, 0);
    assert_eq!(kinds(&sanitized(&script.replace("31", "32"), 3)), ["uninitialised"]);
}

#[test]
fn launches_race_unless_a_stream_an_event_or_the_host_orders_them() {
    let script = |between: &str| {
        format!("launch(fill, 32, x, 0, 16)\n{between}\nlaunch(shift, 31, x, y, 32)\n")
    };
    let report = sanitized(&script(""), 3);
    assert_eq!(kinds(&report), ["stream-race"]);
    let lines = report["findings"][0]["sites"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["line"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(lines), [2, 4, 5, 6]);
    let ordered = [
        "call('cuEventRecord', 7, 16); call('cuStreamWaitEvent', 32, 7)",
        "call('cuStreamSynchronize', 16)",
        "call('cuMemcpyDtoH_v2')",
    ];
    let all =
        ordered.map(|between| script(between) + "call('cuCtxSynchronize'); x = allocate(256)\n");
    sanitized(&all.concat(), 0);
}

const DEPENDENT: &str = "launch(fill, 32, x, 0)\nlaunch(shift, 31, x, y, is_dependent=True)\n";

#[track_caller]
fn assert_reduces_the_dependent_launch(mut command: Command, folder: &TempDir, reproducer: &str) {
    command.assert().success();
    let (out, report) =
        (folder.path().join("out"), read_json(folder.path().join("out/report.json")));
    assert!(
        report["verdict"] == "source-fault" && report["stage"] == "unawaited-launch",
        "{report:#}"
    );
    let files = out.join("reduced").read_dir().unwrap().map(|it| it.unwrap().path());
    let launches =
        String::from_iter(files.filter(|it| it.extension().unwrap() == "toml").map(read));
    assert!(launches.contains("format = 3") && launches.contains("dependent = true"), "{launches}");
    assert!(out.join(reproducer).is_file());
}

#[test]
fn a_dependent_launch_must_wait_and_hazard_reduces_it_with_the_kernel_before() {
    assert_eq!(kinds(&sanitized(DEPENDENT, 3)), ["unawaited-launch"]);
    let folder = project(DEPENDENT);
    on_the_card(&folder, "sanitize", &BUILD.replace("-cubin", "-cubin -DWAITS")).assert().code(0);
    assert_reduces_the_dependent_launch(
        on_the_card(&folder, "--oracle hazard -o out", BUILD),
        &folder,
        "repro.cu",
    );
    assert!(
        read(folder.path().join("out/repro.cu"))
            .contains("programmaticStreamSerializationAllowed = 1")
    );
    assert!(
        read(folder.path().join("out/workaround.patch"))
            .contains("+    cudaGridDependencySynchronize();")
    );
}

#[test]
fn a_recording_keeps_the_order_of_launches_in_two_modules_of_ptx() {
    let folder = project(&format!("{DEPENDENT}# with no source\n"));
    on_the_card(&folder, "capture -o launches", &unseen_build("-ptx -lineinfo")).assert().success();
    let report = json_of(on_a_folder(&folder, "sanitize launches --format json"), 3);
    assert_eq!(kinds(&report), ["unawaited-launch"]);
    assert_eq!(report["findings"][0]["launched_at"]["line"], 5);
    assert_reduces_the_dependent_launch(
        on_a_folder(&folder, "launches --oracle hazard -o out"),
        &folder,
        "repro.cpp",
    );

    std::fs::write(folder.path().join("both.cu"), FILL.to_owned() + SHIFT).unwrap();
    on_a_folder(&folder, "sanitize both.cu --launch launches")
        .assert()
        .code(3)
        .stdout(contains("[unawaited-launch]"));
}

#[test]
fn a_kernel_with_no_ptx_is_named_unless_the_user_leaves_it_out() {
    let folder =
        project("launch(fill, 32, x, 0)\nlaunch(fill, 32, x, 0)\nlaunch(shift, 31, x, y)\n");
    let build = unseen_build("-cubin")
        + " && nvcc -arch=sm_90 -cubin -O2 -DOWN -lineinfo shift.cu -o shift.code";
    on_the_card(&folder, "sanitize", &build).assert().code(2).stdout(
        contains("no PTX, as a library's are: 2 launches of `fill`.").and(contains("in 1 launch,")),
    );
    on_the_card(&folder, "sanitize --kernel shift", "true").assert().code(0);
}

/// As Triton's autotuner builds them: one name, a ptxas of its own, and temporary files.
#[test]
fn each_launch_gets_the_ptx_that_its_own_cubin_was_made_from() {
    let folder = project("launch(fill, 64, x, 0)\nlaunch(kernel('wide.code', 'fill'), 32, x, 0)\n");
    std::fs::write(
        folder.path().join("wide.cu"),
        FILL.replace("[threadIdx.x]", "[2 * threadIdx.x]"),
    )
    .unwrap();
    let bin = crate::capture::toolkit().join("bin").display().to_string();
    let assemble = |name: &str| {
        format!(
            "{bin}/nvcc -arch=sm_90 -ptx {name}.cu -o tmp.ptx && \
             ./ptxas-blackwell --fmad=false --opt-level 2 --gpu-name=sm_90 tmp.ptx -o {name}.code && rm tmp.ptx"
        )
    };
    let build = format!(
        "cp {bin}/ptxas ptxas-blackwell && {}",
        ["fill", "shift", "wide"].map(assemble).join(" && ")
    );
    on_the_card(&folder, "sanitize", &build).assert().code(0).stdout(contains("in 2 launches"));
    on_the_card(&folder, "capture -o launches", "true")
        .assert()
        .success()
        .stderr(contains("ptxas-blackwell -- '-fmad=false' '-Xptxas=-O2' '-arch=sm_90'"));
}

#[test]
fn repeats_that_find_no_time_are_counted() {
    let script = "for i in range(400):\n    ctypes.memset(x, i % 256, 1 + i // 256)\n    launch(fill, 32, x, 0)\n\
        launch(shift, 64, x, y)\n";
    let folder = project(script);
    on_the_card(&folder, "sanitize", BUILD).assert().code(3);
    // Each repeat now copies 64 MiB.
    std::fs::write(
        folder.path().join("run.py"),
        format!("{PRELUDE}x = allocate(1 << 26)\n{script}").replace("64, x", "63, x"),
    )
    .unwrap();
    on_the_card(&folder, "sanitize --time-limit 60s", "true").assert().code(2).stdout(
        contains("launches of `fill`, though each kernel was checked")
            .and(contains("`shift`").not()),
    );
}

#[test]
fn a_failing_command_is_not_clean() {
    let report = sanitized("launch(fill, 32, x, 0)\nraise SystemExit(5)\n", 2);
    assert!(report["not_checked"][0].as_str().unwrap().contains("exit status: 5"), "{report:#}");
}

#[test]
fn a_recording_of_the_first_release_has_its_kernels_named() {
    let mut command = reduce();
    command
        .args(["sanitize", "--toolkit", TOOLKIT])
        .arg(in_project("tests/data/recorded/pair_sums"));
    command.assert().code(2).stdout(contains("of `pair_sums`"));
}
