//! When the optimised PTX accesses memory out of bounds, the reduced case must still fail on a GPU.

use super::{assert_referee_answers, run};
use crate::common::{folder_with, in_project, read, read_json};

/// CUDA 13.2.51 loses the byte mask of `index` for sm_120, so that it is 0x548 and not 0x48.
fn source(declarations: &str, statements: &str) -> String {
    format!(
        "{declarations}
        __global__ void k(short* __restrict__ pixels, int* table, int* out) {{
            int word = *pixels;
            int index = *(unsigned char*)&word | out[0];
            {statements}
        }}"
    )
}

const LAUNCH: &str = r#"[buffers]
pixels = { type = "i16", values = [1352] }
table = { type = "i32", len = 256, fill = "iota" }
out = { type = "i32", len = 2 }
[[launch]]
kernel = "k"
grid = 1
block = 1
args = ["pixels", "table", "out"]
"#;

#[test]
fn the_value_of_an_out_of_bounds_load_must_reach_the_result() {
    let with = |statements| source("", &format!("out[1] = word; {statements}"));
    let candidates = [
        ("input.cu", with("out[0] = __dp4a(table[index], 0x01010101, 7);"), 0),
        ("unused.cu", with("__dp4a(table[index], 0x01010101, 7);"), 1),
        ("masked.cu", with("out[0] = __dp4a(table[index], 0, 7);"), 1),
        ("stored.cu", with("out[0] = table[index];"), 0),
    ];
    assert_referee_answers("bad-on-sm120", LAUNCH, &candidates);
}

/// Runs `reduce` with no time for a search, and returns the report and the reproducer.
fn triaged(declarations: &str, statements: &str) -> (serde_json::Value, String) {
    let source = source(declarations, &format!("out[1] = word; {statements}"));
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)]);
    run(&folder, "k.cu --oracle bad-on-sm120 --time-limit 0s -o out").success();
    let out = folder.path().join("out");
    (read_json(out.join("report.json")), read(out.join("repro.cu")))
}

#[test]
fn a_buffer_grows_until_the_out_of_bounds_store_is_a_wrong_value() {
    let (report, repro) = triaged("", "table[index] = -1;");
    assert_eq!(report["verdict"], "compiler-front-end");
    assert!(repro.contains("want = -1;") && repro.contains("d_table + 72"), "{repro}");
    assert!(repro.contains("cudaMalloc(&d_table, 8192)"), "{repro}");
}

#[test]
fn a_constant_table_of_zeros_becomes_one_that_the_launch_fills() {
    let (_, repro) = triaged("const __device__ int fixed[256] = {5};", "out[0] = fixed[index];");
    assert!(
        repro.contains("\n__device__ int fixed[2048]") && repro.contains("want = 72;"),
        "{repro}"
    );
}

#[test]
fn a_reproducer_checks_the_value_where_the_object_cannot_grow() {
    let (report, repro) =
        triaged("__constant__ int fixed[256] = {5};", "out[0] = fixed[index ^ 72];");
    assert!(report["title"].as_str().unwrap().starts_with("Kernel faults"), "{report}");
    assert!(repro.contains("want = 5;"), "{repro}");
}

/// CUDA 13.2.51 reads a block's own array at shared address 0, which no card traps on.
#[test]
fn a_wild_shared_address_counts_only_if_the_value_is_wrong() {
    let program = read(in_project("corpus/reports/cluster_pointer_select.cu"));
    let kernel = program.split("int main").next().unwrap();
    let launch = r#"[buffers]
remote = { type = "i32", len = 64 }
out = { type = "i32", len = 64 }
[[launch]]
kernel = "gather"
grid = 2
block = 32
args = ["remote", "out"]
"#;
    let zeros = kernel.replace("1000 * (rank + 1) + threadIdx.x", "0");
    let candidates = [("input.cu", kernel.into(), 0), ("zeros.cu", zeros, 1)];
    assert_referee_answers("bad-on-sm90", launch, &candidates);
}
