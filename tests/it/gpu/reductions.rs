//! Reductions on a real GPU. One test needs CUDA 13.2.51 as well as 13.0.

use crate::common::{self, folder_with, in_project, make_executable, read, read_json, reduce};
use predicates::str::contains;
use std::process::Command;
use tempfile::TempDir;

const LAUNCH: &str = "[buffers]\nout = { type = \"i32\", len = 64 }\n\
                      [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 32\nargs = [\"out\"]\n";

fn reproduces_from_its_bundle(file: &str, oracle: &str, verdict: &str, max_tokens: u64) {
    let (out, empty) = (folder_with(&[]), folder_with(&[]));
    let mut command = reduce();
    command.arg(in_project(file)).args(["--oracle", oracle, "--run-on", "gpu", "-o"]);
    command.arg(out.path()).assert().success();
    let (report, repro) =
        (read_json(out.path().join("report.json")), read(out.path().join("repro.cu")));
    println!("{file}: {}, {} lines", report["tokens"], repro.lines().count());
    assert_eq!(report["verdict"], verdict);
    let first = common::assert_first_screen(out.path());
    assert!(first.contains("**Cause.**"), "{first}");
    assert!(report["tokens"]["after"].as_u64().unwrap() <= max_tokens, "{repro}");
    assert!(repro.lines().count() < 50 && repro.lines().all(|line| line.len() <= 100), "{repro}");
    for tool in ["memcheck", "racecheck"] {
        assert!(read(out.path().join(format!("logs/{tool}.log"))).contains("SUMMARY: 0 "));
    }
    let mut shell = Command::new("sh");
    shell.current_dir(&empty).args(["-c", "tar -xzf \"$0\" && ./run.sh"]);
    shell.arg(out.path().join("bundle.tar.gz"));
    assert_cmd::Command::from(shell).assert().success().stdout(contains("want"));
    if verdict == "compiler-back-end" {
        reproduces_from_ptx(&empty, "./run-ptx.sh");
    }
}

/// Runs the PTX reproducer of the bundle that was unpacked into `unpacked`.
fn reproduces_from_ptx(unpacked: &TempDir, script: &str) {
    let text = read(unpacked.path().join("repro.ptx"));
    let count =
        text.lines().filter(|line| line.ends_with(';') && !line.trim().starts_with('.')).count();
    println!("{count} instructions:\n{text}");
    assert!(count <= 25);
    let mut script = assert_cmd::Command::new(unpacked.path().join(script));
    script.assert().success().stdout(contains("want"));
}

#[test]
#[ignore = "needs a GPU"]
fn ptx_shows_a_bug_in_ptxas() {
    let (out, empty) = (folder_with(&[]), folder_with(&[]));
    let mut command = reduce();
    command.arg(in_project("corpus/reports/shift_pair_minus.ptx")).args([
        "--oracle",
        "bad-on-sm90",
        "-o",
    ]);
    command.arg(out.path()).assert().success().stdout(contains("verdict: compiler-back-end"));
    let mut tar = Command::new("tar");
    assert!(
        tar.current_dir(&empty)
            .arg("-xzf")
            .arg(out.path().join("bundle.tar.gz"))
            .status()
            .unwrap()
            .success()
    );
    reproduces_from_ptx(&empty, "./run.sh");
}

#[test]
#[ignore = "needs a GPU"]
fn code_that_this_card_cannot_run_goes_to_the_interpreter() {
    let body = r#"short pair; asm("{ .reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, 0f3F800000, 0f40000000; cvt.u16.u8 %0, t; }" : "=h"(pair));
        out[threadIdx.x] = pair;"#;
    let words = ["check", "k.cu", "--oracle", "bad-on-sm120", "--", "-arch=sm_120a"];
    let folder = kernel("", body);
    reduce()
        .current_dir(&folder)
        .args(words)
        .assert()
        .code(1)
        .stderr(contains("so the interpreter runs it"));
}

#[test]
#[ignore = "needs a GPU"]
fn relocatable_code_and_raised_limits_reach_the_card() {
    let source = "__device__ __noinline__ int deep(int n) { volatile int own[64]; own[n % 64] = n; return n ? deep(n - 1) + own[n % 64] : 0; }
        __global__ void k(int* out) { if (threadIdx.x) return; char* heap = (char*)malloc(20 << 20); heap[5] = 1; *out = deep(100) + heap[5]; free(heap); }";
    let launch = format!("format = 2\nheap_bytes = 67108864\nstack_bytes = 65536\n{LAUNCH}");
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", &launch)]);
    let words = ["check", "k.cu", "--oracle", "bad-on-sm90", "--run-on", "gpu", "--", "-rdc=true"];
    reduce()
        .current_dir(&folder)
        .args(words)
        .assert()
        .code(1)
        .stdout(contains("a native sm_90 cubin"));
}

#[test]
#[ignore = "needs a GPU"]
fn row_totals_shows_when_retargeted() {
    let file = "corpus/row_totals/kernel.cu";
    reproduces_from_its_bundle(file, "bad-on-sm120", "restrict-contract", 130);
}

#[test]
#[ignore = "needs a GPU"]
fn what_was_reduced_with_no_card_shows_on_one() {
    for case in ["stray_index", "codebook_index", "row_totals"] {
        let (out, mut command) = (folder_with(&[]), reduce());
        command.arg(in_project(&format!("corpus/{case}/kernel.cu"))).arg("-o").arg(out.path());
        command.args(["--oracle", "bad-on-sm120", "--toolkit", common::TOOLKIT, "--run-on", "cpu"]);
        command.assert().success();
        let mut script = assert_cmd::Command::new(out.path().join("run.sh"));
        script.env("NVCC", common::nvcc()).assert().success().stdout(contains("want"));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn window_mask_is_a_back_end_bug() {
    let file = "corpus/window_mask/program.cu";
    reproduces_from_its_bundle(file, "bad-on-sm90", "compiler-back-end", 110);
}

#[test]
#[ignore = "needs a GPU"]
fn packed_add_is_a_back_end_bug() {
    let file = "corpus/packed_add/program.cu";
    reproduces_from_its_bundle(file, "bad-on-sm90", "compiler-back-end", 110);
}

/// A kernel that runs `always`, and then `bad_code` only if it is built with `-DBAD`.
fn kernel(bad_code: &str, always: &str) -> TempDir {
    let body = format!("{always}\n#ifdef BAD\n{bad_code}\n#endif\n");
    let source = format!("__global__ void k(int* out) {{\n{body}}}\n");
    folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)])
}

fn differs(folder: &TempDir, words: &str) -> assert_cmd::Command {
    let mut command = reduce();
    command.current_dir(folder).args(words.split(' '));
    command.args(["--oracle", "differs", "--good=-G", "--bad=-DBAD"]);
    command
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_traps_or_hangs_ends_only_the_worker_process() {
    for (bad_code, symptom) in [("__trap();", "fault"), ("while (!*(volatile int*)out) {}", "end")]
    {
        let answer = differs(&kernel(bad_code, ""), "check k.cu --run-on gpu").assert().success();
        let message = String::from_utf8_lossy(&answer.get_output().stdout).into_owned();
        assert!(message.trim_start_matches("the fault shows").contains(symptom), "{message}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn compute_sanitizer_validates_what_the_interpreter_cannot_run() {
    let refused = "int* own = out + 2 * threadIdx.x; unsigned counter;\n\
                   asm volatile(\"mov.u32 %0, %%pm0;\" : \"=r\"(counter));";
    let (valid, out_of_bounds) =
        (kernel("own[0] = 9;", refused), kernel("own[0] = 9;", &format!("{refused} out[64] = 1;")));
    let answer = differs(&valid, "triage k.cu --run-on gpu").assert().success();
    answer.stderr(contains("compute-sanitizer is the validator")).stdout(contains("undetermined"));
    differs(&out_of_bounds, "check k.cu --run-on gpu").assert().code(3);
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_that_cannot_be_recorded_is_reduced_whole() {
    let source = read(in_project("corpus/packed_add/program.cu"));
    let (head, rest) = source.split_at(source.find("int main").unwrap());
    let uncovered =
        "{ cudaIpcMemHandle_t unused; cudaIpcGetMemHandle(&unused, 0), cudaGetLastError();";
    let folder = folder_with(&[("p.cu", &format!("{head}{}", rest.replacen('{', uncovered, 1)))]);
    let mut command = reduce();
    command.current_dir(&folder).args(["p.cu", "--oracle", "bad-on-sm90", "--time-limit", "45s"]);
    command.assert().success().stderr(contains("the whole program is reduced"));
    let report = read_json(folder.path().join("p-reduced/report.json"));
    assert_eq!(report["verdict"], "undetermined");
    assert!(Command::new(folder.path().join("p-reduced/run.sh")).status().unwrap().success());
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_can_be_used_through_the_ssh_relay() {
    let ssh = "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n";
    let folder = folder_with(&[("ssh", ssh)]);
    make_executable(&folder.path().join("ssh"));
    let mut command = reduce();
    command.env("REDUCE_SSH", folder.path().join("ssh"));
    command.env("REDUCE_REMOTE", env!("CARGO_BIN_EXE_reduce"));
    command.arg("check").arg(in_project("corpus/window_mask/program.cu"));
    command.args(["--oracle", "bad-on-sm90", "--run-on", "ssh:here"]);
    command.assert().success().stdout(contains("a native sm_90 cubin"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_cards_addresses_and_clock_are_no_wrong_answer() {
    let body = "__shared__ int tile[4]; int own[4]; long start = clock64();
                if (threadIdx.x == 0) {
                    long* wide = (long*)out;
                    wide[0] = (long)tile, wide[1] = (long)own, wide[2] = (long)malloc(8);
                    wide[3] = (int)(long)out, wide[4] = clock64() - start;
                }";
    let folder = kernel("", body);
    let words = ["check", "k.cu", "--oracle", "bad-on-sm90", "--run-on", "gpu"];
    let answer = reduce().current_dir(&folder).args(words).assert();
    answer.code(1).stdout(contains("an address or a clock"));
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_is_not_blamed_for_a_read_only_load_of_what_the_kernel_writes() {
    let body = "if (threadIdx.x == 0) { int a = __ldg(out); *out = 9; out[1] = a + __ldg(out); }";
    let words = ["k.cu", "--oracle", "bad-on-sm90", "--run-on", "gpu", "--time-limit", "0s"];
    let folder = kernel("", body);
    let answer = reduce().current_dir(&folder).args(words).assert();
    answer.success().stdout(contains("verdict: undetermined")).stdout(contains("__ldg"));
}
