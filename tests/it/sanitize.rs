//! `reduce sanitize`, and launches that are long enough to run on all cores.

mod host_code;
mod inputs;

use crate::common::{TOOLKIT, folder_with, in_project, read, read_json, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::{Value, json};
use tempfile::TempDir;

const RACE: &str = "__global__ void k(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 1;
#ifdef FIXED
    __syncthreads();
#endif
    out[threadIdx.x] = tile[63 - threadIdx.x];
}";

/// A kernel that runs about 30,000 instructions in each block, and then the statement `LAST`.
const LONG: &str = "__global__ void k(int* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned x = i;
    for (int round = 0; round < 48; ++round) x = x >> 3 ^ round;
    out[i] = x;
    LAST;
}";

fn case(name: &str, source: &str, blocks: u32) -> TempDir {
    let launch = format!(
        "buffers.out = {{ type = 'i32', len = {} }}\n[[launch]]\nkernel = 'k'\ngrid = {blocks}\nblock = 64\nargs = ['out']",
        blocks.min(1 << 14) * 64
    );
    folder_with(&[(&format!("{name}.cu"), source), (&format!("{name}.launch.toml"), &launch)])
}

fn run(folder: &TempDir, words: &[&str], more: &str) -> assert_cmd::assert::Assert {
    let mut command = reduce();
    command.current_dir(folder).args(words).args(["--toolkit", TOOLKIT]);
    command.args(more.split_whitespace()).assert()
}

fn sanitize(folder: &TempDir, more: &str) -> assert_cmd::assert::Assert {
    run(folder, &["sanitize", "k.cu"], more)
}

fn printed_json(run: assert_cmd::assert::Assert) -> Value {
    serde_json::from_slice(&run.get_output().stdout).unwrap()
}

#[test]
fn a_finding_reads_like_a_compilers_and_a_clean_kernel_exits_0() {
    let folder = case("k", RACE, 1);
    sanitize(&folder, "").code(3).stdout(
        contains("k.cu:3: error: thread ")
            .and(contains("no barrier that both pass lies between [shared-race]\n    3 | tile[threadIdx.x] = 1;"))
            .and(contains("k.cu:7: note: the other access is here"))
            .and(contains("fix, tested: add `__syncthreads();` before k.cu:7")),
    );
    sanitize(&folder, "--arch sm_120 -- -DFIXED")
        .success()
        .stdout(contains("clean: 1 block checked in 1 launch, built for sm_120"));
    sanitize(&folder, "--waive shared-race@k.cu:7 --waive uninitialised")
        .success()
        .stdout(contains("clean, 2 waived"));
    sanitize(&folder, "--waive shared-race@k.cu:2 --waive uninitialised").code(3);
}

#[test]
fn json_and_sarif_hold_the_same_findings() {
    let folder = case("a b#", RACE, 1);
    let report = |format| {
        printed_json(
            run(&folder, &["sanitize", "a b#.cu", "--waive=uninitialised", format], "").code(3),
        )
    };
    let (json, sarif) = (report("--format=json"), report("--format=sarif"));
    let finding = &json["findings"][0];
    assert_eq!(
        (&json["format"], &json["clean"], &finding["kind"]),
        (&json!(1), &json!(false), &json!("shared-race"))
    );
    assert_eq!(
        finding["sites"][1],
        json!({ "file": "a b#.cu", "line": 3, "text": "tile[threadIdx.x] = 1;" })
    );
    let results = &sarif["runs"][0]["results"];
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!((&sarif["version"], &results[0]["ruleId"]), (&json!("2.1.0"), &finding["kind"]));
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&json!("a%20b%23.cu"), &json!(3))
    );
    assert_eq!(
        (&results[0]["suppressions"], &results[1]["suppressions"][0]["kind"]),
        (&json!([]), &json!("external"))
    );
}

#[test]
fn what_cannot_be_checked_is_not_clean() {
    let folder = case(
        "k",
        "__global__ void k(int*) { asm volatile(\"mov.u32 %0, %%pm0;\" : \"=r\"(*new int)); }",
        1,
    );
    sanitize(&folder, "").code(2).stdout(
        contains("not checked: the interpreter cannot run `k`")
            .and(contains("not known to be clean")),
    );
    let missing = printed_json(run(&folder, &["sanitize", "none.cu", "--format=json"], "").code(2));
    assert!(missing["not_checked"][0].as_str().unwrap().contains("none.cu"), "{missing}");

    let folder = case("k", &LONG.replace("out[i] = x", "if (x == 99) *out = 1"), 4_000_000);
    let partial =
        printed_json(sanitize(&folder, "--format json --time-limit 3s -- -DLAST=").code(2));
    assert!(partial["launches"][0]["blocks_checked"].as_u64().unwrap() < 4_000_000, "{partial}");
    assert!(
        partial["not_checked"][1].as_str().unwrap().contains("has 4000000 blocks, and "),
        "{partial}"
    );
}

#[test]
fn a_kernel_that_ends_in_one_order_only_gets_a_note() {
    let source = "__global__ void k(int* out) {
        if (threadIdx.x == 0 && atomicAdd(out, 1) > blockIdx.x + SLACK) __trap();
    }";
    let folder = case("k", source, 2);
    let notes = |more| printed_json(sanitize(&folder, more).code(0))["notes"].to_string();
    assert!(notes("--format json -- -DSLACK=0").contains("`k` traps or takes too long"));
    assert_eq!(notes("--format json -- -DSLACK=1"), "[]");
}

#[test]
fn programs_and_ptx_are_checked_too() {
    let corpus = |file: &str| {
        let mut command = reduce();
        command
            .arg("sanitize")
            .arg(in_project("corpus").join(file))
            .args(["--toolkit", TOOLKIT])
            .assert()
    };
    corpus("own_bugs/stride_past_end.cu")
        .code(3)
        .stdout(contains("stride_past_end.cu:6: error: ").and(contains("[out-of-bounds]")));
    corpus("reports/shift_pair_minus.ptx").success();
    let capture = in_project("tests/data/recorded/pair_sums");
    let mut command = reduce();
    command
        .arg("sanitize")
        .arg(in_project("tests/data/capture_apps/pair_sums.cu"))
        .arg("--launch")
        .arg(capture);
    command.args(["--toolkit", TOOLKIT]).assert().code(3).stdout(contains("[restrict-exchange]"));
}

#[test]
fn a_race_between_distant_blocks_is_found_alike_on_any_number_of_cores() {
    let folder = case("k", &LONG.replace("LAST", "if (i == 30000) out[i] = out[20000]"), 512);
    let [one, many] = ["-j1 --cache-dir one", "-j5 --cache-dir many"].map(|options| {
        printed_json(sanitize(&folder, &format!("--format json {options}")).code(3))
    });
    assert_eq!(one, many);
    let detail = one["findings"][0]["detail"].as_str().unwrap();
    assert!(
        detail.starts_with(
            "thread 32 of block 312 writes byte 80000 of `out` and thread 48 of block 468 reads"
        ),
        "{detail}"
    );
}

#[test]
fn other_schedules_give_the_same_findings_in_parallel_as_in_sequence() {
    let chain = "volatile int* sum = out; if (threadIdx.x == 0) *sum = *sum / 2 + blockIdx.x";
    let late_error = format!("{chain}; if (i == 30000) out[-1] = 0");
    for (last, kind) in [(chain, "schedule-dependent"), (&late_error, "out-of-bounds")] {
        let source = LONG.replace("out[i] = x", "if (i > 0) out[i] = x").replace("LAST", last);
        let folder = case("k", &source, 512);
        let [one, many] = ["-j1 --cache-dir one", "-j5 --cache-dir many"].map(|options| {
            printed_json(sanitize(&folder, &format!("--format json {options}")).code(3))
        });
        assert_eq!(one, many);
        assert_eq!(one["findings"][0]["kind"], kind);
    }
}

#[test]
fn a_long_launch_is_cut_to_the_block_that_goes_wrong() {
    let last = "\n#ifdef BAD\nif (blockIdx.x == gridDim.x - 1) out[i] += 1\n#endif\n";
    let folder = case("k", &LONG.replace("LAST", last), 1 << 14);
    let words =
        ["triage", "k.cu", "--oracle=differs", "--good=-DGOOD", "--bad=-DBAD", "--run-on=cpu"];
    run(&folder, &words, "").success().stderr(contains("is first cut to the [1, 1, 1] blocks"));
    let source = read(folder.path().join("k-reduced/reduced/k.cu"));
    assert!(source.contains("(blockIdx.x + 16383) == 16384u - 1"), "{source}");
    assert_eq!(read_json(folder.path().join("k-reduced/report.json"))["verdict"], "undetermined");
}

#[test]
fn a_restrict_violation_with_no_fix_names_its_pointer() {
    // No patch can take the qualifier out of one use of the macro.
    let source = "#define POINTER int* __restrict__
        __global__ void k(POINTER out) {
            out[threadIdx.x] = 1;
            __syncthreads();
            if (threadIdx.x == 0) out[0] = out[1];
        }";
    sanitize(&case("k", source, 1), "").code(3).stdout(
        contains("; the `__restrict__` is on `out` at k.cu:2").and(contains("fix, tested").not()),
    );
}

#[test]
fn an_overflow_in_a_long_launch_is_found_though_its_line_wrapped_harmlessly_before() {
    let last = "out[i] = (x + 0x7fffffffu) ^ (0x7fffffff - 20 * 64 + i)";
    let folder = case("k", &LONG.replace("LAST", last), 5000);
    sanitize(&folder, "")
        .code(3)
        .stdout(contains("[signed-overflow]").and(contains("of block 20 ")));
}

#[test]
fn every_lane_that_tests_a_locals_alignment_may_rely_on_it() {
    let source = "__device__ bool is_aligned(int* at) { return (unsigned long)at % 8 == 0; }
    __global__ void k(int* out) {
        int pair[2] = {1, 2};
        if (is_aligned(pair)) out[threadIdx.x] = ((int2*)pair)->y;
    }";
    sanitize(&case("k", source, 1), "").stdout(contains("[misaligned]").not());
}

#[test]
#[ignore = "slow"]
fn a_program_is_not_blamed_for_the_unused_lanes_of_thrusts_scan() {
    let source = "#include <thrust/device_vector.h>
    #include <thrust/scan.h>
    struct Pair { unsigned low, high; };
    struct Least { __device__ Pair operator()(Pair a, Pair b) const { return a.low < b.low ? a : b; } };
    int main() {
        thrust::device_vector<unsigned> keys(3000, 0);
        thrust::device_vector<Pair> from(3000, Pair{1, 2}), to(3000, Pair{});
        thrust::inclusive_scan_by_key(keys.begin(), keys.end(), from.begin(), to.begin(), cuda::std::equal_to<>(), Least());
    }";
    sanitize(&folder_with(&[("k.cu", source)]), "").success();
}
