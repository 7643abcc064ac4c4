//! Code as real projects write it: overloads, lambdas, several sources, and libraries of headers.

mod fixes;
mod lines;

use crate::common::{TOOLKIT, folder_with, in_project, read, read_json, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use std::path::Path;

const LAUNCH: &str = "[buffers]\nin = { type = \"i16\", values = [4660, 773] }\nout = { type = \"i32\", len = 2 }\n\
                      [[launch]]\nkernel = \"KERNEL\"\ngrid = 1\nblock = 2\nargs = [\"in\", \"out\"]\n";
/// `TOOLKIT` miscompiles this expression for sm_120 if `word` was loaded through a `__restrict__`
/// pointer.
const MISCOMPILED: &str = "*reinterpret_cast<const unsigned char*>(&word) + word";

fn run(folder: &Path, words: &str, flags: &str) -> assert_cmd::assert::Assert {
    let mut command = reduce();
    command.current_dir(folder).args(words.split_whitespace());
    command
        .args(["--toolkit", TOOLKIT, "--run-on", "cpu", "--"])
        .args(flags.split_whitespace())
        .assert()
}

fn launch_file_for(kernel: &str) -> String {
    LAUNCH.replace("KERNEL", kernel)
}

fn assert_reduces_to_a_front_end_bug(file: &str, flags: &str) {
    let (out, shapes) = (tempfile::tempdir().unwrap(), in_project("corpus/shapes"));
    run(&shapes, &format!("{file} --oracle bad-on-sm120 -o {}", out.path().display()), flags)
        .success();
    let report = read_json(out.path().join("report.json"));
    assert_eq!(
        (&report["verdict"], &report["complete"]),
        (&"compiler-front-end".into(), &true.into())
    );
    assert!(
        report["tokens"]["after"].as_u64().unwrap() <= 60,
        "{}",
        read(out.path().join("repro.cu"))
    );
    assert_eq!(report["flags"], serde_json::json!([]));
}

#[test]
#[ignore = "slow"]
fn an_overloaded_kernel_is_reduced() {
    assert_reduces_to_a_front_end_bug("overloaded.cu", "");
}

#[test]
#[ignore = "slow"]
fn a_kernel_over_a_lambda_is_reduced() {
    assert_reduces_to_a_front_end_bug("lambda.cu", "--extended-lambda");
}

#[test]
#[ignore = "slow"]
fn device_code_of_another_source_is_reduced_too() {
    assert_reduces_to_a_front_end_bug("separate/main.cu", "-rdc=true separate/tables.cu");
}

#[test]
fn a_symbol_from_a_missing_source_is_named() {
    let source = "extern __constant__ int weight;\n__global__ void k(short*, int* out) { out[threadIdx.x] = 8 / weight; }";
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", &launch_file_for("k"))]);
    run(folder.path(), "check k.cu --oracle bad-on-sm120", "-rdc=true")
        .code(2)
        .stderr(contains("`weight`, which another source defines").and(contains("GPU").not()));
}

#[test]
fn two_sources_keep_their_own_statics_and_a_finding_names_the_right_one() {
    let main = "static __device__ int step() { return 0; }\n__device__ void put(int*);\n\
                __global__ void k(short*, int* out) { put(out + step()); }";
    let other = "static __device__ int step() { return 2; }\n__device__ void put(int* to) {\n to[step()] = 1;\n}";
    let folder = folder_with(&[
        ("k.cu", main),
        ("other.cu", other),
        ("k.launch.toml", &launch_file_for("k")),
    ]);
    run(folder.path(), "check k.cu --oracle bad-on-sm120", "-rdc=true other.cu")
        .code(3)
        .stderr(contains("other.cu:3: to[step()] = 1;"));
}

#[test]
fn a_launch_file_picks_an_overload_by_its_arguments_and_no_other_kernel_is_compiled() {
    let source = format!(
        "namespace {{ template <class T> static __global__ void k(const T* __restrict__ in, int* out) {{
             const int word = in[threadIdx.x]; out[threadIdx.x] = {MISCOMPILED}; }}
         template <class T> static __global__ void k(T*) {{}} }}
         __global__ void only_the_front_end_takes_this(char n) {{ asm(\"// %5\" :: \"r\"(1)); }}
         template <class T> __global__ void twin(T*, int*) {{}}
         template <class T> __global__ void twin(const T*, int*) {{}}"
    );
    let files = [
        ("k.cpp", &source[..]),
        ("k.launch.toml", &launch_file_for("k<short>")),
        ("twin.toml", &launch_file_for("twin<short>")),
    ];
    let folder = folder_with(&files);
    run(folder.path(), "check k.cpp --oracle bad-on-sm120", "-x cu")
        .success()
        .stderr(contains("whole source").not());
    run(folder.path(), "check k.cpp --oracle bad-on-sm120 --launch twin.toml", "")
        .code(2)
        .stderr(contains("2 kernels named `twin` take 2 arguments").and(contains("static_cast")));
}

#[test]
#[ignore = "slow"]
fn lambdas_in_templates_and_within_lambdas_become_classes() {
    let source = format!(
        "template <class T, class F> __global__ void each(const T* __restrict__ in, F f) {{ f(threadIdx.x, in[threadIdx.x]); }}
         namespace lib {{
         template <int N, class T, class Op> void map(const T* in, int* out, Op op) {{
             using Index = decltype(N);
             constexpr int twice = 2 * N;
             const char tag = sizeof(T) + (in != nullptr);
             each<<<1, N>>>(in, [=] __device__(Index i, T value) {{ out[i] = op(value) + tag + twice; }});
         }} }}
         struct Job {{
             int bias;
             void run(const short* in, int* out) {{
                 lib::map<1>((const int*)in, out, [] __host__ __device__(int) {{ return 0; }});
                 lib::map<2>(in, out, [*this, scale = 3] __device__(int word) {{
                     return scale * ({MISCOMPILED}) + bias;
                 }});
             }}
         }};
         int main() {{
             const short host[] = {{4660, 773}}; short* in; int* out;
             cudaMalloc(&in, 4); cudaMalloc(&out, 8); cudaMemcpy(in, host, 4, cudaMemcpyHostToDevice);
             Job{{5}}.run(in, out);
         }}"
    );
    let folder = folder_with(&[("p.cu", &source)]);
    let right = 3 * (0x34 + 4660) + 5 + 3 + 4;
    run(folder.path(), "p.cu --oracle bad-on-sm120 --time-limit 0s", "--extended-lambda")
        .success()
        .stderr(contains("launch 2 of").and(contains(format!(", not {right}"))));
    let reduced = read(folder.path().join("p-reduced/reduced/p.cu"));
    assert!(reduced.contains("struct Lambda2") && !reduced.contains("main"), "{reduced}");
}

#[test]
fn a_checkout_that_shadows_the_toolkit_is_the_projects_own_code() {
    let traits = "#pragma once\n#include <cuda_fp16.h>\n#define CUB_TWICE(x) LIB_TWO * (x)\n#define LIB_TWO 2
        namespace cub { template <class T> struct Wide { using type = char; };
        template <> struct Wide<short> { using type = int; };
        template <class T> struct Wide<T*> { using type = long; };
        inline int on_the_host() { return 1; } }";
    let load = "#include <cub/cub.cuh>
        template <class T> __device__ typename cub::Wide<T>::type load(const T* at) { return *at; }";
    let source = format!(
        "#include <load.h>\n__global__ void k(const short* __restrict__ in, int* out) {{
            const auto word = load(in + threadIdx.x); out[threadIdx.x] = CUB_TWICE({MISCOMPILED}); }}
         __global__ void other() {{}}"
    );
    let launch = launch_file_for("k");
    let files = [
        ("k.cu", &source[..]),
        ("k.launch.toml", &launch),
        ("cccl/cub/cub.cuh", traits),
        ("lib/load.h", load),
    ];
    let folder = folder_with(&files);
    run(folder.path(), "k.cu --oracle bad-on-sm120 --time-limit 0s", "-Icccl -isystem lib")
        .success();
    let repro = read(folder.path().join("k-reduced/repro.cu"));
    assert!(repro.contains("Wide<short>") && repro.matches("#include").count() == 1, "{repro}");
    assert!(!repro.contains("on_the_host") && !repro.contains("Wide<T*>"), "{repro}");
    assert_eq!(
        read_json(folder.path().join("k-reduced/report.json"))["flags"],
        serde_json::json!([])
    );
}

#[test]
fn headers_are_inlined_also_where_macros_have_to_stay() {
    let header = "#pragma once\n__device__ inline int value() { return VALUE; }";
    let source = "#include \"value.h\"\n#include \"value.h\"\n__global__ void k(short*, int* out) { out[threadIdx.x] = value(); }";
    let folder = folder_with(&[
        ("k.cu", source),
        ("value.h", header),
        ("k.launch.toml", &launch_file_for("k")),
    ]);
    run(
        folder.path(),
        "k.cu --oracle differs --good=-DVALUE=1 --bad=-DVALUE=2 --time-limit 0s",
        "",
    )
    .success();
    let repro = read(folder.path().join("k-reduced/repro.cu"));
    assert!(repro.contains("return VALUE") && !repro.contains("value.h"), "{repro}");
}

#[test]
#[ignore = "slow"]
fn untaken_branches_and_their_tables_are_sliced_away_in_a_few_tests() {
    let table = |n: usize| (0..300).map(|at| (at * n).to_string()).collect::<Vec<_>>().join(", ");
    let arms = (1..6).map(|n| {
        let table = table(n);
        format!("__device__ const int table{n}[] = {{{table}}};\n__device__ int arm{n}(const short* at) {{ return table{n}[*at & 255]; }}\n")
    });
    let cases: String = (0..6).map(|n| format!("case {n}: return arm{n};\n")).collect();
    let source = format!(
        "#include <cstdint>\n#include <cstddef>\n{}__device__ int arm0(const short* at) {{ const int32_t word = *at; return {MISCOMPILED}; }}
         using Arm = int (*)(const short*);
         constexpr __device__ Arm choose(int n) {{ switch (n) {{ {cases} }} return nullptr; }}
         template <int N> __global__ void k(const short* __restrict__ in, int* out) {{
             constexpr Arm arm = choose(N);
             if constexpr (N > 0) out[0] = arm5(in); else out[threadIdx.x] = arm(in + threadIdx.x);
         }}",
        arms.collect::<String>()
    );
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", &launch_file_for("k<0>"))]);
    run(folder.path(), "k.cu --oracle bad-on-sm120", "").success().stderr(contains("again").not());
    let report = read_json(folder.path().join("k-reduced/report.json"));
    let slice = &report["passes"]["slice"];
    assert!(
        slice["tokens_removed"].as_u64() > Some(3000) && slice["candidates"].as_u64() < Some(5),
        "{slice}"
    );
    assert_eq!(report["verdict"], "compiler-front-end");
}

#[test]
fn a_slice_keeps_logical_operators_and_what_a_using_declaration_brings() {
    let source = format!(
        "#include <type_traits>
         struct Unused {{ static constexpr bool is_signed = true; }};
         namespace lib {{
         using std::is_signed;
         template <bool v> struct Flag {{ static constexpr bool value = v; __device__ operator bool() {{ return v; }} }};
         template <bool a, bool b> __device__ Flag<a && b> operator&&(Flag<a>, Flag<b>) {{ return {{}}; }}
         struct Cursor {{ __device__ int operator*() const {{ return 0; }} }};
         template <class T, class = decltype(*T{{}})> struct Walks {{ static constexpr int value = 0; }};
         template <class T> struct Spare {{ T unused; }};
         template <class T> __device__ bool both() {{ return decltype(Flag<is_signed<T>::value>{{}} && Flag<true>{{}})::value; }}
         }}
         __global__ void k(const short* __restrict__ in, int* out) {{
             int word = in[threadIdx.x];
             out[threadIdx.x] = {MISCOMPILED} + lib::both<int>() + lib::Walks<lib::Cursor>::value;
         }}
         __global__ void other(Unused) {{}}"
    );
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", &launch_file_for("k"))]);
    run(folder.path(), "k.cu --oracle bad-on-sm120 --time-limit 0s", "").success();
    let reduced = read(folder.path().join("k-reduced/reduced/k.cu"));
    assert!(!reduced.contains("Unused") && !reduced.contains("Spare"), "{reduced}");
}
