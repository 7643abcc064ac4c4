//! No compiler is blamed for the undefined behaviour in `tests/data/undefined/kernels.cu`. Yet the
//! harmless kinds that working libraries rely on must not excuse a real compiler bug.

use crate::common::{self, TOOLKIT, folder_with, in_project, read, read_json, reduce};
use rayon::prelude::*;
use serde_json::Value;
use std::collections::BTreeSet;

/// The optimisers of both front ends differ between these releases.
const TOOLKITS: [&str; 3] = ["12.9.86", TOOLKIT, "13.5.37"];
const NO_SEARCH: &[&str] = &["--time-limit", "0s"];
/// Kinds of doubt. Only a reduction reports them, and `sanitize` does not.
const DOUBTS: [&str; 8] = [
    "placement",
    "pointer-cast",
    "conversion",
    "value-range",
    "member-bounds",
    "assumption",
    "dynamic-type",
    "no-right-build",
];
const WARNINGS: [&str; 6] = [
    "pointer-overflow",
    "pointer-comparison",
    "strict-aliasing",
    "member-overrun",
    "invalid-value",
    "unwritten-member",
];

struct Kernel {
    name: String,
    /// The kind of finding or doubt that the kernel must get.
    expected_kind: String,
    source: String,
}

fn kernels() -> Vec<Kernel> {
    let kernel = |section: &str| {
        let (title, source) = section.split_once('\n').unwrap();
        let (name, expected_kind) = title.split_once(' ').unwrap();
        Kernel {
            name: name.into(),
            expected_kind: expected_kind.into(),
            source: format!("{source}\n"),
        }
    };
    read(in_project("tests/data/undefined/kernels.cu"))
        .split("\n//// ")
        .skip(1)
        .map(kernel)
        .collect()
}

fn kernel(name: &str) -> Kernel {
    kernels().into_iter().find(|kernel| kernel.name == name).unwrap()
}

fn folder_for(source: &str) -> tempfile::TempDir {
    let launch = read(in_project("tests/data/undefined/k.launch.toml"));
    folder_with(&[("k.cu", source), ("k.launch.toml", &launch)])
}

fn sanitize(source: &str) -> Value {
    let (folder, words) = (folder_for(source), ["sanitize", "k.cu", "--format", "json"]);
    let output = reduce().current_dir(&folder).args(words).args(["--toolkit", TOOLKIT]).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

/// Runs `reduce` and returns its report, or `None` if the builds agree.
fn report(source: &str, toolkit: &str, more: &[&str]) -> Option<Value> {
    let folder = folder_for(source);
    let words = "k.cu -o out --oracle bad-on-sm120 --run-on cpu --toolkit".split(' ');
    let output =
        reduce().current_dir(&folder).args(words).arg(toolkit).args(more).output().unwrap();
    match output.status.code() {
        Some(0 | 3) => Some(read_json(folder.path().join("out/report.json"))),
        Some(1) => None,
        _ => panic!("{source}\n{}", String::from_utf8_lossy(&output.stderr)),
    }
}

fn kinds(list: &Value) -> BTreeSet<&str> {
    list.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

fn assert_found(Kernel { name, expected_kind, source }: &Kernel) {
    // A `__forceinline__` function, which most real sources have, makes `sanitize` use the
    // instrumented build.
    let answer = sanitize(&format!("{source}__device__ __forceinline__ void unused() {{}}\n"));
    let found = kinds(&answer["findings"]);
    assert!(found.contains(expected_kind.as_str()), "{name}: {answer:#}");
    let are_all_warnings = found.iter().all(|kind| WARNINGS.contains(kind));
    assert_eq!(answer["exit"], if are_all_warnings { 0 } else { 3 }, "{name}: {answer:#}");
}

/// Asserts that the verdict blames no compiler. Returns whether the kernel's builds differ.
fn differs_without_blaming_the_compiler(kernel: &Kernel, toolkit: &str, more: &[&str]) -> bool {
    let Some(report) = report(&kernel.source, toolkit, more) else { return false };
    let verdict = report["verdict"].as_str().unwrap();
    assert!(!verdict.starts_with("compiler-"), "{} with {toolkit}: {report:#}", kernel.name);
    true
}

#[test]
fn each_kind_of_instrumentation_finds_its_error() {
    [
        "pointer_leaves_and_comes_back",
        "pointer_past_the_end_is_compared",
        "row_runs_into_the_next",
        "magnitude_of_int_min",
        "reference_to_null",
        "struct_is_not_returned",
        "reference_outlives_a_temporary",
        "struct_is_used_after_its_scope",
        "struct_keeps_the_round_before",
        "member_is_never_written",
        "constant_table_is_written_by_a_callee",
        "too_wide_on_a_busy_line",
    ]
    .par_iter()
    .for_each(|name| assert_found(&kernel(name)));
}

#[test]
#[ignore = "slow"]
fn all_that_a_run_can_show_is_found() {
    let kernels = kernels();
    kernels
        .par_iter()
        .filter(|it| !DOUBTS.contains(&it.expected_kind.as_str()))
        .for_each(assert_found);
}

#[test]
fn instrumented_correct_code_compiles_and_has_no_finding() {
    let answer = sanitize(&read(in_project("tests/data/undefined/well_defined.cu")));
    assert!(answer["exit"] == 0 && kinds(&answer["findings"]).is_empty(), "{answer:#}");
    assert_eq!(answer["notes"], serde_json::json!([]));
}

#[test]
fn an_under_aligned_shared_array_is_an_error_only_where_the_build_misaligns_it() {
    for (before, kind, exit) in [(8, "under-aligned", 0), (4, "misaligned", 3)] {
        let answer = sanitize(&format!(
            "__global__ void k(int* a, int* b) {{
                __shared__ char before[{before}], raw[16];
                before[a[0]] = 1;
                ((long*)raw)[a[1]] = 2;
                b[0] = before[a[4] - 4] + raw[a[8]];
            }}"
        ));
        assert_eq!((kinds(&answer["findings"]), &answer["exit"]), ([kind].into(), &exit.into()));
    }
}

#[test]
fn undefined_behaviour_that_the_optimiser_exploits_is_a_doubt() {
    ["pointer_leaves_and_comes_back", "two_dynamic_arrays", "pointer_wraps_in_the_toolkits_header"]
        .par_iter()
        .for_each(|name| {
            let Kernel { expected_kind, source, .. } = kernel(name);
            let report = report(&source, TOOLKIT, NO_SEARCH).unwrap();
            assert_eq!(report["verdict"], "undetermined", "{report:#}");
            assert_eq!(kinds(&report["doubts"]), [expected_kind.as_str()].into());
        });
}

#[test]
#[ignore = "slow"]
fn no_toolkit_is_blamed() {
    let kernels = kernels();
    assert!(kernels.len() >= 40);
    for toolkit in TOOLKITS {
        common::install_toolkits(&[toolkit]);
        let shown = kernels
            .par_iter()
            .filter(|it| differs_without_blaming_the_compiler(it, toolkit, NO_SEARCH));
        assert!(shown.count() >= 25, "{toolkit}");
    }
}

#[test]
#[ignore = "slow"]
fn the_search_does_not_hide_the_undefined_behaviour() {
    for name in
        ["two_dynamic_arrays", "pointer_wraps_in_a_comparison", "one_buffer_reached_from_another"]
    {
        assert!(differs_without_blaming_the_compiler(&kernel(name), TOOLKIT, &[]), "{name}");
    }
}

/// A kernel that the optimiser of `TOOLKIT` gets wrong, whatever `more` is.
fn with_a_compiler_bug(more: &str) -> String {
    format!(
        "__global__ void k(int* __restrict__ a, int* b) {{
            int word = ((short*)a)[600]; word = *(unsigned char*)&word + word; b[0] = word;
            {more}
        }}"
    )
}

fn assert_compiler_is_still_blamed(more: &str) {
    let report = report(&with_a_compiler_bug(more), TOOLKIT, NO_SEARCH).unwrap();
    assert_eq!(report["verdict"], "compiler-front-end", "{more}: {report:#}");
}

#[test]
fn a_pointer_past_the_end_and_type_punning_do_not_excuse_a_compiler_bug() {
    assert_compiler_is_still_blamed(
        "for (int* p = b + 1; p < b + 3; p += 100) *p = 1;\n*(float4*)(b + 4) = *(float4*)(a + 4);",
    );
}

#[test]
#[ignore = "slow"]
fn other_warnings_do_not_excuse_a_compiler_bug() {
    [
        "int* row = b - a[8];\nrow[10] = 1;",
        "struct { int row[2], next; } s = {{a[1], a[2]}, a[3]};\nb[1] = s.row[a[2]];",
        "extern __shared__ int keys[]; extern __shared__ float weights[];
         keys[a[0]] = 1; weights[a[1]] = 2; b[1] = keys[a[3] - 3];",
        "b[1] = a[255] << 28; bool odd = a[3] & 1; b[2] = odd + (int)(a[5] * 0.5f);",
        "void* raw = b; static_cast<short*>(raw)[20] = 1;",
    ]
    .into_par_iter()
    .for_each(assert_compiler_is_still_blamed);
}

#[test]
#[ignore = "slow"]
fn a_doubt_that_no_experiment_resolves_is_reported() {
    for (more, doubt) in [
        (
            "__shared__ int first[4], tile[4];
             first[a[1]] = tile[a[1]] = 1;
             asm(\"and.b32 %0, %1, 1023;\" : \"=r\"(b[1]) : \"r\"((unsigned)__cvta_generic_to_shared(tile)));",
            "placement",
        ),
        ("struct Box { __device__ ~Box() {} };\n((Box*)b)->~Box();", "dynamic-type"),
    ] {
        let report = report(&with_a_compiler_bug(more), TOOLKIT, NO_SEARCH).unwrap();
        assert_eq!(kinds(&report["doubts"]), [doubt].into(), "{report:#}");
    }
}

#[test]
#[ignore = "slow"]
fn a_doubt_that_the_search_removes_is_resolved_on_the_original() {
    // Once `a` is hidden from the optimiser the fault goes, so this pointer arithmetic may be its
    // cause.
    let doubtful = with_a_compiler_bug("const int* from_one = a - a[1];\nb[1] = from_one[2];");
    let report = |source: &str| report(source, TOOLKIT, &[]).unwrap();
    let open = report(&doubtful);
    assert_eq!(kinds(&open["doubts"]), ["pointer-overflow"].into(), "{open:#}");
    assert!(open["reason"].as_str().unwrap().contains("your original"), "{open:#}");
    let cleared = report(&with_a_compiler_bug("int* row = b - a[8];\nrow[10] = 1;"));
    assert_eq!(cleared["verdict"], "compiler-front-end", "{cleared:#}");
}
