//! A tested fix is a patch that applies, works in wider launches too, leaves no finding of its
//! kind, and changes no more than it must.

use super::run;
use crate::common::{folder_with, read, read_json};
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;
use std::process::Command;
use tempfile::TempDir;

fn case(threads: u32, files: &[(&str, &str)]) -> TempDir {
    let launch = format!(
        "buffers.out = {{ type = 'i32', len = {threads} }}\n\
         [[launch]]\nkernel = 'k'\ngrid = 1\nblock = {threads}\nshared_bytes = {}\nargs = ['out']",
        threads * 4
    );
    folder_with(&[files, &[("k.launch.toml", &launch)]].concat())
}

/// The tested fix that `sanitize` gives for all errors, or `None` if it gives no tested fix.
#[track_caller]
fn tested_fix(threads: u32, source: &str) -> Option<String> {
    let folder = case(threads, &[("k.cu", source)]);
    let output = run(folder.path(), "sanitize k.cu --format json", "").code(3);
    let answer: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
    let errors = answer["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "error");
    let mut fixes: Vec<_> =
        errors.map(|it| it["cure"].as_str().filter(|_| it["is_cure_tested"] == true)).collect();
    fixes.dedup();
    assert_eq!(fixes.len(), 1, "{answer:#}");
    fixes[0].map(Into::into)
}

#[test]
fn a_launch_of_one_warp_gets_the_blocks_barrier_in_the_kernel() {
    let source = "__device__ void put(int* slot, int value) { *slot = value; }
        __global__ void k(int* out) {
            __shared__ int cells[32];
            put(cells + threadIdx.x, 1);
            __syncthreads();
            int seen = cells[31 - threadIdx.x];
            put(cells + threadIdx.x, seen + 1);
            out[threadIdx.x] = seen;
        }";
    assert_eq!(tested_fix(32, source).unwrap(), "add `__syncthreads();` before k.cu:7");
}

#[test]
fn a_barrier_is_as_wide_as_a_launch_of_more_warps_needs() {
    let source = |partner: &str| {
        format!(
            "__global__ void k(int* out) {{
                extern __shared__ int cells[];
                cells[threadIdx.x] = threadIdx.x;
                out[threadIdx.x] = cells[{partner}];
            }}"
        )
    };
    let tested_fix = |partner| tested_fix(64, &source(partner)).unwrap();
    assert_eq!(tested_fix("threadIdx.x ^ 1"), "add `__syncwarp();` before k.cu:4");
    assert_eq!(tested_fix("threadIdx.x ^ blockDim.x / 4"), "add `__syncthreads();` before k.cu:4");
}

#[test]
fn a_wider_launch_is_considered_even_if_the_race_ends_its_run() {
    let source = "__global__ void k(int* out) {
            __shared__ int cells[128];
            cells[threadIdx.x] = threadIdx.x ^ blockDim.x / 4;
            out[cells[threadIdx.x ^ blockDim.x / 4]] = 1;
        }";
    assert_eq!(tested_fix(64, source).unwrap(), "add `__syncthreads();` before k.cu:4");
}

#[test]
fn a_barrier_that_other_warps_would_skip_becomes_a_warp_barrier() {
    let source = "__global__ void k(int* out) {
            __shared__ int cells[32];
            if (threadIdx.x < 32) {
                cells[threadIdx.x] = threadIdx.x; out[threadIdx.x] = cells[31 - threadIdx.x];
            }
        }";
    assert_eq!(
        tested_fix(32, source).unwrap(),
        "add `__syncwarp();` before `out[threadIdx.x]` at k.cu:4"
    );
}

#[test]
fn a_barrier_that_holds_for_one_block_only_is_no_fix() {
    let source = "__global__ void k(int* out) {
            const int i = blockIdx.x * blockDim.x + threadIdx.x, count = gridDim.x * blockDim.x;
            out[i] = i;
            if (out[count - 1 - i] < 0) printf(\"negative\");
        }";
    assert_eq!(tested_fix(64, &format!("#include <stdio.h>\n{source}")), None);
}

#[test]
fn a_loop_gets_both_of_its_barriers() {
    let source = "__global__ void k(int* out) {
            __shared__ int cells[64];
            for (int round = 0; round < 2; ++round) {
                cells[threadIdx.x] = round + threadIdx.x;
                out[threadIdx.x] += cells[63 - threadIdx.x];
            }
        }";
    let both = "add `__syncthreads();` before k.cu:4 and add `__syncthreads();` before k.cu:5";
    assert_eq!(tested_fix(64, source).unwrap(), both);
}

#[test]
fn only_the_violated_restrict_annotations_are_removed() {
    let source = "__device__ int swap(int* __restrict__ inner) {
            inner[threadIdx.x] = threadIdx.x;
            __syncthreads();
            return inner[threadIdx.x ^ 1];
        }
        __device__ int pass_on(int* __restrict__ outer) { return swap(outer); }
        __global__ void k(int* __restrict__ out) {
            __shared__ int cells[64];
            out[threadIdx.x] = pass_on(cells);
        }";
    let both = "remove `__restrict__` on `inner` at k.cu:1 and on `outer` at k.cu:6";
    assert_eq!(tested_fix(64, source).unwrap(), both);
}

#[test]
fn only_the_array_that_needs_it_is_aligned() {
    let others =
        String::from_iter((0..8).map(|n| format!("int row{n}[4] = {{}}; sum += row{n}[i];\n")));
    let source = format!(
        "__device__ void clear(int* to) {{ *(int4*)to = int4{{}}; }}
        __global__ void k(int* out) {{
            int i = threadIdx.x % 4, sum = 0;
            {others} int wide[5];
            clear(wide + 0);
            out[threadIdx.x] = sum + wide[i];
        }}"
    );
    assert_eq!(tested_fix(32, &source).unwrap(), "add `alignas(16)` on `wide` at k.cu:12");
}

#[test]
fn a_change_that_the_users_files_do_not_compile_with_is_no_fix() {
    // nvcc's host pass rejects the barrier, although its device pass never sees `__host__`.
    let source = "#ifdef __CUDA_ARCH__
        #define ANYWHERE __device__
        #else
        #define ANYWHERE __host__ __device__
        #endif
        ANYWHERE int swap(int* cells, int i) {
            cells[i] = i;
            return cells[63 - i];
        }
        __global__ void k(int* out) {
            __shared__ int cells[64];
            out[threadIdx.x] = swap(cells, threadIdx.x);
        }";
    assert_eq!(tested_fix(64, source), None);
}

#[test]
fn the_patch_goes_in_the_caller_and_the_report_lists_the_suppressed_findings() {
    let store = "__device__ void store(int* to, int value) {
            asm volatile(
                \"st.u32 [%0], %1;\" ::\"l\"(to),
                \"r\"(value) : \"memory\");
        }";
    let kernel = "#include \"../store.h\"
        #define UNROLL _Pragma(\"unroll\")
        __global__ void k(int* out) {
            __shared__ int cells[64], flag;
            flag = 1;
            out[0] = threadIdx.x;
            cells[threadIdx.x] = 0;
            __syncthreads();
            int seen = cells[63 - threadIdx.x];
            UNROLL
            for (int i = 0; i < 1 + threadIdx.x % 2; ++i) store(cells + threadIdx.x, seen + i);
        }";
    let files = [("k.cu", "#include <a/k.h>"), ("my inc/a/k.h", kernel), ("my inc/store.h", store)];
    let folder = case(64, &files);
    std::os::unix::fs::symlink("my inc", folder.path().join("inc")).unwrap();
    let ask = |verb: &str| {
        run(
            folder.path(),
            &format!("{verb} k.cu --oracle bad-on-sm120 --waive global-race"),
            "-Iinc",
        )
    };
    ask("triage -o out").code(3).stderr(contains("add `__syncthreads();` before inc/a/k.h:10"));
    assert_eq!(read(folder.path().join("inc/a/k.h")), kernel);
    let suppressed = &read_json(folder.path().join("out/report.json"))["set_aside"];
    let reasons: Vec<_> = (0..2)
        .map(|at| format!("{} {}", suppressed[at]["kind"], suppressed[at]["reason"]))
        .collect();
    assert_eq!(reasons, [r#""global-race" "waived""#, r#""same-value-race" "lesser""#]);
    let quotes = contains("inc/a/k.h:6: out[0] = threadIdx.x;").and(contains("k.h:5: flag = 1;"));
    assert!(quotes.eval(&read(folder.path().join("out/REPORT.md"))));
    let mut patch = Command::new("patch");
    patch.current_dir(&folder).args(["-p1", "-i", "out/workaround.patch"]);
    assert!(patch.status().unwrap().success());
    ask("check").code(1);
}
