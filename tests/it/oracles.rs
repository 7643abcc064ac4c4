//! Each oracle and its validation of candidates, on small sources written for the purpose.

mod out_of_bounds;
mod same_cause;

use crate::common::{self, TOOLKIT, folder_with, in_project, read, read_json, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

const LAUNCH: &str = "[buffers]\nin = { type = \"i32\", len = 64, values = [2147483647, 1352] }\nout = { type = \"i32\", len = 64 }\n\
                      [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 2\nargs = [\"in\", \"out\"]\n";
/// `TOOLKIT` miscompiles these statements for sm_120.
const MISCOMPILED: &str = "int word = in[2]; word = *(unsigned char*)(in + 2) + word;";

const FALSELY_PURE: &str = "struct S { static __device__ __noinline__ __attribute__((pure)) int next(int* p) { return --*p; } };";

fn kernel(parameters: &str, body: &str) -> TempDir {
    folder_with(&[
        ("k.cu", &format!("__global__ void k({parameters}) {{\n{body}\n}}\n")),
        ("k.launch.toml", LAUNCH),
    ])
}

fn run(folder: &TempDir, words: &str) -> assert_cmd::assert::Assert {
    let (ours, nvcc_flags) = words.split_once(" -- ").unwrap_or((words, ""));
    let mut command = reduce();
    command.current_dir(folder).args(shlex::split(ours).unwrap()).args([
        "--toolkit",
        TOOLKIT,
        "--run-on",
        "cpu",
        "--",
    ]);
    command.args(nvcc_flags.split_whitespace()).assert()
}

/// `reduce __referee` reads file names, and answers for each whether the search would accept it.
fn ask_referee(folder: &TempDir, oracle: &str, questions: &str) -> String {
    let mut command = reduce();
    command.current_dir(folder).args(["__referee", "input.cu", "--oracle", oracle]);
    command.args(["--run-on=cpu", "--toolkit", TOOLKIT]).write_stdin(questions);
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

/// Each candidate has a file name, a source and the expected status: 0 if the search may accept it,
/// and 1 if not. The candidate named `input.cu` is the original.
fn assert_referee_answers(
    oracle: &str,
    launch: &str,
    candidates: &[(&str, String, u8)],
) -> TempDir {
    let files = candidates.iter().map(|(name, text, _)| (*name, text.as_str()));
    let folder = folder_with(&Vec::from_iter(files.chain([("input.launch.toml", launch)])));
    let line = |(name, _, status): &(_, _, _)| (format!("{name}\n"), format!("{status} {name}\n"));
    let (questions, answers): (String, String) = candidates.iter().map(line).unzip();
    assert_eq!(ask_referee(&folder, oracle, &questions), answers);
    folder
}

fn with_script(source: &str, script: &str) -> TempDir {
    let folder = folder_with(&[("my k.cu", source), ("it's.sh", script)]);
    common::make_executable(&folder.path().join("it's.sh"));
    folder
}

#[test]
fn signed_overflow_is_seen_and_unsigned_wrapping_is_not() {
    for statement in [
        "out[0] = in[0] + in[1];",
        "int a = in[0]; a *= 3; out[0] = a;",
        "int a = in[0]; out[0] = ++a;",
        "long a = in[0]; out[0] = a * a * a;",
        "__int128 a = (__int128)in[0] << 96; out[0] = a + a > 0;",
    ] {
        let folder =
            kernel("const int* in, int* out", &format!("if (threadIdx.x == 0) {{ {statement} }}"));
        run(&folder, "check k.cu --oracle hazard")
            .success()
            .stdout(contains("signed-overflow at k.cu:2"));
    }
    let body = "unsigned a = in[0]; short s = 30000; s += s; float f = -1.5f * a; out[threadIdx.x] = a + in[0] * 1u + s + *(in + 1) - (f < 0);";
    run(&kernel("const int* in, int* out", body), "check k.cu --oracle hazard").code(1);
}

#[test]
fn a_restrict_pointer_that_aliases_another_is_seen() {
    let folder = kernel(
        "int* in, int* out",
        "int* __restrict__ a = out + threadIdx.x; *a = 1; out[threadIdx.x] += 2;",
    );
    run(&folder, "check k.cu --oracle hazard").success().stdout(contains("restrict-alias"));
}

#[test]
fn a_wrong_answer_beside_a_waived_race_gets_no_verdict() {
    let folder = kernel(
        "short* __restrict__ in, int* out",
        &format!("{MISCOMPILED} out[threadIdx.x] = word;\nout[9] = threadIdx.x;"),
    );
    run(&folder, "check k.cu --oracle bad-on-sm120")
        .code(3)
        .stderr(contains("k.cu:3: out[9] = threadIdx.x;"));
    run(&folder, "check k.cu --oracle bad-on-sm120 --waive global-race@k.cu:2").code(3);
    run(&folder, "triage k.cu --oracle bad-on-sm120 --waive global-race@k.cu:3")
        .success()
        .stdout(contains("verdict: undetermined"));
}

#[test]
fn contraction_and_fast_maths_are_no_wrong_answer() {
    let folder = kernel(
        "const int* in, float* out",
        "float a = in[1] * 0.001f; out[threadIdx.x] = a * a - 1.827904f + __sinf(a) / a;",
    );
    run(&folder, "check k.cu --oracle bad-on-sm120 -- --use_fast_math")
        .code(1)
        .stdout(contains("--rtol"));
    let body = "float a = in[1] * 0.001f; out[threadIdx.x] = a * a - 1.827904f;";
    for question in
        ["bad-on-sm120 --rtol 1e-4", "differs --good=-fmad=false --bad=-fmad=true --rtol 1e-4"]
    {
        let words = format!("k.cu --oracle {question} --time-limit 0s -- -arch=sm_120");
        run(&kernel("const int* in, float* out", body), &words)
            .success()
            .stdout(contains("verdict: undetermined").and(contains("mere rounding")));
    }
}

/// The optimiser drops the `printf` call and its string, so every later object gets another
/// address.
fn storing_an_address(parameter: &str, body: &str) -> TempDir {
    let source = format!(
        "#include <cstdio>
        __device__ int one(int x) {{ return x + 1; }} __device__ int f(int x) {{ return 3 * x; }}
        __device__ int first, second[4];
        __global__ void k({parameter}, long* out) {{
            if (one(0) == 7) printf(\"never %d\", first);
            if (threadIdx.x == 0) {{ {body} }}
        }}"
    );
    folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)])
}

#[test]
fn a_value_that_depends_on_an_address_or_a_clock_is_no_wrong_answer() {
    for body in [
        "*out = (long)f;",
        "*out = (long)malloc(8);",
        "*out = (long)\"text\";",
        "*out = (long)second >> 40;",
        "*out = (int)(long)in;",
        "__shared__ int a[4], b[4]; if (one(0) == 7) out[1] = (long)a; *out = (long)b;",
        "int a[4]; *out = (long)a & 0xff;",
        "long start = clock64(); *out = clock64() - start;",
        "printf(\"%p\", second);",
    ] {
        run(&storing_an_address("int* in", body), "check k.cu --oracle bad-on-sm120")
            .code(1)
            .stdout(contains("an address or a clock"));
    }
}

#[test]
fn a_wrong_answer_beside_an_address_still_shows() {
    let body = format!("out[0] = (long)second; {MISCOMPILED} out[1] = word;");
    run(&storing_an_address("short* __restrict__ in", &body), "check k.cu --oracle bad-on-sm120")
        .success()
        .stdout(contains("out[2] is"));
}

#[test]
#[ignore = "slow"]
fn the_compiler_is_not_blamed_for_what_it_was_told_to_trust() {
    let ordered =
        "char a[3]; long b[2]; int c[5]; *out = (a < (char*)b) + 2 * ((char*)b < (char*)c);";
    let folded = "double x = 1.7;
        *out = __double2loint(sin(x)) ^ __double2loint(exp(x)) ^ __double2loint(cos(x * 3));";
    for (body, doubt, arch) in [
        ("float x = 10000; *out = __sinf(x) * 1e6f;", "an approximate function", 120),
        (folded, "an approximate function", 90),
        (ordered, "the address of a variable", 120),
        (
            "void* v = in + 1; int4* p = static_cast<int4*>(v); *out = p->x ^ p->y ^ p->z ^ p->w;",
            "less aligned",
            120,
        ),
        (
            "float a = -0.f, b = 0.f; *out = 1 / fminf(b, a) > 0; out[1] = 1 / fmaxf(a, b) > 0;",
            "-0 and +0",
            90,
        ),
        (&format!("{FALSELY_PURE} S::next(in); *out = *in;"), "an attribute", 120),
        ("*out = __float_as_int(__int_as_float(0x7fa00000 + in[1]) * 1.0f);", "may be NaNs", 90),
    ] {
        let folder = kernel("int* in, int* out", &format!("if (threadIdx.x == 0) {{ {body} }}"));
        run(&folder, &format!("k.cu --oracle bad-on-sm{arch} --time-limit 0s"))
            .success()
            .stdout(contains("verdict: undetermined").and(contains(doubt)));
        let report = read_json(folder.path().join("k-reduced/report.json"));
        assert!(report["doubts"][0]["kind"].is_string(), "{report:#}");
    }
    let assumed =
        kernel("int* in, int* out", "int n = in[1];\n__builtin_assume(n < 5); *out = n < 9;");
    run(&assumed, "check k.cu --oracle bad-on-sm120").code(3).stderr(contains("false-assumption"));
    let wraps =
        "enum { MOST = 2147483647 }; if (threadIdx.x == 0) *out = MOST + (in[1] & 0xfff) > 0;";
    run(&kernel("int* in, int* out", wraps), "k.cu --oracle bad-on-sm120 --time-limit 0s")
        .success()
        .stdout(contains("verdict: source-fault").and(contains("may be signed")));
}

/// A `-G` build folds a constant index into the frame, and inlines what it is forced to.
#[test]
fn an_error_that_the_unoptimised_build_hides_is_still_a_source_fault() {
    let two = "int a[2] = {1, 2}, b[2] = {3, 4}, i = in[1] & 1;";
    let dangling = "struct S { static __device__ __forceinline__ int* f(int* in) {
        int a[2] = {in[0], in[1]}, *p = a; return p; } };";
    for (declarations, value, message) in [
        (two, "a[2] + b[i]", "at byte 8 of a local"),
        (two, "b[-1] + a[i]", "at byte -4 of a local"),
        (two, "*(a + 2) + b[i]", "at byte 8 of a local"),
        (
            "char x = in[0], y = in[1], *p = &y;",
            "((unsigned char*)&x)[1] + *p",
            "at byte 1 of a local",
        ),
        (dangling, "S::f(in)[in[1] & 1]", "no longer exists"),
        ("char* text = (char*)\"abc\";", "(text[in[1] & 1] = 1, *text)", "read-only"),
    ] {
        let body =
            format!("{}\nif (threadIdx.x == 0) *out = {value};", declarations.replace('\n', ""));
        run(&kernel("int* in, int* out", &body), "check k.cu --oracle bad-on-sm120")
            .code(3)
            .stderr(contains("k.cu:3: ").and(contains(message)));
    }
    let folder = kernel("int* in, int* out", &format!("{two}\nout[threadIdx.x] = a[2] + b[i];"));
    run(&folder, "k.cu --oracle bad-on-sm120 -o report").code(3);
    assert_eq!(read_json(folder.path().join("report/report.json"))["verdict"], "source-fault");
    run(&folder, "k.cu --oracle hazard").success().stderr(contains("out-of-bounds at k.cu:3"));
}

#[test]
fn the_instrumented_build_accepts_every_kind_of_subscript() {
    let source = format!(
        "constexpr int table[2] = {{1, 2}};
        struct Row {{ int v[2]; __device__ __forceinline__ int& operator[](int i) {{ return v[i]; }} }};
        __device__ inline __attribute__((always_inline)) Row row() {{ return {{{{1, 2}}}}; }}
        __global__ void k(short* __restrict__ in, int* out) {{
            extern __shared__ int dynamic[];
            constexpr int sizes[2] = {{2, 3}};
            const int rows = table[1];
            int grid[rows][sizes[1]] = {{}};
            volatile int flags[2] = {{}};
            Row own = row();
            own[0] += ++grid[1][2] + flags[1] + row()[1] + row().v[0] + sizeof dynamic[0];
            {MISCOMPILED} out[threadIdx.x] = word + own[0];
        }}"
    );
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)]);
    run(&folder, "k.cu --oracle bad-on-sm120 --time-limit 0s")
        .success()
        .stdout(contains("verdict: compiler-front-end"));
}

#[test]
fn code_under_an_architecture_condition_is_not_the_fault() {
    let folder = kernel(
        "int* in, int* out",
        "#if __CUDA_ARCH__ >= 1000\nout[threadIdx.x] = 1;\n#else\nout[threadIdx.x] = 2;\n#endif",
    );
    run(&folder, "check k.cu --oracle differs --good=-arch=sm_90 --bad=-arch=sm_120").code(1);
}

#[test]
fn builds_that_are_different_programs_get_no_verdict() {
    let folder = kernel("int* in, int* out", "out[threadIdx.x] = VALUE;");
    run(&folder, "k.cu --oracle differs --good=-DVALUE=1 --bad=-DVALUE=2 --time-limit 0s")
        .success()
        .stdout(contains("different programs"));
    assert_eq!(read_json(folder.path().join("k-reduced/report.json"))["complete"], false);
}

#[test]
#[ignore = "slow"]
fn two_toolkits_can_differ_and_the_result_can_be_anonymous() {
    let folder = kernel(
        "short* __restrict__ in, int* out",
        &format!("{MISCOMPILED}\n// reduce: keep\nout[threadIdx.x] = word;"),
    );
    run(
        &folder,
        "k.cu --oracle differs --good '--toolkit 13.2.86' --bad=-O3 --anonymize -- -arch=sm_120",
    )
    .success()
    .stdout(contains("compiler-front-end"));
    let report = read(folder.path().join("k-reduced/REPORT.md"));
    assert!(report.contains("[threadIdx.x] = v") && !report.contains("word"), "{report}");
}

#[test]
fn what_the_interpreter_lacks_is_named() {
    let body = r#"asm volatile("mov.u32 %0, %%pm0;" : "=r"(out[0]));"#;
    run(&kernel("int* in, int* out", body), "check k.cu --oracle bad-on-sm120")
        .code(2)
        .stderr(contains("%pm0").and(contains("GPU")));
}

#[test]
fn a_script_gets_the_candidate_by_name_as_an_argument_and_as_its_input() {
    let script = "#!/bin/sh\ngrep -q needle 'my k.cu' && grep -q needle \"$1\" && grep -q needle && c++ -x c++ -fsyntax-only \"$1\"\n";
    let folder = with_script(
        "int hay(int a) { return a; }\nint f() { int needle = hay(2); return needle; }\n",
        script,
    );
    run(&folder, "'my k.cu' --oracle \"script:it's.sh\" -o out")
        .success()
        .stdout(contains("undetermined"));
    let result = read(folder.path().join("out/reduced/my k.cu"));
    assert!(result.contains("needle") && !result.contains("hay"), "{result}");
}

#[test]
fn a_script_that_needs_a_comment_keeps_it_and_the_archive_does_not() {
    let folder =
        with_script("int a;\n// secret\nint b;\nint c;\n", "#!/bin/sh\ngrep -q secret \"$1\"\n");
    run(&folder, "'my k.cu' --oracle \"script:it's.sh\" -o out").success();
    assert!(read(folder.path().join("out/reduced/my k.cu")).contains("secret"));
    let unpacked = std::process::Command::new("tar")
        .arg("-xzOf")
        .arg(folder.path().join("out/bundle.tar.gz"))
        .output()
        .unwrap();
    assert!(
        unpacked.status.success() && !String::from_utf8_lossy(&unpacked.stdout).contains("secret")
    );
}

#[test]
fn an_ordinary_error_is_no_crash_unless_match_names_it() {
    let folder = kernel("", "undeclared();");
    run(&folder, "check k.cu --oracle compiler-crash").code(1).stdout(contains("no crash"));
    run(&folder, "check k.cu --oracle compiler-crash --match 'undeclared. is undefined'").success();
    let file = in_project("corpus/crashes/constexpr_handle.cu");
    run(&folder, &format!("check '{}' --oracle compiler-crash -- -std=c++20", file.display()))
        .success()
        .stdout(contains("cudafe++ dies of SIGSEGV"));
}

#[test]
fn a_compile_that_does_not_end_is_a_hang() {
    let endless = "template <int N, class T> struct A { static const int v = A<N - 1, T*>::v + A<N - 1, T[1]>::v; };\n\
                   template <class T> struct A<0, T> { static const int v = 0; };\nint a = A<60, int>::v;\n";
    let folder = folder_with(&[("k.cu", endless), ("quick.cu", "int a;")]);
    run(&folder, "check k.cu --oracle compiler-hang --hang-after 3s")
        .success()
        .stdout(contains("does not finish"));
    run(&folder, "check quick.cu --oracle compiler-hang --hang-after 5m").code(1);
}

#[test]
fn the_referee_judges_another_reducers_candidates_as_the_search_would() {
    let source = |body: &str| {
        format!("__global__ void dot(short* __restrict__ rows, int* out) {{ {body} }}")
    };
    let wrong = "int word = *rows; word = *(unsigned char*)&word + word;";
    let candidates = [
        ("input.cu", source(&format!("{wrong} out[1] = 0; out[0] = word;")), 0),
        ("smaller one.cpp", source(&format!("{wrong} *out = word;")), 0),
        ("right.cpp", source("*out = *rows;"), 1),
        ("out_of_bounds.cpp", source(&format!("{wrong} *out = word; out[2] = 0;")), 1),
        ("unparsed.cpp", source(wrong).replace('}', ""), 1),
        ("undeclared.cpp", source("*out = word;"), 1),
    ];
    let launch = "[buffers]\nrows = { type = \"i16\", len = 1, values = [1352] }\nout = { type = \"i32\", len = 2 }\n\
                  [[launch]]\nkernel = \"dot\"\ngrid = 1\nblock = 1\nargs = [\"rows\", \"out\"]\n";
    let folder = assert_referee_answers("bad-on-sm120", launch, &candidates);
    assert_eq!(ask_referee(&folder, "bad-on-sm120", "gone.cpp\n"), "1 gone.cpp\n");
}
