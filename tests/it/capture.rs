//! `reduce capture`, on a mock of the driver and CUPTI, and on a recording from a real GPU.

use crate::common::{self, TOOLKIT, folder_with, in_project, read, read_json, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A folder with `mock_app`, and with the mock driver as both `libcuda.so` and `libcupti.so`.
pub static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mock-driver");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let build = |source: &str, arguments: &[&str]| {
        let mut compiler = Command::new("c++");
        compiler.current_dir(&folder).args(["-std=c++17", "-I"]).arg(toolkit().join("include"));
        compiler.arg("-I").arg(in_project("kernels/card"));
        compiler.arg(in_project("tests/data/capture_apps").join(source)).args(arguments);
        assert!(compiler.status().unwrap().success());
    };
    build("mock_driver.cpp", &["-shared", "-fPIC", "-o", "libcuda.so.1", "-ldl"]);
    for alias in ["libcuda.so", "libcupti.so"] {
        std::os::unix::fs::symlink("libcuda.so.1", folder.join(alias)).unwrap();
    }
    // Where a wheel has it. Python takes the module there for a package's, and not for the user's.
    let packages = folder.join("site-packages");
    std::fs::create_dir_all(packages.join("nvidia/cuda_cupti/lib")).unwrap();
    std::os::unix::fs::symlink(
        folder.join("libcuda.so.1"),
        packages.join("nvidia/cuda_cupti/lib/libcupti.so"),
    )
    .unwrap();
    std::fs::copy(
        in_project("tests/data/capture_apps/mock_card.py"),
        packages.join("mock_card.py"),
    )
    .unwrap();
    build("mock_app.cpp", &["-o", "mock_app", "-L.", "-lcuda", "-ldl"]);
    folder
});

pub fn toolkit() -> PathBuf {
    use etcetera::BaseStrategy;
    let data = etcetera::choose_base_strategy().unwrap().data_dir();
    data.join(format!("reduce/toolkits/{TOOLKIT}/nvidia/cu13"))
}

/// `reduce` on a machine that has the mock for its card.
pub fn with_mock_card(folder: &Path) -> assert_cmd::Command {
    let libraries = std::env::join_paths([MOCK.clone(), toolkit().join("lib")]).unwrap();
    let mut command = reduce();
    command.current_dir(folder).env("LD_LIBRARY_PATH", libraries);
    command.env("PYTHONPATH", MOCK.join("site-packages"));
    command
}

fn capture(folder: &Path, options: &[&str]) -> assert_cmd::Command {
    let mut command = with_mock_card(folder);
    command.args(["capture", "--toolkit", TOOLKIT]);
    if !options.contains(&"--cupti") {
        command.arg("--cupti").arg(&*MOCK);
    }
    command.args(options).arg("--");
    command
}

/// The application runs as a child of a shell, as under a test runner.
fn capture_app(folder: &Path, options: &[&str]) -> assert_cmd::Command {
    let mut command = capture(folder, options);
    command.args(["sh", "-c", r#""$0" "$1"; exit $?"#]).arg(MOCK.join("mock_app"));
    command.arg(in_project("tests/data/capture_apps/gather.cu"));
    command
}

#[test]
fn output_and_status_pass_through_and_omissions_are_named() {
    let folder = folder_with(&[]);
    capture_app(folder.path(), &["-o", "it's \"here\""])
        .assert()
        .code(7)
        .stdout("25 65\n")
        .stderr(predicate::str::starts_with("the application's own complaint\n"))
        .stderr(contains("recorded 3 of 3 launches"))
        .stderr(contains("not recorded (1 time): kernels in a graph that was not seen to be made"));
    let manifest = read_json(folder.path().join("it's \"here\"/capture.json"));
    assert_eq!(manifest["format"], 1);
    assert_eq!(manifest["launches"][1]["source"], "nvrtc/1/gather.cu");

    let mut again = capture_app(folder.path(), &["-o", "it's \"here\""]);
    again.assert().code(2).stdout("").stderr(contains("holds an earlier capture"));
}

#[test]
fn a_launch_keeps_its_pointers_and_only_a_part_of_the_pool() {
    let folder = folder_with(&[]);
    let options = ["-o", "out", "--kernel", "^gath", "--nth", "1", "--reach", "8KiB"];
    capture_app(folder.path(), &options).assert().code(7).stderr(contains("recorded 1 of 3"));
    let out = folder.path().join("out");
    let sizes = out.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 100 << 10);
    let launch = read(out.join("0002.launch.toml"));
    assert!(launch.contains(r#"scale = { type = "u32", len = 2, values = [2, 3] }"#), "{launch}");
    assert!(
        read(out.join("0002.results.toml"))
            .contains(r#"calls = { type = "u32", len = 1, values = [1] }"#)
    );

    assert_eq!(
        read(out.join("nvrtc/1/gather.cu")),
        read(in_project("tests/data/capture_apps/gather.cu"))
    );
    let arguments =
        ["nvcc", "-Invrtc/1/include", "-arch=sm_90", "-DBIAS=5", "-c", "nvrtc/1/gather.cu"];
    let commands = read_json(out.join("compile_commands.json"));
    assert_eq!(commands[0]["arguments"], serde_json::json!(arguments));
}

#[test]
fn list_counts_the_kernels() {
    let folder = folder_with(&[]);
    let table = "launches  kernel\n       1  clear\n       2  gather\n";
    capture_app(folder.path(), &["--list"])
        .assert()
        .code(7)
        .stdout("25 65\n")
        .stderr(contains(table));
}

#[test]
fn the_limits_are_enforced_and_reported() {
    let folder = folder_with(&[]);
    capture_app(folder.path(), &["-o", "few", "--max-launches", "1"])
        .assert()
        .code(7)
        .stderr(contains("(2 times): launches after --max-launches"));
    capture_app(folder.path(), &["-o", "small", "--size-limit", "6MiB"])
        .assert()
        .code(7)
        .stderr(contains("(2 times): `gather`: more memory than --size-limit"));
}

#[test]
fn a_signal_passes_through() {
    let folder = folder_with(&[]);
    let mut command = capture(folder.path(), &["--list"]);
    command.args(["sh", "-c", r#""$0" "$1"; kill -TERM $$"#]).arg(MOCK.join("mock_app"));
    let status =
        command.arg(in_project("tests/data/capture_apps/gather.cu")).output().unwrap().status;
    assert_eq!(status.signal(), Some(15));
}

#[test]
fn what_is_missing_is_named() {
    let folder = folder_with(&[]);
    let run = |options: &[&str]| capture_app(folder.path(), options);
    run(&["--list"]).env("MOCK_HAS_NO_CARD", "1").assert().code(2).stderr(contains("needs a GPU"));
    run(&["--list", "--cupti", "."]).assert().code(2).stderr(contains("there is no CUPTI at"));
    run(&["-o", "out", "--kernel", "other"]).assert().code(2).stderr(contains("check --kernel"));
    run(&["--list"])
        .env("MOCK_HAS_A_PROFILER", "1")
        .assert()
        .code(2)
        .stdout("25 65\n")
        .stderr(contains("MULTIPLE_SUBSCRIBERS"));
    let mut idle = capture(folder.path(), &["-o", "out"]);
    idle.arg("true").assert().code(2).stderr(contains("no kernel launch was seen"));
    let mut absent = capture(folder.path(), &["-o", "out"]);
    absent.arg("./absent").assert().code(2).stderr(contains("cannot start ./absent"));
}

fn check(source: &Path, launch: &Path, oracle: &str) -> assert_cmd::Command {
    let mut command = reduce();
    command.arg("check").arg(source).arg("--launch").arg(launch);
    command.args(["--oracle", oracle, "--toolkit", TOOLKIT, "--run-on", "cpu"]);
    command
}

#[test]
fn a_replay_is_compared_with_its_recording() {
    let folder = folder_with(&[("other.cu", "__global__ void other() {}")]);
    capture_app(folder.path(), &["-o", "out"]).assert().code(7);
    let (out, source) = (folder.path().join("out"), folder.path().join("out/nvrtc/1/gather.cu"));
    check(&source, &out, "bad-on-sm120")
        .assert()
        .code(1)
        .stdout(contains("Launches checked: 3").and(contains("does not match").not()));
    check(&source, &out.join("0002.launch.toml"), "bad-on-sm120")
        .args(["--", "-UBIAS", "-DBIAS=6"])
        .assert()
        .code(1)
        .stdout(contains("does not match the recording from the mock card: out[0] is 26, not 25"));
    check(&folder.path().join("other.cu"), &out, "bad-on-sm120")
        .assert()
        .code(2)
        .stderr(contains("gather is skipped: other.cu does not define it"));
}

#[test]
fn a_kernel_is_not_blamed_for_leaving_the_recorded_part_of_a_pool() {
    let folder = folder_with(&[]);
    capture_app(folder.path(), &["-o", "out", "--reach", "8KiB"]).assert().code(7);
    let out = folder.path().join("out");
    check(&out.join("nvrtc/1/gather.cu"), &out, "bad-on-sm120")
        .assert()
        .code(2)
        .stderr(contains("launch 3, of gather, goes outside").and(contains("larger --reach")));
}

/// The recording is from `reduce capture -o pair_sums -- ./a.out` on an H100, after
/// `nvcc -arch=sm_90 pair_sums.cu` with CUDA 13.0.88.
#[test]
#[ignore = "slow"]
fn a_recording_from_a_real_gpu_is_reduced_without_a_gpu() {
    let folder = folder_with(&[]);
    let mut command = reduce();
    command
        .arg(in_project("tests/data/capture_apps/pair_sums.cu"))
        .arg("-o")
        .arg(folder.path().join("out"));
    command.arg("--launch").arg(in_project("tests/data/recorded/pair_sums"));
    command.args(["--oracle", "bad-on-sm120", "--toolkit", TOOLKIT, "--run-on", "cpu"]);
    command
        .assert()
        .success()
        .stderr(contains("launch 1 of the application, of pair_sums"))
        .stderr(contains("its replay matches the recording from the NVIDIA H100"));
    let report = read_json(folder.path().join("out/report.json"));
    assert_eq!(report["verdict"], "restrict-contract");
    assert!(report["tokens"]["after"].as_u64().unwrap() < 120, "{report}");
}

#[test]
fn a_launch_that_succeeded_is_not_blamed_for_memory_that_its_recording_lacks() {
    let recorded = |name: &str| read(in_project(&format!("tests/data/recorded/pair_sums/{name}")));
    let links = regex::Regex::new(r"links = \[.*\]").unwrap();
    let unlinked = |name| links.replace(&recorded(name), "values = [0x7f1234567800]").into_owned();
    let folder = folder_with(&[
        ("capture.json", &recorded("capture.json")),
        ("0001.launch.toml", &unlinked("0001.launch.toml")),
        ("0001.results.toml", &unlinked("0001.results.toml")),
    ]);
    check(&in_project("tests/data/capture_apps/pair_sums.cu"), folder.path(), "bad-on-sm120")
        .assert()
        .code(2)
        .stderr(contains("ended well on the card"));
}

#[test]
fn an_old_c_library_is_named_where_a_source_is_missing() {
    let launch_without_source = r#""$0""#;
    let folder = folder_with(&[("getconf", "#!/bin/sh\necho glibc 2.31\n")]);
    common::make_executable(&folder.path().join("getconf"));
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut command = capture(folder.path(), &["-o", "out"]);
    command.env("PATH", path).args(["sh", "-c", launch_without_source]).arg(MOCK.join("mock_app"));
    command.assert().stderr(contains("with glibc 2.31"));
}
