//! The cache never hides a change to the input, and a kernel is not blamed for a guessed or
//! oversized launch.

use super::{run, sanitize};
use crate::common::{self, TOOLKIT, folder_with, make_executable, read, reduce};
use predicates::prelude::*;
use predicates::str::contains;
use std::fs;

const LAUNCH: &str = "buffers.p = { type = 'i32', len = 32 }\n[[launch]]\nkernel = 'k'\ngrid = 1\nblock = 1\nargs = ['p']";
const KERNEL: &str = "__global__ void k(int* p) { p[INDEX] = 1; }";

/// Asserts that `k.cu` is clean, and has an error once `file` holds `text`, despite the cache.
#[track_caller]
fn assert_change_is_noticed(
    files: &[(&str, &str)],
    variable: Option<(&str, &str)>,
    flags: &[&str],
    (file, text): (&str, &str),
) {
    let folder = folder_with(files);
    let check = || {
        let mut command = reduce();
        command.current_dir(&folder).args(["sanitize", "k.cu", "--toolkit", TOOLKIT, "--"]);
        command.args(flags).envs(variable).assert()
    };
    check().success();
    fs::write(folder.path().join(file), text).unwrap();
    check().code(3);
}

#[test]
fn a_programs_build_is_not_used_once_a_header_shadows_another() {
    let source = "#include \"config.h\"
        __global__ void k(int* p) { p[threadIdx.x] = 1; }
        int main() { int* p; cudaMalloc(&p, 128); k<<<1, THREADS>>>(p); }";
    let files = [("k.cu", source), ("a/other.h", ""), ("b/config.h", "#define THREADS 32")];
    assert_change_is_noticed(
        &files,
        Some(("CPATH", "a:b")),
        &[],
        ("a/config.h", "#define THREADS 33"),
    );
}

#[test]
fn a_header_that_is_left_as_an_include_is_still_watched() {
    let source = format!("#include <outer.h>\n{KERNEL}");
    let outer = "#define NAME <inner.h>\n#if __has_include(NAME)\n#define INDEX 32\n#else\n#define INDEX 0\n#endif";
    let files = [("k.cu", &source[..]), ("k.launch.toml", LAUNCH), ("system/outer.h", outer)];
    let variable = Some(("CPLUS_INCLUDE_PATH", "system"));
    assert_change_is_noticed(&files, variable, &[], ("system/inner.h", ""));
    assert_change_is_noticed(&files, variable, &[], ("system/outer.h", "#define INDEX 32"));
}

#[test]
fn another_host_compiler_or_variable_makes_another_build() {
    let source = format!("#ifndef INDEX\nconstexpr int INDEX = 0;\n#endif\n{KERNEL}");
    let real = which::which("gcc").unwrap();
    let wrapper = format!("#!/bin/sh\nexec {} -DINDEX=32 \"$@\"", real.display());
    let folder =
        folder_with(&[("k.cu", &source), ("k.launch.toml", LAUNCH), ("bin/gcc", &wrapper)]);
    make_executable(&folder.path().join("bin/gcc"));
    let path = format!("{}/bin:{}", folder.path().display(), std::env::var("PATH").unwrap());
    for (name, value, exit) in
        [("UNUSED", "", 0), ("PATH", &path, 3), ("NVCC_APPEND_FLAGS", "-DINDEX=32", 3)]
    {
        let mut command = reduce();
        command.current_dir(&folder).args(["sanitize", "k.cu", "--toolkit", TOOLKIT]);
        command.env(name, value).assert().code(exit);
    }
}

#[test]
fn a_draft_launch_file_fits_what_the_kernel_declares() {
    let source =
        "__global__ void __launch_bounds__(64) k(const float* in, int* order, float* out) {
        extern __shared__ float tile[];
        tile[threadIdx.x] = in[threadIdx.x];
        out[order[threadIdx.x]] = tile[threadIdx.x];
    }";
    let folder = folder_with(&[("k.cu", source)]);
    run(&folder, &["init", "k.cu"], "").success().stdout(contains("`shared_bytes` is a guess"));
    sanitize(&folder, "")
        .success()
        .stdout(contains("unedited draft").and(contains("clean, 1 incomplete check")));
}

#[test]
fn a_finding_that_a_draft_may_cause_is_no_error_until_it_is_edited() {
    let folder = folder_with(&[(
        "k.cu",
        "__global__ void k(float* square, int n) { square[threadIdx.x * n] = 1; }",
    )]);
    run(&folder, &["init", "k.cu"], "").success();
    sanitize(&folder, "")
        .code(2)
        .stdout(contains("may come from the guesses").and(contains("out-of-bounds")));
    for oracle in ["--oracle=hazard", "--oracle=bad-on-sm120"] {
        run(&folder, &["check", "k.cu", oracle, "--run-on=cpu"], "")
            .code(2)
            .stderr(contains("guesses"));
    }
    let path = folder.path().join("k.launch.toml");
    fs::write(&path, read(&path).replace("1024", "2048")).unwrap();
    sanitize(&folder, "").code(3);
}

#[test]
fn buffers_past_a_limit_are_refused_under_a_memory_cap() {
    for (elements, limit) in [("805306368", "limit is 2 GiB"), ("402653184", "`ulimit` allows")] {
        let folder = folder_with(&[
            ("k.cu", KERNEL),
            ("k.launch.toml", &LAUNCH.replace("len = 32", &format!("len = {elements}"))),
        ]);
        let mut shell = assert_cmd::Command::new("sh");
        shell.current_dir(&folder).args(["-c", "ulimit -v 4000000; exec \"$@\"", "sh"]);
        shell.arg(common::reduce_process().get_program()).args([
            "sanitize",
            "k.cu",
            "--cache-dir=cache",
        ]);
        shell
            .args(["--toolkit", TOOLKIT, "-j1", "--", "-DINDEX=0"])
            .assert()
            .code(2)
            .stdout(contains(limit));
    }
}

#[test]
fn check_shows_a_warning_beside_any_answer() {
    let source = "__global__ void k(int* p) {\np[0] = 1;\np[1] = threadIdx.x;\n}";
    let folder = folder_with(&[
        ("k.cu", source),
        ("k.launch.toml", &LAUNCH.replace("block = 1", "block = 64")),
    ]);
    run(&folder, &["check", "k.cu", "--oracle=hazard"], "")
        .success()
        .stdout(contains("warning: same-value-race"));
    let answer = super::printed_json(
        run(&folder, &["check", "k.cu", "--oracle=bad-on-sm120"], "--run-on=cpu --json").code(3),
    );
    let levels = answer["findings"].as_array().unwrap().iter().map(|it| &it["level"]);
    assert_eq!(Vec::from_iter(levels), ["error", "warning"]);
}

#[test]
fn a_programs_own_folder_is_first_only_for_headers_in_quotes() {
    let source = "#include <threads.cuh>\n#include \"status.h\"
        __global__ void k(int* p) { p[threadIdx.x] = 1; }
        int main() { int* p; cudaMalloc(&p, 128); k<<<1, THREADS>>>(p); return STATUS; }";
    let folder = folder_with(&[
        ("k.cu", source),
        ("threads.cuh", "#define THREADS 33"),
        ("other/threads.cuh", "#define THREADS 32"),
        ("status.h", "#define STATUS 0"),
        ("other/status.h", "#define STATUS 1"),
    ]);
    let mut command = reduce();
    command.current_dir(&folder).args(["sanitize", "k.cu", "--toolkit", TOOLKIT, "--", "-Iother"]);
    command.assert().success();
}
