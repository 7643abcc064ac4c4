//! Reduces the real bugs of the corpus, from the command line to the bundle, with no GPU.
//!
//! Each verdict has one full reduction here that is not ignored, with a snapshot of its report.
//! The exception is `nondeterministic`, which only repeated runs on a GPU can give.

use crate::common::snapshot::assert_report;
use crate::common::{self, TOOLKIT, assert_first_screen, in_project, read, read_json, reduce};
use predicates::str::contains;
use std::io::Read;
use std::path::Path;
use std::process::Command;

fn on_cpu(command: &[&str], file: impl AsRef<Path>, oracle: &str) -> assert_cmd::Command {
    let mut reduce = reduce();
    reduce.args(command).arg(in_project("corpus").join(file));
    reduce.args(["--oracle", oracle, "--toolkit", TOOLKIT, "--run-on", "cpu"]);
    reduce
}

/// Reduces a wrong answer, and asserts what must hold for every such reduction.
/// Returns the output folder and its `report.json`.
fn reduce_wrong_answer(
    mut command: assert_cmd::Command,
    name: &str,
    max_tokens: u64,
) -> (tempfile::TempDir, serde_json::Value) {
    let out = tempfile::tempdir().unwrap();
    command.arg("-o").arg(out.path()).assert().success().stdout(contains("verdict: "));
    let report = read_json(out.path().join("report.json"));
    let repro = read(out.path().join("repro.cu"));
    assert_eq!((&report["format"], &report["complete"]), (&1.into(), &true.into()));
    assert!(report["tokens"]["after"].as_u64().unwrap() <= max_tokens, "{repro}");
    assert!(repro.lines().count() < 50 && repro.lines().all(|line| line.len() <= 100), "{repro}");
    assert!(assert_first_screen(out.path()).contains(&repro) && repro.contains("<<<"), "{repro}");
    on_cpu(&["check"], out.path().join("reduced").join(name), "bad-on-sm120").assert().success();
    (out, report)
}

/// The name and text of each file in the bundle.
fn bundle_files(out: &Path) -> Vec<(String, String)> {
    let file = std::fs::File::open(out.join("bundle.tar.gz")).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    let entries = archive.entries().unwrap().map(|entry| {
        let (mut entry, mut text) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().display().to_string(), text)
    });
    entries.collect()
}

#[test]
fn codebook_index_is_a_front_end_bug_that_a_later_release_fixes() {
    let command = || on_cpu(&[], "codebook_index/kernel.cu", "bad-on-sm120");
    let (out, report) = reduce_wrong_answer(command(), "kernel.cu", 110);
    assert_report(out.path(), "compiler-front-end");
    assert!(report["toolkits"]["bad"].as_array().unwrap().contains(&"13.2.51".into()));
    assert!(report["toolkits"]["good"].as_array().unwrap().contains(&"13.2.86".into()));
    assert_eq!(report["triggers"], serde_json::json!(["__restrict__"]));
    assert!(read(out.path().join("workaround.patch")).contains("NVIDIA bug:"));
    let divergence = &report["parting"];
    assert!(divergence["instruction"].as_str().unwrap().starts_with("cvt.u32.u16"), "{divergence}");
    assert_eq!(
        [&divergence["actual"], &divergence["expected"], &divergence["line"]],
        [0x548, 0x48, 3]
    );
    let on_the_host = &report["experiments"][0]["rows"][0];
    assert_eq!([&on_the_host["what"], &on_the_host["result"]], ["host build (-O0)", "right"]);

    let files = bundle_files(out.path());
    let names: Vec<_> = files.iter().map(|(name, _)| &name[..]).collect();
    assert!(
        ["repro.cu", "run.sh", "REPORT.md", "report.html", "code/ptx.diff"]
            .iter()
            .all(|name| names.contains(name))
    );
    assert!(!names.contains(&"workaround.patch"));
    let home = std::env::home_dir().unwrap().display().to_string();
    for (name, text) in &files {
        assert!(
            ![env!("CARGO_MANIFEST_DIR"), &home, "codebook-quantised"]
                .iter()
                .any(|private| text.contains(private)),
            "{name}"
        );
    }

    // With another number of threads the search takes the same steps, so every build is in the
    // cache.
    let mut again = command();
    again.args(["-j", "11"]);
    let (second, report) = reduce_wrong_answer(again, "kernel.cu", 110);
    assert_eq!(report["compiles"], 0);
    assert_eq!(read(second.path().join("repro.cu")), read(out.path().join("repro.cu")));
}

#[test]
#[ignore = "slow"]
fn an_out_of_bounds_load_is_reduced_to_a_wrong_value_that_the_simulator_confirms() {
    let (out, report) =
        reduce_wrong_answer(on_cpu(&[], "stray_index/kernel.cu", "bad-on-sm120"), "kernel.cu", 100);
    assert_eq!(report["verdict"], "compiler-front-end");
    assert!(report["parting"]["instruction"].as_str().unwrap().starts_with("cvt."), "{report}");
    let mut check = reduce();
    check.arg("check").arg(out.path().join("reduced/kernel.cu"));
    check.args(["--oracle", "bad-on-sm120", "--toolkit", TOOLKIT, "--run-on", "sass"]);
    check.assert().success().stdout(contains(", not "));
}

#[test]
#[ignore = "slow"]
fn the_reproducer_of_a_dropped_cache_policy_keeps_createpolicy() {
    common::install_toolkits(&["13.1.80"]);
    let (out, mut command) = (tempfile::tempdir().unwrap(), reduce());
    command.arg(in_project("corpus/policy_copy/program.cu")).arg("-o").arg(out.path());
    command.args(["--oracle", "bad-on-sm90", "--toolkit", "13.1.80", "--run-on", "sass"]);
    command.assert().success().stdout(contains("verdict: compiler-back-end"));
    for file in ["repro.cu", "repro.ptx"] {
        assert!(read(out.path().join(file)).contains("createpolicy"), "{file}");
    }
}

#[test]
fn codebook_index_is_right_with_an_earlier_release() {
    let mut command = reduce();
    command
        .arg(in_project("corpus/codebook_index/kernel.cu"))
        .current_dir(env!("CARGO_TARGET_TMPDIR"));
    command.args(["--oracle", "bad-on-sm120", "--toolkit", "13.0.88", "--run-on", "cpu"]);
    command.assert().code(1).stderr(contains("does not show"));
}

#[test]
fn row_totals_violates_a_restrict_contract_and_the_patch_fixes_it() {
    let (out, report) =
        reduce_wrong_answer(on_cpu(&[], "row_totals/kernel.cu", "bad-on-sm120"), "kernel.cu", 130);
    assert_report(out.path(), "restrict-contract");
    assert!(read(out.path().join("reduced/kernel.cu")).contains("__restrict__ totals"));
    assert!(
        report["dropped_store"]["instruction"].as_str().unwrap().starts_with("st."),
        "{report}"
    );
    let first = assert_first_screen(out.path());
    assert!(first.contains("kernel.cu:107: totals[t] = op(totals[t], left);"), "{first}");
    assert!(bundle_files(out.path()).iter().all(|(_, text)| !text.contains("op(totals[t], left)")));

    let (source, launch) = (
        read(in_project("corpus/row_totals/kernel.cu")),
        read(in_project("corpus/row_totals/kernel.launch.toml")),
    );
    let copy = common::folder_with(&[
        ("corpus/row_totals/kernel.cu", &source),
        ("corpus/row_totals/kernel.launch.toml", &launch),
    ]);
    let patched = Command::new("patch")
        .current_dir(&copy)
        .args(["-p1", "-i"])
        .arg(out.path().join("workaround.patch"))
        .output();
    assert!(patched.unwrap().status.success());
    let patched = copy.path().join("corpus/row_totals/kernel.cu");
    assert_eq!(read(&patched), source.replace("Value* __restrict__ totals", "Value* totals"));
    on_cpu(&["check"], patched, "bad-on-sm120").assert().code(1);
}

#[test]
#[ignore = "slow"]
fn a_program_needs_no_launch_file() {
    let (_, report) = reduce_wrong_answer(
        on_cpu(&[], "codebook_index/program.cu", "bad-on-sm120"),
        "program.cu",
        110,
    );
    assert_eq!(report["verdict"], "compiler-front-end");
    on_cpu(&["check"], "row_totals/program.cu", "bad-on-sm120")
        .assert()
        .success()
        .stdout(contains("__restrict__ on `totals`"));
}

#[test]
#[ignore = "slow"]
fn the_interpreter_cannot_show_a_back_end_bug() {
    for case in ["window_mask", "packed_add", "argmin_cub"] {
        let answer =
            on_cpu(&["check"], format!("{case}/program.cu"), "bad-on-sm90").assert().code(1);
        answer.stdout(contains("The PTX is right")).stdout(contains("may show on an sm_90 card"));
    }
}

/// Reduces a wrong answer from the ptxas of CUDA 13.0.88, and returns the output folder.
fn reduce_in_the_simulator(file: &str) -> tempfile::TempDir {
    let (out, mut command) = (tempfile::tempdir().unwrap(), reduce());
    command.arg(in_project("corpus").join(file)).arg("-o").arg(out.path());
    command.args(["--oracle", "bad-on-sm90", "--toolkit", "13.0.88", "--run-on", "sass"]);
    command.assert().success();
    out
}

#[test]
fn the_simulator_shows_that_negated_short_is_a_back_end_bug() {
    assert_report(reduce_in_the_simulator("found/negated_short.cu").path(), "compiler-back-end");
}

#[test]
fn a_wrong_answer_that_the_unoptimised_cubin_has_too_is_undetermined() {
    assert_report(reduce_in_the_simulator("found/half_as_byte.cu").path(), "undetermined");
}

#[test]
fn bugs_in_the_source_are_reported_with_their_lines() {
    let bugs = [
        ("halve_in_place", &[7, 8][..]),
        ("last_block_early", &[10, 20]),
        ("missing_barrier", &[6, 7]),
        ("stride_past_end", &[6]),
    ];
    for (name, lines) in bugs {
        let out = tempfile::tempdir().unwrap();
        let mut answer = on_cpu(&[], format!("own_bugs/{name}.cu"), "bad-on-sm120")
            .arg("-o")
            .arg(out.path())
            .assert()
            .code(3);
        for line in lines {
            answer = answer.stderr(contains(format!("{name}.cu:{line}: ")));
        }
        assert_eq!(read_json(out.path().join("report.json"))["verdict"], "source-fault");
        assert!(assert_first_screen(out.path()).contains(&format!("{name}.cu:{}: ", lines[0])));
        on_cpu(&["check"], format!("own_bugs/kernels/{name}.cu"), "bad-on-sm120").assert().code(3);
    }
    on_cpu(&["check"], "own_bugs/last_block_early.cu", "hazard")
        .args(["--", "-DFIXED"])
        .assert()
        .code(1);
}

#[test]
fn a_race_hidden_in_a_large_kernel_is_reduced_to_the_same_race() {
    let out = tempfile::tempdir().unwrap();
    on_cpu(&[], "hidden_race/kernel.cu", "hazard").arg("-o").arg(out.path()).assert().success();
    let report = read_json(out.path().join("report.json"));
    assert_eq!(
        (&report["verdict"], &report["findings"][0]["kind"]),
        (&"source-fault".into(), &"shared-race".into())
    );
    assert!(report["tokens"]["after"].as_u64().unwrap() < 80);
    assert!(report["findings"][0]["detail"].as_str().unwrap().contains("`bucket_start`"));
    let first = assert_first_screen(out.path());
    assert!(first.contains("hidden_race/kernel.cu:") && first.contains("```diff"), "{first}");
    assert_report(out.path(), "source-fault");
}

fn reduce_crash(file: &str, flags: &[&str], max_tokens: u64) -> tempfile::TempDir {
    let out = tempfile::tempdir().unwrap();
    on_cpu(&[], file, "compiler-crash")
        .arg("-o")
        .arg(out.path())
        .arg("--")
        .args(flags)
        .assert()
        .success();
    let report = read_json(out.path().join("report.json"));
    assert_eq!(report["verdict"], "compiler-crash");
    assert!(report["tokens"]["after"].as_u64().unwrap() <= max_tokens);
    assert_first_screen(out.path());
    let run = Command::new(out.path().join("run.sh")).env("NVCC", common::nvcc()).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
    out
}

#[test]
fn a_reduced_internal_error_of_cicc_reproduces_with_plain_nvcc() {
    let out = reduce_crash("crashes/policy_reference.cu", &["-std=c++20", "-arch=sm_90"], 90);
    assert_report(out.path(), "compiler-crash");
}

#[test]
#[ignore = "takes minutes"]
fn a_reduced_segmentation_fault_of_cudafe_reproduces_with_plain_nvcc() {
    reduce_crash("crashes/constexpr_handle.cu", &["-std=c++20"], 150);
}
