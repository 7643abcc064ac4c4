//! Bugs that are easy to miss, correct programs that are easy to blame, and the suggested fixes.
//!
//! Each file of `tests/data/variants` holds three bugs of one kind, chosen by `VARIANT`, and is
//! correct with `FIXED`. A comment `//!N KIND` marks each line that variant N's first finding must
//! name, and `, fix TEXT` after it gives a part of the suggested fix.

mod undefined;

use crate::common::{self, TOOLKIT, folder_with, in_project, read, read_json, reduce};
use predicates::str::contains;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

fn check_json(source: &Path, words: &[&str]) -> Value {
    let mut command = reduce();
    command.arg("check").arg(source).args(["--json", "--oracle", "bad-on-sm120"]);
    let output = command.args(["--toolkit", TOOLKIT, "--run-on", "cpu"]).args(words).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

fn first_finding(answer: &Value) -> BTreeSet<(&str, u64)> {
    let finding = &answer["findings"][0];
    let sites = finding["sites"].as_array().into_iter().flatten();
    sites.map(|site| (finding["kind"].as_str().unwrap(), site["line"].as_u64().unwrap())).collect()
}

#[track_caller]
fn assert_clean(answer: &Value) {
    assert!(answer["exit"] == 1 && answer["findings"][0].is_null(), "{answer:#}");
}

fn check_variant(name: &str, variant: u32) {
    let source = in_project(&format!("tests/data/variants/{name}.cu"));
    let (text, launch) = (read(&source), in_project("tests/data/variants/k.launch.toml"));
    let choice = format!("-DVARIANT={variant}");
    let words = ["--launch", launch.to_str().unwrap(), "--", &choice];
    let words = &words[if text.contains("main(") { 2 } else { 0 }..];
    let (mut lines, mut fix) = (BTreeSet::new(), None);
    for (line, number) in text.lines().zip(1..) {
        let comment = line.split_once("//!").map_or("", |(_, comment)| comment);
        let (comment, advice) =
            comment.split_once(", fix ").map_or((comment, None), |it| (it.0, Some(it.1)));
        if comment.contains(&variant.to_string()) {
            lines.insert((comment.rsplit(' ').next().unwrap(), number));
            fix = fix.or(advice);
        }
    }
    let answer = check_json(&source, words);
    assert_eq!(first_finding(&answer), lines, "{name} {variant}: {answer:#}");
    let is_non_fatal = lines.first().unwrap().0 == "unfenced-read";
    assert_eq!(answer["exit"], if is_non_fatal { 1 } else { 3 });
    if let Some(fix) = fix {
        assert!(answer["cure"].as_str().is_some_and(|it| it.contains(fix)), "{answer:#}");
    }
    assert_clean(&check_json(&source, &[words, &["-DFIXED"]].concat()));
}

macro_rules! variants {
    ($($name:ident)*) => {$(
        mod $name {
            #[test]
            fn first() {
                super::check_variant(stringify!($name), 1);
            }
            #[test]
            #[ignore = "slow"]
            fn second() {
                super::check_variant(stringify!($name), 2);
            }
            #[test]
            #[ignore = "slow"]
            fn third() {
                super::check_variant(stringify!($name), 3);
            }
        }
    )*};
}

variants!(alignment async_copy dependent heap host narrow_atomic overlap padding release shuffle streams);

#[test]
#[ignore = "slow"]
fn the_reported_bugs_are_found_and_their_fixed_versions_are_clean() {
    for (name, kind, lines, fix) in [
        ("verdicts/copy_not_awaited", "unawaited-copy", &[8, 16][..], "__pipeline_wait_prior"),
        ("reports/dependent_launch", "unawaited-launch", &[7, 18], "cudaGridDependencySynchronize"),
        ("reports/fragment_alignment", "misaligned", &[11, 21], "`alignas(16)` on `fragment`"),
        ("verdicts/tile_missing_barrier", "shared-race", &[7, 16], "__syncthreads()"),
        ("reports/bulk_clear_race", "shared-race", &[11, 17], "__syncthreads()"),
        ("verdicts/overlapping_copy", "overlapping-copy", &[5], ""),
        ("reports/shuffle_is_no_fence", "unfenced-read", &[10, 15], "__syncwarp()"),
    ] {
        let source = in_project(&format!("corpus/{name}.cu"));
        let answer = check_json(&source, &[]);
        assert_eq!(first_finding(&answer), lines.iter().map(|&line| (kind, line)).collect());
        assert!(answer["cure"].as_str().unwrap_or("").contains(fix), "{answer:#}");
        if read(&source).contains("FIXED") {
            assert_clean(&check_json(&source, &["--", "-DFIXED"]));
        }
    }
    for name in ["padding_copy", "larger_heap", "release_then_store", "short_atomic"] {
        assert_clean(&check_json(&in_project(&format!("corpus/verdicts/{name}.cu")), &[]));
    }
}

#[test]
fn a_program_with_a_filtered_texture_is_clean() {
    assert_clean(&check_json(&in_project("corpus/reports/texture_depth_sweep.cu"), &[]));
}

#[test]
#[ignore = "slow"]
fn a_pointer_that_the_compiler_loses_in_a_cluster_is_a_front_end_bug() {
    let folder = folder_with(&[]);
    let words = "-o out --oracle bad-on-sm90 --run-on cpu --toolkit 13.2.86 -- -arch=sm_90a";
    reduce()
        .current_dir(&folder)
        .arg(in_project("corpus/reports/cluster_pointer_select.cu"))
        .args(words.split(' '))
        .assert()
        .success();
    assert_eq!(read_json(folder.path().join("out/report.json"))["verdict"], "compiler-front-end");
}

/// The report on `source`, with no time for a search and with the launch file of the variants.
fn triage(source: &str, folder: &Path) -> Value {
    std::fs::write(folder.join("k.cu"), source).unwrap();
    let launch = in_project("tests/data/variants/k.launch.toml");
    std::fs::copy(launch, folder.join("k.launch.toml")).unwrap();
    let words = "k.cu -o out --time-limit 0s --oracle bad-on-sm120 --run-on cpu --toolkit";
    reduce().current_dir(folder).args(words.split(' ')).arg(TOOLKIT).assert().success();
    read_json(folder.join("out/report.json"))
}

fn one_thread(body: &str) -> String {
    format!(
        "__global__ void k(int* __restrict__ a, int* b) {{\nif (threadIdx.x + blockIdx.x) return;\n{body}\n}}\n"
    )
}

#[test]
#[ignore = "slow"]
fn a_doubt_that_the_fault_needs_is_its_cause_and_gets_a_fix() {
    let load = |to| format!(r#"asm volatile("ld.global.s32 %0, [%1];" : "=r"({to}) : "l"(b));"#);
    let twice = format!("int x, y; {} b[0] = 9; {} b[0] = 1; b[1] = x ^ y;", load("x"), load("y"));
    for (body, fix) in [
        ("int most = a[1] + 2147483646; b[0] = most + 1 > most;", "compute in `unsigned`"),
        (&twice.replace(" volatile", ""), "write `asm volatile`"),
        (
            r#"auto carry = [](int x) { int c; asm volatile("add.cc.u32 %0, %0, 1;" : "+r"(x));
               asm("addc.u32 %0, 0, 0;" : "=r"(c)); return c; }; b[0] = carry(-a[1]); b[1] = carry(a[1]);"#,
            "write `asm volatile`",
        ),
    ] {
        let folder = folder_with(&[]);
        let report = triage(&one_thread(body), folder.path());
        assert_eq!(report["verdict"], "source-fault", "{report:#}");
        assert!(report["workaround"].as_str().unwrap().contains(fix), "{report:#}");
        assert_eq!(report["workaround_may_only_hide"], false);
        assert!(read(folder.path().join("out/workaround.patch")).contains("+++ b/k.cu"));
    }
}

#[test]
#[ignore = "slow"]
fn no_compiler_is_blamed_for_a_kernel_that_ends_in_one_order_only() {
    let source = "__global__ void k(int* __restrict__ a, int* b) {
        if (threadIdx.x > 1 || blockIdx.x) return;
        if (atomicAdd(b + 1, 1) != threadIdx.x) __trap();
        if (threadIdx.x) return;
        int word = ((short*)a)[600]; word = *(unsigned char*)&word + word; b[0] = word;
    }";
    let report = triage(source, folder_with(&[]).path());
    assert_eq!(report["verdict"], "undetermined", "{report:#}");
    assert!(report["doubts"].to_string().contains("\"schedule\""), "{report:#}");
}

#[test]
#[ignore = "slow"]
fn a_doubt_is_resolved_by_a_rewrite_that_the_fault_survives() {
    let fault = "int word = ((short*)a)[600]; word = *(unsigned char*)&word + word; b[0] = word;";
    for (doubtful, rewrite) in [
        ("b[1] = a[2] + 2147483647;", "unsigned"),
        (r#"asm("ld.global.s32 %0, [%1];" : "=r"(b[1]) : "l"(b + 2));"#, "volatile"),
        ("__shared__ int s[2];\n((long*)s)[a[0]] = 7;\nb[1] = s[0];", "alignas"),
    ] {
        let folder = folder_with(&[]);
        let source = one_thread(&format!("{fault}\n{doubtful}"));
        let report = triage(&source, folder.path());
        assert_eq!(report["verdict"], "compiler-front-end", "{report:#}");
        assert_eq!(report["doubts"], serde_json::json!([]));
        assert!(read(folder.path().join("out/reduced/k.cu")).contains(rewrite), "{rewrite}");
    }
}

#[test]
fn the_result_of_another_input_is_moved_to_a_subfolder() {
    let folder = folder_with(&[("s.sh", "#!/bin/sh\n"), ("a.cu", "int a;"), ("b.cu", "int b, c;")]);
    common::make_executable(&folder.path().join("s.sh"));
    let run = |name| {
        let words = [name, "--oracle", "script:./s.sh", "-o", "out", "--time-limit", "0s"];
        reduce().current_dir(&folder).args(words).assert().success()
    };
    run("a.cu");
    run("b.cu").stderr(contains("out/earlier-1"));
    run("a.cu").stderr(contains("out/earlier-2"));
    for (place, name) in [("earlier-1", "a.cu"), ("earlier-2", "b.cu"), (".", "a.cu")] {
        let place = folder.path().join("out").join(place);
        assert!(place.join("reduced").join(name).is_file() && place.join("report.json").is_file());
    }
}
