//! A project's own build and test command as the input.

mod builds;
mod processes;
mod python;
pub mod rules;

use crate::common::{TOOLKIT, folder_with, in_project, read, read_json, reduce};
use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;
use tempfile::TempDir;

/// Thread `i` reads what thread `2 * i` writes, unless `FIXED` is defined.
const LIBRARY: &str = r#"extern "C" __global__ void pack(int* v) {
    const int kept = v[2 * threadIdx.x];
#ifdef FIXED
    __syncthreads();
#endif
    v[threadIdx.x] = kept;
}
int packed_element(int at) {
    int host[128], *v;
    for (int i = 0; i < 128; ++i) host[i] = i;
    cudaMalloc(&v, sizeof host);
    cudaMemcpy(v, host, sizeof host, cudaMemcpyHostToDevice);
    pack<<<1, 64>>>(v);
    cudaMemcpy(host, v, sizeof host, cudaMemcpyDeviceToHost);
    return host[at];
}
"#;
const MAIN: &str = "int packed_element(int);\nint main() { return packed_element(0); }\n";

pub fn project(more: &[(&str, &str)]) -> TempDir {
    folder_with(&[&[("pack.cu", LIBRARY), ("main.cpp", MAIN)], more].concat())
}

/// `reduce` with `words`, on a shell script that runs in `folder`.
pub fn on_script(folder: &TempDir, words: &str, script: &str) -> Command {
    let toolkit = std::env::var("REDUCE_TEST_TOOLKIT").unwrap_or(TOOLKIT.into());
    let mut command = reduce();
    command.current_dir(folder).args(words.split(' '));
    // These are tests of the stand-in, also on a machine with a card.
    command.args(if words.contains("--run-on") { &[][..] } else { &["--run-on", "cpu"] });
    command.args(["--toolkit", &toolkit, "--", "sh", "-c", script]);
    command
}

#[track_caller]
fn sanitized(folder: &TempDir, script: &str, exit: i32) -> Value {
    let run = on_script(folder, "sanitize --format json", script).assert().code(exit);
    serde_json::from_slice(&run.get_output().stdout).unwrap()
}

/// Asserts that the only finding is the race in `LIBRARY`, at its own lines, and returns it.
#[track_caller]
fn the_race(report: &Value) -> &Value {
    let [race] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    let sites = race["sites"].as_array().unwrap();
    let mut lines = Vec::from_iter(sites.iter().map(|it| it["line"].as_u64().unwrap()));
    lines.sort();
    assert!(race["kind"] == "global-race" && lines == [2, 6], "{report:#}");
    assert!(sites[0].to_string().contains("pack.cu"), "{report:#}");
    race
}

#[test]
fn a_finding_is_reported_once_with_its_test_and_its_launch() {
    // The test's name is read from the frame of the function that Google Test generates.
    let test = "int packed_element(int);
        struct Pack_KeepsEvens_Test { void TestBody(); };
        void Pack_KeepsEvens_Test::TestBody() { packed_element(0), packed_element(1); }
        int main() { Pack_KeepsEvens_Test().TestBody(); }";
    let cmake = "cmake_minimum_required(VERSION 3.24)
        project(pack CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_library(pack pack.cu)
        add_executable(tests test.cpp)
        target_link_libraries(tests pack CUDA::cudart_static CUDA::cuda_driver)
        enable_testing()
        add_test(NAME first COMMAND tests)
        add_test(NAME second COMMAND tests)";
    let folder = project(&[("test.cpp", test), ("CMakeLists.txt", cmake)]);
    let built = "cmake -B b && cmake --build b -j2 && ctest --test-dir b -j2";
    // The second run builds nothing, so it needs the ledger of the first.
    for script in [built, "ctest --test-dir b"] {
        let report = sanitized(&folder, script, 3);
        let race = the_race(&report);
        assert_eq!(race["test"], "Pack.KeepsEvens");
        assert_eq!(race["launched_at"]["line"], 13);
        assert_eq!(report["launches"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn check_names_the_launch_that_has_an_error() {
    let script = "nvcc pack.cu main.cpp -o t && ./t; true";
    on_script(&project(&[]), "check --oracle bad-on-sm120 --run-on cpu", script)
        .assert()
        .code(3)
        .stderr(contains("launch 1, of pack, launched at pack.cu:13, by `./t`"));
}

#[test]
fn an_error_that_changes_no_result_does_not_hide_a_later_wrong_answer() {
    let wrong = read(in_project("corpus/codebook_index/program.cu"));
    let kernel = read(in_project("corpus/codebook_index/kernel.cu"));
    let folder = project(&[("wrong.cu", &wrong), ("kernel.cu", &kernel)]);
    let script = "nvcc pack.cu main.cpp -o t && nvcc -arch=sm_120 wrong.cu -o w && ./t && ./w";
    on_script(&folder, "check --oracle bad-on-sm120 --run-on cpu", script)
        .assert()
        .success()
        .stderr(contains("has an error of its own (global-race), but its builds agree"));
}

#[test]
#[ignore = "slow"]
fn a_long_launch_is_checked_before_its_command_is_cleared() {
    let source = "__global__ void k(unsigned* out) {
            unsigned x = threadIdx.x;
            for (int round = 0; round < 50000; ++round) x = x * 3 + round;
            out[threadIdx.x / SHARERS] = x;
        }
        int main() { unsigned* out; cudaMalloc(&out, 4096); k<<<1, 1024>>>(out); }";
    let folder = folder_with(&[("k.cu", source)]);
    for (sharers, exit) in [(1, 1), (2, 3)] {
        let script = format!("nvcc -DSHARERS={sharers} k.cu -o k && ./k");
        let mut check = on_script(&folder, "check -v --oracle bad-on-sm120 --run-on cpu", &script);
        check.assert().code(exit).stderr(contains("checking launch 1, of k"));
    }
}

#[test]
fn a_command_keeps_its_streams_and_a_right_one_is_clean() {
    let script = "nvcc -DFIXED pack.cu main.cpp -o t && ./t && cat && echo to stderr >&2";
    on_script(&project(&[]), "sanitize", script)
        .write_stdin("from stdin\n")
        .assert()
        .success()
        .stdout(contains("from stdin\n").and(contains("clean: 1 block checked in 1 launch")))
        .stderr(contains("to stderr"));
}

#[test]
fn a_command_that_fails_or_launches_nothing_is_not_clean() {
    let folder = project(&[]);
    for (words, script, gap) in [
        ("sanitize", "nvcc -DFIXED pack.cu main.cpp -o t", "launched no kernel"),
        ("sanitize", "./t && false", "ended with exit status: 1"),
        ("sanitize --kernel other", "./t", "--kernel matches no kernel"),
    ] {
        on_script(&folder, words, script).assert().code(2).stdout(contains(gap));
    }
    on_script(&folder, "check --oracle bad-on-sm120 --run-on cpu", "./t && false").assert().code(2);
    on_script(&folder, "check --oracle bad-on-sm120 --run-on cpu", "./t").assert().code(1);
    reduce().args(["sanitize", "--", "./no such program"]).assert().code(2);
}

#[test]
fn a_command_whose_only_launch_is_rejected_and_waived_is_not_clean() {
    let folder = folder_with(&[("k.cu", "__global__ void k() {}\nint main() { k<<<0, 1>>>(); }")]);
    on_script(&folder, "sanitize --waive invalid-call", "nvcc k.cu -o k && ./k")
        .assert()
        .code(2)
        .stdout(contains("launched no kernel"));
}

#[test]
fn kernels_that_are_not_selected_only_run() {
    let other = "__global__ void other(int* v) { *v = 1; }
        int packed_element(int);
        int main() { int* v; cudaMalloc(&v, 4); other<<<1, 1>>>(v); return packed_element(0); }";
    let script = "nvcc pack.cu other.cu -o t && ./t";
    on_script(&project(&[("other.cu", other)]), "sanitize --kernel ^other", script)
        .assert()
        .success()
        .stdout(contains("--kernel leaves kernels unchecked, such as `pack`"));
}

#[test]
fn a_launch_is_checked_again_only_if_what_it_reads_or_leaves_has_changed() {
    let other = "__global__ void copy(int* to, int* from) { to[threadIdx.x] = from[threadIdx.x]; }
        int main() {
            int *to, *from, last[32];
            cudaMalloc(&to, 128), cudaMalloc(&from, 128), cudaMemset(from, 1, 128);
            for (int i = 0; i < 3; ++i) cudaMemset(to, i, 128), copy<<<1, 32>>>(to, from);
            for (int i = 2; i < 4; ++i) cudaMemset(from, i, 128), copy<<<1, 32>>>(to, from);
            for (int i = 0; i < 2; ++i) cudaMemset(to, i, 128), copy<<<1, 31>>>(to, from);
            cudaMemcpy(last, to, 128, cudaMemcpyDefault);
            return last[30] != 0x03030303 || last[31] != 0x01010101;
        }";
    let report = sanitized(&project(&[("other.cu", other)]), "nvcc other.cu -o t && ./t", 0);
    assert_eq!(report["launches"].as_array().unwrap().len(), 1 + 2 + 2, "{report:#}");
}

#[test]
#[ignore = "slow"]
fn long_unchecked_launches_give_the_right_results_from_an_optimised_build() {
    let other = "__host__ __device__ unsigned mixed(unsigned x) {
            for (int i = 0; i < 1000; ++i) x = x * 5 + i;
            return x;
        }
        __global__ void mix(unsigned* v) { v += blockIdx.x * 256 + threadIdx.x, *v = mixed(*v); }
        __global__ void checked() {}
        int main() {
            unsigned *v, expected = 0, last;
            cudaMalloc(&v, 4 << 16), cudaMemset(v, 0, 4 << 16);
            for (int i = 0; i < 6; ++i) mix<<<256, 256>>>(v), expected = mixed(expected);
            checked<<<1, 1>>>();
            cudaMemcpy(&last, v + 0xffff, 4, cudaMemcpyDefault);
            return last != expected;
        }";
    let script = "nvcc other.cu -o t && ./t";
    on_script(&project(&[("other.cu", other)]), "sanitize --kernel checked", script)
        .assert()
        .success();
}

#[test]
#[ignore = "slow"]
fn a_projects_test_command_is_reduced_and_the_patch_mends_the_project() {
    let folder = folder_with(&[]);
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(in_project("corpus/field_library/.")).arg(folder.path()).assert().success();
    let script = "cmake -B b && cmake --build b -j2 && ctest --test-dir b";
    on_script(&folder, "--oracle bad-on-sm120 --run-on cpu -o out", script).assert().success();
    let report = read_json(folder.path().join("out/report.json"));
    assert_eq!(report["verdict"], "restrict-contract");
    assert!(read(folder.path().join("out/workaround.patch")).contains("collective/segmented.cuh"));
    let mut patch = Command::new("git");
    patch.current_dir(&folder).args(["apply", "out/workaround.patch"]).assert().success();
    on_script(&folder, "check --oracle bad-on-sm120 --run-on cpu", script).assert().code(1);
}

#[test]
fn a_crash_of_the_compiler_is_found_in_a_build() {
    let crash = read(in_project("corpus/crashes/constexpr_handle.cu"));
    let folder = project(&[("crash.cu", &crash), ("broken.cu", "int f() { return }")]);
    let check = |script| on_script(&folder, "check --oracle compiler-crash", script).assert();
    check("nvcc -c broken.cu; nvcc -c pack.cu; nvcc -std=c++20 -c crash.cu").success();
    check("nvcc -c pack.cu").code(1);
}

#[test]
fn a_batch_holds_commands() {
    let manifest = "[defaults]\noracle = 'bad-on-sm120'\ntoolkit = '13.2.51'\noptions = ['--run-on=cpu']
        [[case]]\nname = 'racy'\ncommand = ['sh', '-c', 'nvcc pack.cu main.cpp -o a && ./a']
        [[case]]\nname = 'right'\ncommand = ['sh', '-c', 'nvcc -DFIXED pack.cu main.cpp -o b && ./b']";
    let folder = project(&[("cases.toml", manifest)]);
    reduce().current_dir(&folder).args(["batch", "cases.toml", "-o", "out"]).output().unwrap();
    let summary = read_json(folder.path().join("out/summary.json"));
    let exits = Vec::from_iter(summary["cases"].as_array().unwrap().iter().map(|it| &it["status"]));
    assert_eq!(exits, ["source-fault", "not-shown"], "{summary:#}");
}
