//! Programs with `main`, run against our replacement for the CUDA runtime.

use crate::common::{self, TOOLKIT, folder_with, in_project, read, reduce};
use predicates::str::contains;
use std::path::Path;

const PRELUDE: &str = r#"
    #include <cstdio>
    #define EXPECT(holds) if (!(holds)) return printf("line %d: %s\n", __LINE__, #holds), 1
    #define OK(call) EXPECT((call) == cudaSuccess)
"#;

fn record(file: &Path, output: &Path) -> assert_cmd::Command {
    let mut command = reduce();
    command.arg("__record").arg(file).args(["--toolkit", TOOLKIT, "-o"]).arg(output);
    command.arg("--cache-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("record-cache"));
    command
}

/// Asserts that the program exited with 0, and returns what it printed.
fn output_of(command: &mut assert_cmd::Command) -> String {
    let stdout = command.assert().success().get_output().stdout.clone();
    let report: serde_json::Value = serde_json::from_slice(&stdout).unwrap();
    assert_eq!(report["status"], 0, "{report}");
    report["output"].as_str().unwrap().to_owned()
}

/// Records a program that checks itself. Returns the folder with its launch files, and its output.
fn recorded(source: &str, flags: &[&str]) -> (tempfile::TempDir, String) {
    let folder = folder_with(&[("p.cu", &format!("{PRELUDE}{source}"))]);
    let output =
        output_of(record(&folder.path().join("p.cu"), folder.path()).arg("--").args(flags));
    (folder, output)
}

#[test]
#[ignore = "slow"]
fn the_corpus_programs_get_right_results() {
    let names = ["argmin_cub", "codebook_index", "packed_add", "row_totals", "window_mask"];
    for name in names {
        let folder = folder_with(&[]);
        let program = in_project(&format!("corpus/{name}/program.cu"));
        assert_eq!(output_of(&mut record(&program, folder.path())), "ok\n", "{name}");
    }
}

#[test]
fn the_field_library_passes_its_own_tests_unoptimised() {
    let library = in_project("corpus/field_library");
    for name in ["test_primitives", "test_prover"] {
        let folder = folder_with(&[]);
        let mut command = record(&library.join(format!("tests/{name}.cu")), folder.path());
        command.args(["--", "-DFF_BLOCK_THREADS=128", "-I"]).arg(library.join("include"));
        assert_eq!(output_of(&mut command), "ok\n", "{name}");
    }
}

#[test]
fn a_launch_file_has_names_types_and_pointers_and_runs_alone() {
    let source = r#"
        namespace ns { __constant__ float scale[2]; }
        namespace { __device__ int calls = 40; }
        struct Job { char tag; float* const* rows; short count; };
        template <int N> __global__ void sum(Job job, double bias, float* out) {
            out[0] = job.rows[0][0] * ns::scale[0] + job.rows[1][0] * ns::scale[1] + bias + N;
            calls += job.count;
        }
        int main() {
            const float host[] = {1.5f, 2, 3, 4}, scale[] = {2, 10};
            float *data, *out, **rows, *unrelated, got;
            OK(cudaMalloc(&data, 16)); OK(cudaMalloc(&out, 8));
            OK(cudaMalloc(&rows, 16)); OK(cudaMalloc(&unrelated, 64));
            float* table[] = {data, data + 3};
            OK(cudaMemcpy(data, host, 16, cudaMemcpyHostToDevice));
            OK(cudaMemcpy(rows, table, 16, cudaMemcpyHostToDevice));
            OK(cudaMemcpyToSymbol(ns::scale, scale, 8));
            for (int i = 0; i < 2; ++i) sum<100><<<1, 1>>>({'x', rows, 1}, 0.5, out);
            int count;
            OK(cudaMemcpy(&got, out, 4, cudaMemcpyDeviceToHost));
            OK(cudaMemcpyFromSymbol(&count, calls, 4));
            EXPECT(got == 143.5f && count == 42);
        }"#;
    let (folder, _) = recorded(source, &[]);
    let expected = r#"format = 2

[buffers]
rows = { type = "u64", len = 2, links = [{ at = 0, buffer = "rows_0", offset = 0 }, { at = 8, buffer = "rows_0", offset = 12 }] }
out = { type = "f32", len = 2, values = [143.5, 0.0], unwritten = [[4, 8]] }
rows_0 = { type = "f32", len = 4, values = [1.5, 2.0, 3.0, 4.0] }

[variables]
"ns::scale" = { type = "f32", len = 2, values = [2.0, 10.0] }
calls = { type = "i32", len = 1, values = [41] }

[[launch]]
kernel = "sum<100>"
grid = 1
block = 1
args = [{ struct = [{ i8 = 120 }, { u8 = 0 }, { u16 = 0 }, { u32 = 0 }, "rows", { i16 = 1 }, { u16 = 0 }, { u32 = 0 }] }, { f64 = 0.5 }, "out"]
"#;
    assert_eq!(read(folder.path().join("2.launch.toml")), expected);

    let mut execute = reduce();
    execute.current_dir(&folder).args(["__execute", "p.cu", "--launch", "1.launch.toml"]);
    execute.args(["--toolkit", TOOLKIT, "--arch", "sm_120", "--dump", "."]).assert().success();
    assert_eq!(std::fs::read(folder.path().join("out.bin")).unwrap()[..4], 143.5f32.to_le_bytes());
    assert_eq!(std::fs::read(folder.path().join("calls.bin")).unwrap(), 41i32.to_le_bytes());
}

#[test]
fn every_kind_of_memory_stream_and_event_works() {
    let source = r#"
        __managed__ int total = 5;
        __global__ void add(int* to, int n) { to[threadIdx.x] += n; if (!threadIdx.x) total += n; }
        __global__ void add(float*) { printf("device %d\n", total); }
        int main() {
            cudaStream_t stream; cudaEvent_t start, stop; float ms;
            OK(cudaStreamCreate(&stream)); OK(cudaEventCreate(&start)); OK(cudaEventCreate(&stop));
            int *managed, *pinned, *pooled, *pitched, plain[4] = {1, 2, 3, 4}, *mapped;
            size_t pitch;
            OK(cudaMallocManaged(&managed, 16)); OK(cudaMallocHost(&pinned, 16));
            OK(cudaMallocAsync(&pooled, 16, stream)); OK(cudaMallocPitch(&pitched, &pitch, 8, 2));
            OK(cudaHostRegister(plain, 16, 0)); OK(cudaHostGetDevicePointer(&mapped, plain, 0));
            managed[3] = 7; pinned[3] = 8;
            OK(cudaMemsetAsync(pooled, 1, 16, stream));
            OK(cudaEventRecord(start, stream));
            for (int* memory : {managed, pinned, pooled, mapped}) add<<<1, 4, 0, stream>>>(memory, 10);
            OK(cudaEventRecord(stop, stream));
            OK(cudaStreamSynchronize(stream)); OK(cudaEventElapsedTime(&ms, start, stop));
            EXPECT(managed[3] == 17 && pinned[3] == 18 && plain[3] == 14 && total == 45);
            OK(cudaMemcpy2D(pitched, pitch, pooled, 8, 8, 2, cudaMemcpyDeviceToDevice));
            OK(cudaMemcpy(pinned, (char*)pitched + pitch, 8, cudaMemcpyDefault));
            EXPECT(pinned[1] == 0x0101010b);
            puts("host");
            add<<<1, 1>>>((float*)nullptr);
            OK(cudaFree(managed)); OK(cudaFreeHost(pinned)); OK(cudaFreeAsync(pooled, stream));
        }"#;
    let (folder, output) = recorded(source, &["-default-stream", "per-thread"]);
    assert_eq!(output, "host\ndevice 45\n");
    let overload = r#"kernel = "static_cast<void (*)(float*)>(add)""#;
    assert!(read(folder.path().join("5.launch.toml")).contains(overload));
}

#[test]
fn errors_and_attributes_are_as_on_a_gpu() {
    let source = r#"
        __global__ void __launch_bounds__(64) store(int* to) {
            __shared__ int tile[100];
            *to = tile[threadIdx.x] = 1;
        }
        int main() {
            cudaDeviceProp card; cudaFuncAttributes kernel; int *memory, host[2];
            OK(cudaGetDeviceProperties(&card, 0)); OK(cudaFuncGetAttributes(&kernel, store));
            EXPECT(card.major == 12 && kernel.sharedSizeBytes == 400 && kernel.maxThreadsPerBlock == 64);
            EXPECT(cudaMalloc(&memory, size_t(1) << 50) == cudaErrorMemoryAllocation);
            OK(cudaMalloc(&memory, 4));
            EXPECT(cudaMemcpy(host, memory, 8, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
            store<<<1, 65>>>(memory);
            EXPECT(cudaGetLastError() != cudaSuccess);
            OK(cudaGetLastError()); OK(cudaFree(memory));
            EXPECT(cudaFree(memory) == cudaErrorInvalidValue);
            store<<<1, 1>>>(nullptr);
            EXPECT(cudaDeviceSynchronize() != cudaSuccess && cudaMalloc(&memory, 4) != cudaSuccess);
            OK(cudaDeviceReset()); OK(cudaMalloc(&memory, 4));
        }"#;
    recorded(source, &[]);
}

#[test]
fn what_is_not_covered_is_named_when_it_is_reached() {
    let source = r#"
        template <class F> __global__ void apply(F f) { f(); }
        __global__ void count() { static int calls; ++calls; }
        __device__ int one() { return 1; }
        __device__ int (*chosen)() = one;
        int main(int, char** argv) {
            cudaIpcMemHandle_t handle; void* address;
            switch (argv[1][0]) {
            case 'i': cudaIpcGetMemHandle(&handle, nullptr); break;
            case 'l': apply<<<1, 1>>>([] __device__ {}); break;
            case 's': count<<<1, 1>>>(); count<<<1, 1>>>(); break;
            case 'f': cudaMemcpyFromSymbol(&address, chosen, 8); break;
            }
        }"#;
    let folder = folder_with(&[("p.cu", source)]);
    let run = |choice| {
        let mut command = record(&folder.path().join("p.cu"), folder.path());
        command.args(["--arg", choice, "--", "--extended-lambda"]).assert()
    };
    run("none").success();
    run("ipc").code(2).stderr(contains("does not cover cudaIpcGetMemHandle"));
    run("lambda").success();
    let launch = read(folder.path().join("1.launch.toml"));
    assert!(launch.contains(r#"kernel = "apply<main::{lambda()#1}>""#), "{launch}");
    run("static").code(2).stderr(contains("calls`, which a launch file cannot name"));
    run("function").code(2).stderr(contains("address of a device function, from `chosen`"));
}

#[test]
fn odd_paths_work_and_a_changed_header_is_seen() {
    let source = "\u{feff}#include <cstdio>\r\n#include \"near.h\"\r\n#include <far.h>\r\n\
                  int main() { printf(\"%d\", NEAR + FAR); }\r\n";
    let folder = folder_with(&[
        ("it's \"here\"/$a b.cu", source),
        ("it's \"here\"/near.h", "#define NEAR 1\n"),
        ("in \"clude/far.h", "#define FAR 10\n"),
    ]);
    let run = || {
        let mut command = record(Path::new("it's \"here\"/$a b.cu"), folder.path());
        output_of(command.current_dir(&folder).args(["--", "-I", "in \"clude"]))
    };
    assert_eq!(run(), "11");
    std::fs::write(folder.path().join("in \"clude/far.h"), "#define FAR 20\n").unwrap();
    assert_eq!(run(), "21");
}

#[test]
fn a_build_is_used_again_for_the_same_name_only() {
    let source = "#include <cstdio>\nint main() { printf(\"%s\", __FILE__); }";
    let logs_compilations = r#"#!/bin/sh
        case " $* " in *" -c "*) echo >>"$0.log" ;; esac
        exec g++ "$@""#;
    let folder = folder_with(&[("p.cu", source), ("g++", logs_compilations)]);
    let compiler = folder.path().join("g++");
    common::make_executable(&compiler);
    let run = |name: &str| {
        let mut command = record(Path::new(name), folder.path());
        let output = output_of(command.current_dir(&folder).args(["--", "-ccbin"]).arg(&compiler));
        (output, std::fs::remove_file(folder.path().join("g++.log")).is_ok())
    };
    assert_eq!(run("p.cu"), ("p.cu".into(), true));
    assert_eq!(run("p.cu"), ("p.cu".into(), false));
    assert_eq!(run("./p.cu"), ("./p.cu".into(), true));
}

#[test]
fn a_function_of_another_file_is_named_or_linked() {
    let main = "int helper(int); __global__ void k() {} int main() { k<<<1, helper(3)>>>(); }";
    let folder = folder_with(&[("p.cu", main), ("h.cpp", "int helper(int n) { return n + 1; }")]);
    let mut sanitize = reduce();
    let alone =
        sanitize.current_dir(&folder).args(["sanitize", "p.cu", "--toolkit", TOOLKIT]).assert();
    alone
        .code(2)
        .stdout(contains("a function that another file defines"))
        .stdout(contains("helper"));
    let mut check = reduce();
    check.current_dir(&folder).args(["check", "p.cu", "--oracle", "bad-on-sm120"]);
    let checked = check.args(["--toolkit", TOOLKIT, "--run-on", "cpu", "--", "h.cpp"]).assert();
    checked.code(1).stdout(contains("Launches checked: 1."));
}

#[test]
#[ignore = "slow"]
fn check_takes_a_program_with_a_managed_variable_and_a_library_kernel() {
    let source = r#"
        #include <cub/device/device_reduce.cuh>
        __managed__ int total = 5;
        __global__ void fill(int* to) { to[threadIdx.x] = total; }
        int main() {
            int* values; void* scratch = nullptr; size_t size = 0;
            cudaMalloc(&values, 32);
            fill<<<1, 8>>>(values);
            cub::DeviceReduce::Sum(scratch, size, values, &total, 8);
            cudaMalloc(&scratch, size);
            cub::DeviceReduce::Sum(scratch, size, values, &total, 8);
        }"#;
    let folder = folder_with(&[("p.cu", source)]);
    let mut check = reduce();
    check.current_dir(&folder).args(["check", "p.cu", "--oracle", "bad-on-sm120"]);
    let checked = check.args(["--toolkit", TOOLKIT, "--run-on", "cpu"]).assert();
    checked.code(1).stdout(contains("Launches checked: 2."));
}

#[test]
fn check_takes_a_program_with_virtual_functions() {
    let source = r#"
        struct Shape { __device__ virtual int sides() const { return 0; } };
        struct Square : virtual Shape { __device__ int sides() const override { return 4; } };
        __global__ void count(int* out) { Square it; const Shape& shape = it; *out = shape.sides(); }
        int main() { int* out; cudaMalloc(&out, 4); count<<<1, 1>>>(out); }"#;
    let folder = folder_with(&[("p.cu", source)]);
    let words = ["check", "p.cu", "--oracle=bad-on-sm120", "--run-on=cpu", "--toolkit", TOOLKIT];
    reduce().current_dir(&folder).args(words).assert().code(1).stdout(contains("agree"));
}

#[test]
fn a_gap_in_the_recording_is_not_blamed_on_the_source() {
    let source = r#"
        using Function = int (*)();
        __device__ int one() { return 1; }
        __global__ void keep(int** cell) { free(malloc(4)); *cell = (int*)malloc(4); }
        __global__ void use(int** cell) { **cell = 1; }
        __global__ void choose(Function* cell) { *cell = one; }
        __global__ void call(Function* cell) { (*cell)(); }
        __global__ void second(int* data) { data[1] = 1; }
        int main(int, char** argv) {
            int *data, *other; cudaMalloc(&data, 8); cudaMalloc(&other, 8);
            switch (argv[1][0]) {
            case 'h': keep<<<1, 1>>>((int**)data); use<<<1, 1>>>((int**)data); break;
            case 'c': choose<<<1, 1>>>((Function*)data); call<<<1, 1>>>((Function*)data); break;
            case 'b': second<<<1, 1>>>(data - 1); break;
            case 'f': cudaFree(data); second<<<1, 1>>>(data); break;
            }
        }"#;
    let folder = folder_with(&[("p.cu", source)]);
    for (choice, code, why) in [
        ("heap", 2, "an earlier kernel's `malloc`"),
        ("call", 2, "the address of a function"),
        ("before", 2, "before its allocation"),
        ("freed", 3, "p.cu:8"),
    ] {
        let mut command = reduce();
        command.current_dir(&folder).args([
            "check",
            "p.cu",
            "--oracle=bad-on-sm120",
            "--run-on=cpu",
        ]);
        command
            .args(["--toolkit", TOOLKIT, "--arg", choice])
            .assert()
            .code(code)
            .stderr(contains(why));
    }
}

#[test]
fn the_device_has_its_targets_limits_and_each_trap_its_own_error_code() {
    let source = r#"
        #include <cassert>
        __global__ void k(int* p, int how) { assert(how); *(int*)((char*)p + how) = 1; }
        int main() {
            cudaDeviceProp card;
            OK(cudaGetDeviceProperties(&card, 0));
            printf("%d %d %zu", card.maxBlocksPerMultiProcessor, card.maxThreadsPerMultiProcessor,
                   card.sharedMemPerBlockOptin);
            for (int how : {4096, 0, 2}) {
                int* p;
                OK(cudaMalloc(&p, 16));
                OK(cudaDeviceSetLimit(cudaLimitStackSize, 8192));
                k<<<1, 1>>>(p, how);
                printf(" %d", cudaDeviceSynchronize());
                OK(cudaDeviceReset());
            }
        }"#;
    let folder = folder_with(&[("p.cu", &format!("{PRELUDE}{source}"))]);
    let mut command = record(&folder.path().join("p.cu"), folder.path());
    assert_eq!(output_of(command.args(["--arch", "sm_120"])), "24 1536 101376 700 710 716");
    let launch = folder
        .path()
        .read_dir()
        .unwrap()
        .flatten()
        .find(|it| it.path().extension().unwrap() == "toml");
    assert!(read(launch.unwrap().path()).starts_with("format = 2\nstack_bytes = 8192"));
}

#[test]
fn an_additional_host_source_finds_the_header_beside_it() {
    let folder = folder_with(&[
        ("p.cu", "int seven(); int main() { return seven() - 7; }"),
        ("util/seven.cpp", "#include \"seven.h\"\nint seven() { return SEVEN; }"),
        ("util/seven.h", "#define SEVEN 7"),
    ]);
    let mut command = record(&folder.path().join("p.cu"), folder.path());
    assert_eq!(output_of(command.arg("--").arg(folder.path().join("util/seven.cpp"))), "");
}

#[test]
fn a_program_with_relocatable_code_runs() {
    let source = r#"
        __device__ int answer;
        __global__ void k() { answer = 42; }
        int main() { int got; k<<<1, 1>>>(); OK(cudaMemcpyFromSymbol(&got, answer, 4)); EXPECT(got == 42); }"#;
    for flag in ["-rdc=true", "-dc"] {
        recorded(source, &[flag]);
    }
}
