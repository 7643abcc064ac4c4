//! Realistic input, and the messages for invalid input.

use crate::common::{self, TOOLKIT, folder_with, in_project, read, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use std::path::Path;
use std::process::Stdio;

const KERNEL: &str = "__global__ void k(int* out, float scale) { out[threadIdx.x] = scale; }\n";
const LAUNCH: &str = "[buffers]\nout = { type = \"i32\", len = 4 }\n[[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 4\nargs = [\"out\", { f32 = 1 }]\n";

fn check(folder: &Path, file: &str, more: &[&str]) -> assert_cmd::assert::Assert {
    let mut command = reduce();
    command.current_dir(folder).args([
        "check",
        file,
        "--oracle",
        "bad-on-sm120",
        "--toolkit",
        TOOLKIT,
        "--run-on",
        "cpu",
    ]);
    command.args(more).assert()
}

#[track_caller]
fn refuses(source: &str, launch: &str, message: &str) {
    check(folder_with(&[("k.cu", source), ("k.launch.toml", launch)]).path(), "k.cu", &[])
        .code(2)
        .stderr(contains(message));
}

#[test]
fn a_bad_source_is_refused_with_its_cause() {
    refuses("// nothing\n", LAUNCH, "holds no code");
    refuses("\0\u{1}ELF", LAUNCH, "is not text");
    refuses(&KERNEL[..50], LAUNCH, "does not compile");
    refuses(
        &format!("int a = {}1{};", "(".repeat(10_000), ")".repeat(10_000)),
        LAUNCH,
        "nests brackets",
    );
    refuses(&format!("int a = {}1;", "1 + ".repeat(20_000)), LAUNCH, "chains operators");
    refuses(&"int a;\n".repeat(3 << 20), LAUNCH, "the limit is 16 MiB");
    refuses("#include \"k.cu\"\n", LAUNCH, "include cycle");
    let doubling: String =
        (0..40).map(|level| format!("#define M{} M{level} M{level}\n", level + 1)).collect();
    refuses(&format!("{doubling}M40\n"), LAUNCH, "runaway macro");
    check(Path::new("."), "/dev/zero", &[]).code(2).stderr(contains("the limit is 16 MiB"));
    check(Path::new("."), "missing.cu", &[]).code(2).stderr(contains("cannot read missing.cu"));
}

#[test]
fn a_bad_launch_file_is_refused_with_its_cause() {
    refuses(KERNEL, &LAUNCH.replace(", { f32 = 1 }", ""), "takes 2 arguments");
    refuses(KERNEL, &LAUNCH.replace("f32 = 1", "i32 = 1"), "argument 2 of `k` is f32");
    refuses(KERNEL, &LAUNCH.replace("\"k\"", "\"other\""), "other");
    refuses(KERNEL, &LAUNCH.replace("grid = 1", "grid = 0"), "grid");
    refuses(KERNEL, &LAUNCH.replace("len = 4", "len = 4000000000000"), "limit");
    refuses(KERNEL, &format!("format = 4\n{LAUNCH}"), "format");
}

#[test]
fn a_missing_toolkit_is_named_with_the_command_that_fetches_one() {
    let folder = folder_with(&[("k.cu", KERNEL), ("k.launch.toml", LAUNCH)]);
    let answer = reduce()
        .current_dir(&folder)
        .args(["k.cu", "--oracle", "hazard", "--toolkit", "11.1"])
        .assert();
    answer.code(2).stderr(contains("reduce toolkit install"));
}

#[test]
fn an_architecture_that_the_toolkit_lacks_is_named() {
    let folder = folder_with(&[("k.cu", KERNEL), ("k.launch.toml", LAUNCH)]);
    let words = ["check", "k.cu", "--oracle=bad-on-sm999", "--run-on=cpu", "--toolkit", TOOLKIT];
    let answer = reduce().current_dir(&folder).args(words).assert();
    answer.code(2).stderr(contains("does not build for sm_999"));
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let answer = reduce().env("TMPDIR", "/no such folder").arg("doctor").assert();
    answer.code(2).stderr(contains("set TMPDIR"));
}

#[test]
fn a_closed_pipe_keeps_the_exit_code_and_a_full_disk_is_an_error() {
    let folder = folder_with(&[("k.cu", KERNEL), ("k.launch.toml", LAUNCH)]);
    let exit = |words: &[&str], to: &dyn Fn() -> Stdio| {
        let mut command = common::reduce_process();
        command.current_dir(&folder).args(words).stdout(to()).stderr(to()).status().unwrap().code()
    };
    let closed = || std::io::pipe().unwrap().1.into();
    let full = || std::fs::File::create("/dev/full").unwrap().into();
    for (words, code) in [
        (&["check", "k.cu", "--oracle=hazard", "--run-on=cpu", "--toolkit", TOOLKIT][..], 1),
        (&["check", "missing.cu", "--oracle=hazard"], 2),
        (&["completions", "zsh"], 0),
    ] {
        assert_eq!((exit(words, &closed), exit(words, &full)), (Some(code), Some(2)), "{words:?}");
    }
}

#[test]
fn an_output_folder_that_reduce_did_not_write_is_left_alone() {
    let folder = folder_with(&[("k.cu", KERNEL), ("k.launch.toml", LAUNCH), ("out/notes", "mine")]);
    let answer =
        reduce().current_dir(&folder).args(["k.cu", "--oracle", "hazard", "-o", "out"]).assert();
    answer.code(2).stderr(contains("did not write"));
    assert_eq!(folder.path().join("out").read_dir().unwrap().count(), 1);
}

#[test]
fn init_drafts_a_launch_file_that_fits() {
    let source = "namespace n { struct P { const float* in; int count; };\n\
                  template <class T, int N> __global__ void k(P p, T* out, size_t n) { out[threadIdx.x] = p.in[threadIdx.x] * N; } }\n";
    let folder = folder_with(&[("k.cu", source)]);
    check(folder.path(), "k.cu", &[]).code(2).stderr(contains("reduce init k.cu"));
    reduce().current_dir(&folder).args(["init", "k.cu"]).assert().success();
    check(folder.path(), "k.cu", &[]).code(1);
    reduce()
        .current_dir(&folder)
        .args(["init", "k.cu"])
        .assert()
        .code(2)
        .stderr(contains("exists already"));
}

#[test]
fn encodings_line_endings_and_odd_paths_do_not_change_the_answer() {
    let corpus = in_project("corpus/codebook_index");
    let clean = check(&corpus, "kernel.cu", &[]).success().get_output().stdout.clone();
    let (folder, place) = (tempfile::tempdir().unwrap(), "it's a \"$(folder)\" `x`");
    std::fs::create_dir_all(folder.path().join(place).join("include dir")).unwrap();
    let save = |name: &str, comment: &[u8], text: &str| {
        let bytes =
            [b"\xef\xbb\xbf", comment, b" caf\xe9\r\n", text.replace('\n', "\r\n").as_bytes()]
                .concat();
        std::fs::write(folder.path().join(place).join(name), bytes).unwrap();
    };
    save("include dir/all of it.cuh", b"//", &read(corpus.join("kernel.cu")));
    save("k \"1\".cu", b"//", "#include \"all of it.cuh\"\n");
    save("k \"1\".launch.toml", b"#", &read(corpus.join("kernel.launch.toml")));
    let include = format!("-I{place}/include dir");
    check(folder.path(), &format!("{place}/k \"1\".cu"), &["--", &include])
        .success()
        .stdout(predicate::eq(&clean[..]));
}

#[test]
fn flags_and_headers_come_from_compile_commands_and_findings_name_the_header() {
    // The preprocessor marks the end of a long, indented `#if` with an indented line of its own.
    let header = &format!(
        "#pragma once\n#define STORE(p, v) p[threadIdx.x * STEP] = v\n__device__ inline void put(int* p) {{\n    #if 0{}    #endif\n    STORE(p, 1);\n}}\n",
        "\nunused".repeat(20) + "\n"
    );
    let folder = folder_with(&[
        (
            "src/k.cu",
            "#include <cstdint>\n#include <lib/put.h>\n__global__ void k(int* out, float) { put(out); }\n",
        ),
        ("src/k.launch.toml", LAUNCH),
        ("include/lib/put.h", header),
        ("build/includes.rsp", "-I../include"),
    ]);
    let command = "nvcc -forward-unknown-to-host-compiler -DSTEP=2 --options-file includes.rsp -x cu -c ../src/k.cu -o k.o";
    let database = serde_json::json!([{ "directory": folder.path().join("build"), "file": "../src/k.cu", "command": command }]);
    std::fs::write(folder.path().join("build/compile_commands.json"), database.to_string())
        .unwrap();
    check(folder.path(), "src/k.cu", &["--compile-commands", "build"])
        .code(3)
        .stderr(contains("include/lib/put.h:26: STORE(p, 1);").and(contains("--waive").not()));
}

#[test]
fn the_headers_of_pytorch_and_python_are_not_inlined_and_others_are() {
    let source = "#include <ATen/ATen.h>\n#include <put.h>\n#include <same.h>\n__global__ void k(int* out, float) { put(out); }\n";
    let put = "#pragma once\n__device__ inline void put(int* p) { p[at::kept] = 1; }\n";
    let folder = folder_with(&[
        ("k.cu", source),
        ("k.launch.toml", LAUNCH),
        ("torch/ATen/ATen.h", "#pragma once\nnamespace at { constexpr int kept = 40; }"),
        ("own/put.h", put),
    ]);
    // `#pragma once` takes these two for one file.
    std::fs::hard_link(folder.path().join("own/put.h"), folder.path().join("own/same.h")).unwrap();
    let mut command = reduce();
    command.current_dir(&folder).args(["k.cu", "--oracle", "hazard", "--time-limit", "0s"]);
    command.args(["-o", "out", "--toolkit", TOOLKIT, "--", "-Iown", "-isystem", "torch"]);
    command.assert().success().stderr(contains("as it stands").not());
    let reduced = std::fs::read_to_string(folder.path().join("out/reduced/k.cu")).unwrap();
    assert!(reduced.contains("<ATen/ATen.h>") && reduced.contains("void put("), "{reduced}");
}

#[test]
fn check_and_doctor_can_print_json() {
    let folder =
        folder_with(&[("k.cu", &KERNEL.replace("threadIdx.x", "4")), ("k.launch.toml", LAUNCH)]);
    let json = |answer: assert_cmd::assert::Assert| {
        serde_json::from_slice::<serde_json::Value>(&answer.get_output().stdout).unwrap()
    };
    let answer = json(check(folder.path(), "k.cu", &["--json"]).code(3));
    assert_eq!(
        (&answer["shows"], &answer["findings"][0]["kind"]),
        (&false.into(), &"out-of-bounds".into())
    );
    assert_eq!(
        json(reduce().args(["doctor", "--json"]).assert().success())["serves"][0]["served"],
        true
    );
}

#[test]
fn help_completions_and_the_man_page_know_the_oracle_option() {
    for command in [&["--help"][..], &["completions", "bash"], &["man"]] {
        reduce().args(command).assert().success().stdout(contains("oracle"));
    }
}

#[test]
fn a_recording_cannot_reach_outside_its_folder() {
    let entry = |launch_file: &str| {
        let launch = serde_json::json!({ "number": 1, "kernel": "k", "card": "a card",
            "architecture": 90, "launch_file": launch_file, "failure": "it hangs" });
        serde_json::json!({ "format": 1, "kernels": {}, "launches": [launch], "omissions": {} })
    };
    let folder = folder_with(&[
        ("k.cu", KERNEL),
        ("secret", "sixteen bytes..."),
        ("k.launch.toml", LAUNCH),
        ("theirs/up.toml", &LAUNCH.replace("len = 4", "file = '../secret'")),
        ("theirs/linked.toml", &LAUNCH.replace("len = 4", "file = 'link'")),
        ("theirs/capture.json", &entry("../k.launch.toml").to_string()),
        ("theirs/nvrtc/1/k.cu", KERNEL),
    ]);
    let here = folder.path();
    std::os::unix::fs::symlink("../secret", here.join("theirs/link")).unwrap();
    for launch in ["theirs/up.toml", "theirs/linked.toml", "theirs"] {
        check(here, "k.cu", &["--launch", launch]).code(2).stderr(contains("lies outside"));
    }
    for flag in ["-ccbin=./program", "-DA=$(true)", "-Xcompiler=-fplugin=./program"] {
        let database = serde_json::json!([{ "directory": "nvrtc/1", "file": "k.cu", "arguments": ["nvcc", flag] }]);
        std::fs::write(here.join("theirs/compile_commands.json"), database.to_string()).unwrap();
        let answer = check(here, "theirs/nvrtc/1/k.cu", &["--launch", "theirs"]);
        answer.code(2).stderr(contains("If you trust it"));
    }
    refuses(KERNEL, &LAUNCH.replace("\"k\"", "\"k\\n#include <secret>\""), "is not the name");
}

#[test]
fn a_carriage_return_ends_a_line_as_it_does_for_the_compiler() {
    let source = format!("// A comment\r{KERNEL}");
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)]);
    check(folder.path(), "k.cu", &[]).code(1).stdout(contains("agree"));
}

#[test]
fn the_toolkits_headers_can_be_inlined() {
    let source = "#include <cuda/std/utility>
        __global__ void k(int* out, float) { cuda::std::swap(out[threadIdx.x], out[4]); }";
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", LAUNCH)]);
    check(folder.path(), "k.cu", &["--inline-toolkit-headers"]).code(3).stderr(contains("swap.h:"));
}

#[test]
fn nvrtc_builds_standard_headers_beside_cub() {
    let includes = "#include <cstdint>\n#include <cub/warp/warp_reduce.cuh>\n#include <cstdio>";
    let source = format!("{includes}\n__device__ std::uint64_t a = INT64_MAX;\n{KERNEL}");
    let folder = folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH)]);
    let words = ["__execute", "k.cu", "--nvrtc", "--arch=sm_120", "--toolkit", TOOLKIT];
    reduce().current_dir(&folder).args(words).assert().success().stdout(contains("finished"));
}

#[test]
fn the_result_is_the_same_where_no_precompiled_header_can_be_written() {
    let source = "#include <cuda_fp16.h>
        __global__ void k(int* out, float) { __half h = __int2half_rn(3); int a = 2;
        out[4] = __half2int_rn(h); // reduce: keep
        out[1] = a; }";
    let result = |max_blocks: &str| {
        let folder = folder_with(&[("k.cu", source), ("k.launch.toml", LAUNCH)]);
        let limited = format!("trap '' XFSZ; ulimit -f {max_blocks}; exec \"$0\" \"$@\"");
        assert_cmd::Command::new("sh")
            .current_dir(&folder)
            .args(["-c", &limited, env!("CARGO_BIN_EXE_reduce"), "k.cu", "--oracle=hazard"])
            .args(["--cache-dir=cache", "--run-on=cpu", "--toolkit", TOOLKIT])
            .assert()
            .success();
        read(folder.path().join("k-reduced/reduced/k.cu"))
    };
    assert_eq!(result("6000"), result("unlimited"));
}

#[test]
fn a_user_header_can_configure_inlined_toolkit_headers() {
    let source = "#include \"config.h\"\n#include <cassert>\n#include <cuda/std/utility>
        __global__ void k(int* out, float) { assert(!out); }";
    let files = [("k.cu", source), ("config.h", "#define NDEBUG\n"), ("k.launch.toml", LAUNCH)];
    check(folder_with(&files).path(), "k.cu", &["--inline-toolkit-headers"]).code(1);
}
