//! Findings and compile errors name the user's own files and lines.

use super::{launch_file_for, run};
use crate::common::folder_with;
use predicates::prelude::*;
use predicates::str::contains;
use serde_json::Value;
use std::collections::BTreeSet;

/// Asserts that the findings for `k.cu` are at exactly the lines that end in `//!`.
#[track_caller]
fn assert_findings_at_marked_lines(files: &[(&str, &str)], flags: &str) {
    let launch = launch_file_for("k");
    let folder = folder_with(&[files, &[("k.launch.toml", &launch)]].concat());
    let output = run(folder.path(), "sanitize k.cu --format json", flags).code(3);
    let answer: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
    let findings = answer["findings"].as_array().unwrap();
    let sites = findings.iter().flat_map(|it| it["sites"].as_array().unwrap());
    let named = sites.map(|it| (it["file"].as_str().unwrap(), it["line"].as_u64().unwrap()));
    let marked = files.iter().flat_map(|(name, text)| {
        text.lines().zip(1..).filter(|(line, _)| line.ends_with("//!")).map(|it| (*name, it.1))
    });
    assert_eq!(BTreeSet::from_iter(named), BTreeSet::from_iter(marked), "{answer:#}");
}

#[test]
fn directives_shift_no_line() {
    let header = "#pragma once
        #include <stdint.h>
        #include <cuda_runtime.h>
        #include <stdint.h>
        #define NDEBUG
        #define UNROLL \\
            _Pragma(\"unroll\")
        __device__ void fill(int* to) {
            UNROLL for (int i = 0; i < 1; ++i)
                to[threadIdx.x] = 1;  //!
        }";
    let source = "#include <cuda_runtime.h>
        #include \"lib/deep/all.h\"
        #include <cuda_runtime.h>
        #if 0
        #include <nothing>
        #endif
        __global__ void k(short*, int* out) {
            __shared__ int cells[2];
            fill(cells);
            out[threadIdx.x] = cells[1 - threadIdx.x];  //!
        }";
    let all = "#include \"../fill.h\"";
    assert_findings_at_marked_lines(
        &[("k.cu", source), ("lib/deep/all.h", all), ("lib/fill.h", header)],
        "",
    );
}

#[test]
fn statements_in_a_macros_argument_keep_their_lines() {
    let source = "#define WITH_TYPE(T, ...) do { using T = int; static_assert(sizeof #__VA_ARGS__ < 90); __VA_ARGS__ } while (0)
        __global__ void k(short*, int* out) {
            __shared__ int cells[2];
            WITH_TYPE(Cell, {
                Cell one = 1;

                one +=
                    (cells[threadIdx.x] = 1);  //!
            });
            out[threadIdx.x] = cells[1 - threadIdx.x];  //!
        }";
    assert_findings_at_marked_lines(&[("k.cu", source)], "");
}

#[test]
fn instrumentation_moves_no_statement_to_the_line_before() {
    let source = "__global__ void k(short* in, int* out) {
            int sum = 2147483000;
            __syncthreads();
            sum += in[0];  //!
            out[threadIdx.x] = sum;
        }";
    assert_findings_at_marked_lines(&[("k.cu", source)], "");
}

#[test]
fn an_asm_statement_is_named_by_its_first_line() {
    let source = r#"__global__ void k(short*, int* out) {
            asm volatile(  //!
                "st.u32 [%0], %1;" ::"l"(out),
                "r"(threadIdx.x) : "memory");
        }"#;
    assert_findings_at_marked_lines(&[("k.cu", source)], "");
}

#[test]
fn a_compile_error_names_the_users_files() {
    let program = "#include <lib/deep/all.h>\nint main() {}";
    let folder = folder_with(&[
        ("main.cu", program),
        ("inc/lib/deep/all.h", "#include \"../broken.h\""),
        ("inc/lib/broken.h", "\nint one = undeclared;"),
        ("k.cu", "#include <lib/deep/all.h>\n__global__ void k(short*, int*) {}"),
        ("k.launch.toml", &launch_file_for("k")),
    ]);
    for name in ["main.cu", "k.cu"] {
        run(folder.path(), &format!("check {name} --oracle hazard"), "-Iinc").code(2).stderr(
            contains("\ninc/lib/broken.h(2): error").and(contains(format!("of \"{name}\""))),
        );
    }
}
