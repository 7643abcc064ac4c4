//! `--run-on sass`: bugs in ptxas, found with no GPU.

use crate::common::{self, folder_with, in_project, read, read_json, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;
use std::path::Path;

/// The release whose ptxas miscompiles `window_mask`, `packed_add` and `shift_pair_minus`.
const BUGGY_TOOLKIT: &str = "13.0.88";
const LAUNCH: &str = "[buffers]\nout = { type = \"i32\", values = [5, 7] }\n\
                      [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 32\nargs = [\"out\"]\n";

fn simulate(folder: &Path, words: &str) -> assert_cmd::assert::Assert {
    reduce().current_dir(folder).args(words.split(' ')).args(["--run-on", "sass"]).assert()
}

fn check(case: &str, arch: u32, toolkit: &str) -> assert_cmd::assert::Assert {
    simulate(
        &in_project("corpus"),
        &format!("check {case} --oracle bad-on-sm{arch} --toolkit {toolkit}"),
    )
}

fn check_kernel(source: &str, more: &str) -> assert_cmd::assert::Assert {
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", LAUNCH)]);
    simulate(folder.path(), &format!("check k.cu --toolkit 13.2.51 {more}"))
}

/// Reduces a case, asserts that the report blames ptxas on simulated evidence, and returns the
/// report.
fn reduced(case: &str, arch: u32, toolkit: &str) -> Value {
    let out = folder_with(&[]);
    let case = in_project("corpus").join(case);
    let words = format!("{} -o out --oracle bad-on-sm{arch} --toolkit {toolkit}", case.display());
    simulate(out.path(), &words).success();
    let report = read_json(out.path().join("out/report.json"));
    assert_eq!(
        (&report["verdict"], &report["simulated"]),
        (&"compiler-back-end".into(), &true.into())
    );
    assert!(
        common::assert_first_screen(&out.path().join("out"))
            .contains("run `run.sh` on a real card")
    );
    report
}

fn assert_first_divergence(report: &Value, opcode: &str) {
    let instruction = report["parting"]["instruction"].as_str().unwrap_or_default();
    assert!(instruction.contains(opcode), "{}", report["parting"]);
}

/// The wrong values are those that an H200 gives.
#[test]
fn bugs_in_ptxas_show_with_the_values_of_the_card() {
    for arch in [90, 120] {
        check("reports/shift_pair_minus.ptx", arch, BUGGY_TOOLKIT).success().stdout(
            contains("is 17237298777891709894, not").and(contains("in the simulator, on no GPU")),
        );
    }
    check("packed_add/program.cu", 120, BUGGY_TOOLKIT)
        .success()
        .stdout(contains("out[0] is 152, not 153"));
    check("packed_add/program.cu", 120, "13.2.86").code(1);
}

#[test]
#[ignore = "slow, and fetches three more toolkits"]
fn each_fault_shows_with_its_bad_toolkit_and_not_with_its_good_one() {
    common::install_toolkits(&["13.1.115", "13.3.73", "13.4.92"]);
    for (case, bad, good, wrong) in [
        ("window_mask/program.cu", BUGGY_TOOLKIT, "13.4.92", "out[0] is 64, not 16"),
        ("packed_add/program.cu", BUGGY_TOOLKIT, "13.1.115", "out[0] is 152, not 153"),
        ("reports/shift_pair_minus.cu", BUGGY_TOOLKIT, "13.3.73", "is 17237298777891709894"),
        ("found/negated_short.cu", BUGGY_TOOLKIT, "13.4.92", "is 32768, not -32768"),
        ("found/half_as_byte.cu", BUGGY_TOOLKIT, "13.4.92", "is 2, not 1"),
        ("found/saturated_short.cu", "13.4.92", BUGGY_TOOLKIT, "is -1, not 65535"),
        ("argmin_cub/program.cu", "13.3.73", "13.2.86", "is 4294934528, not 32768"),
    ] {
        check(case, 90, bad).success().stdout(contains(wrong));
        check(case, 90, good).code(1);
    }
}

#[test]
fn ptx_is_reduced_to_the_instruction_at_which_the_values_diverge() {
    assert_first_divergence(
        &reduced("reports/shift_pair_minus.ptx", 120, BUGGY_TOOLKIT),
        "SHF.L.W",
    );
}

#[test]
#[ignore = "slow"]
fn sources_are_reduced_to_the_back_end() {
    let packed_add = reduced("packed_add/program.cu", 90, BUGGY_TOOLKIT);
    assert_first_divergence(&packed_add, "VIADD.16x2");
    assert!(packed_add["parting"]["line"].is_u64());
    assert_first_divergence(&reduced("window_mask/program.cu", 90, BUGGY_TOOLKIT), "VIMNMX3");
}

#[test]
fn generated_kernels_give_the_bytes_of_the_card() {
    let (folder, recorded) =
        (folder_with(&[]), read_json(in_project("tests/data/recorded/generated.json")));
    let mut generator = assert_cmd::Command::new(in_project("scripts/generate-kernels"));
    generator.arg(folder.path()).arg("3").assert().success();
    // File 0 has a kernel that this ptxas gets wrong for sm_90. No card has run sm_120's code.
    for (file, arch) in [("0", "sm_90"), ("2", "sm_120")] {
        let words = format!(
            "__compare {file}.cu {file}.launch.toml --arch {arch} --toolkit {BUGGY_TOOLKIT} --run-on sass --cache-dir cache -- -fmad=false"
        );
        let output = reduce().current_dir(&folder).args(words.split(' ')).unwrap().stdout;
        let rows =
            serde_json::Deserializer::from_slice(&output).into_iter::<Value>().map(Result::unwrap);
        let results =
            rows.map(|row| (row["kernel"].as_str().unwrap().to_owned(), row["executor"].clone()));
        assert_eq!(Value::Object(results.collect()), recorded["files"][file], "{arch}");
    }
}

#[test]
fn printf_assert_and_malloc_are_simulated() {
    let source = r#"#include <cassert>
        #include <cstdio>
        __global__ void k(int* out) {
            if (threadIdx.x) return;
            volatile int* held = (int*)malloc(8);
            held[1] = out[1];
            assert(held[1] == 7);
            printf("%s %d %.1f\n", "text", held[1], 0.5);
            out[0] = held[1] + 1;
            free((void*)held);
        }"#;
    check_kernel(source, "--oracle bad-on-sm120").code(1).stdout(contains("beyond the simulator"));
}

#[test]
fn what_is_not_simulated_is_refused_by_name() {
    let source = r#"__global__ void k(int* out) {
        int word = out[0];
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
        if (threadIdx.x == 0) out[1] = word;
    }"#;
    check_kernel(source, "--oracle bad-on-sm90").code(2).stderr(contains("does not know `MOVM"));
    check_kernel(source, "--oracle bad-on-sm80").code(2).stderr(contains("simulates sm_90"));
}

#[test]
fn a_block_that_waits_for_a_later_one_is_not_blamed_on_ptxas() {
    let source = "__global__ void k(int* out) {
        if (blockIdx.x == 1) atomicExch(out, 0);
        while (atomicAdd(out, 0) != 0) {}
    }";
    let launch = LAUNCH.replace("grid = 1\nblock = 32", "grid = 2\nblock = 1");
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", &launch)]);
    simulate(folder.path(), "check k.cu --toolkit 13.2.51 --oracle bad-on-sm120")
        .code(2)
        .stderr(contains("waiting for a later one"));
}

#[test]
fn an_unvalidated_instruction_variant_leaves_the_verdict_undetermined() {
    let original = read(in_project("corpus/reports/shift_pair_minus.ptx"));
    let with_a_hint = original.replace("ld.global", "ld.global.L2::256B");
    let launch = read(in_project("corpus/reports/shift_pair_minus.launch.toml"));
    let folder = folder_with(&[("k.ptx", &with_a_hint), ("k.launch.toml", &launch)]);
    simulate(
        folder.path(),
        &format!("k.ptx -o out --time-limit 0s --oracle bad-on-sm90 --toolkit {BUGGY_TOOLKIT}"),
    )
    .success()
    .stdout(contains("verdict: undetermined").and(contains("LTC256B")));
    assert_eq!(
        read_json(folder.path().join("out/report.json"))["doubts"][0]["kind"],
        "unheld-form"
    );
}

#[test]
fn correct_ptx_without_a_gpu_gets_the_advice_to_use_the_simulator() {
    let mut command = reduce();
    command.arg("check").arg(in_project("corpus/reports/shift_pair_minus.ptx"));
    command.args(["--oracle", "bad-on-sm120", "--run-on", "cpu", "--toolkit", BUGGY_TOOLKIT]);
    command.assert().code(2).stderr(contains("--run-on sass"));
}

#[test]
#[ignore = "slow"]
fn another_toolkit_that_cannot_be_simulated_does_not_prevent_the_report() {
    let real = common::nvcc();
    let nvcc = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo 'release 99.0, V99.0.1'\nexec '{}' \"$@\"\n",
        real.display()
    );
    let folder = folder_with(&[("newer/bin/nvcc", &nvcc)]);
    let newer = folder.path().join("newer");
    common::make_executable(&newer.join("bin/nvcc"));
    std::os::unix::fs::symlink(real.with_file_name("ptxas"), newer.join("bin/ptxas")).unwrap();
    reduce()
        .current_dir(&folder)
        .env("CUDA_PATH", &newer)
        .arg("triage")
        .arg(in_project("corpus/packed_add/kernel.cu"))
        .args([
            "-o",
            "out",
            "--oracle",
            "bad-on-sm90",
            "--run-on",
            "sass",
            "--toolkit",
            BUGGY_TOOLKIT,
        ])
        .assert()
        .success();
    assert_eq!(read_json(folder.path().join("out/report.json"))["verdict"], "compiler-back-end");
    assert!(read(folder.path().join("out/report.json")).contains("is older than CUDA 99.0.1"));
}
