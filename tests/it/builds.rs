//! Users' own build settings: targets and their limits, flags, host compilers and toolkits.

use crate::common::{
    self, TOOLKIT, folder_with, in_project, make_executable, nvcc, read, read_json, reduce,
};
use assert_cmd::assert::Assert;
use predicates::prelude::*;
use predicates::str::contains;
use tempfile::TempDir;

/// A folder with a kernel and its launch file. `launch` has the settings, separated by commas.
fn kernel_folder(source: &str, launch: &str) -> TempDir {
    let launch = format!(
        "buffers.out = {{ type = \"i32\", len = 1024 }}\n\
         [[launch]]\nkernel = \"k\"\nargs = [\"out\"]\n{}\n",
        launch.replace(", ", "\n")
    );
    folder_with(&[("k.cu", source), ("k.launch.toml", &launch)])
}

/// A kernel that writes past its buffer if the preprocessor `condition` holds.
fn out_of_bounds_if(condition: &str) -> TempDir {
    let source = format!(
        "__global__ void k(int* out) {{\n#if {condition}\nout += 1024;\n#endif\n*out = 1;\n}}\n"
    );
    kernel_folder(&source, "grid = 1, block = 1")
}

fn command(folder: &TempDir, words: &str) -> assert_cmd::Command {
    let (ours, nvcc_flags) = words.split_once(" -- ").unwrap_or((words, ""));
    let mut command = reduce();
    command.current_dir(folder).args(ours.split(' ')).args(["--run-on", "cpu"]);
    if !ours.contains("--compile-commands") && !ours.contains("--toolkit") {
        command.args(["--toolkit", TOOLKIT]);
    }
    command.arg("--").args(nvcc_flags.split_whitespace());
    command
}

fn run(folder: &TempDir, words: &str) -> Assert {
    command(folder, words).assert()
}

fn copy_of(case: &str) -> TempDir {
    folder_with(&[("k.cu", &read(in_project(&format!("corpus/{case}.cu"))))])
}

#[test]
fn code_for_the_users_own_target_is_seen() {
    let folder = copy_of("verdicts/arch_specific_branch");
    run(&folder, "check k.cu --oracle bad-on-sm120 -- -arch=sm_120a")
        .code(3)
        .stderr(contains("k.cu:6"));
    run(&folder, "check k.cu --oracle bad-on-sm120 -- -arch=sm_120a -DFIXED").code(1);
    let several = "-gencode arch=compute_120a,code=sm_120a -gencode arch=compute_90,code=sm_90";
    for (condition, oracle, flags) in [
        ("__CUDA_ARCH_SPECIFIC__ == 1200", 120, several),
        ("__CUDA_ARCH_FAMILY_SPECIFIC__ == 1200", 121, "-gencode arch=compute_120f,code=sm_120"),
        ("__CUDA_ARCH__ == 800", 90, "-gencode arch=compute_80,code=sm_90"),
    ] {
        run(
            &out_of_bounds_if(condition),
            &format!("check k.cu --oracle bad-on-sm{oracle} -- {flags}"),
        )
        .code(3);
    }
}

#[test]
fn the_report_and_its_commands_keep_the_architecture_suffix() {
    let source =
        "__global__ void k(int* out) { out[1] = 2147483647 + int(blockDim.x & 0xfff) > 0; }";
    let folder = kernel_folder(source, "grid = 1, block = 1");
    run(&folder, "k.cu --oracle bad-on-sm120 --time-limit 0s -o o -- -arch=sm_120f").success();
    assert!(read(folder.path().join("o/run.sh")).contains("bad compute_120f sm_120f"));
    assert!(
        read(folder.path().join("o/REPORT.md")).contains("-gencode=arch=compute_120f,code=sm_120f")
    );
}

#[test]
fn a_program_that_asks_for_too_much_shared_memory_is_told_the_limit() {
    let folder = copy_of("verdicts/too_much_shared");
    run(&folder, "k.cu --oracle bad-on-sm120 -o o")
        .code(3)
        .stderr(contains("sm_120 allows 99 KiB").and(contains("k.cu:18")));
    assert_eq!(read_json(folder.path().join("o/report.json"))["verdict"], "source-fault");
    run(&folder, "check k.cu --oracle bad-on-sm90").code(1);
}

#[test]
fn a_launch_file_is_checked_against_each_limit_of_its_target() {
    let plain = "__global__ void k(int* out) { out[threadIdx.x] = 1; }";
    let bounded = plain.replace("void", "void __launch_bounds__(64)");
    let shared =
        "__global__ void k(int* out) { __shared__ int s[13000]; s[*out] = 1; *out = s[0]; }";
    let many_registers = "__global__ void k(int* out) { int v[100]; volatile int* in = out;
        _Pragma(\"unroll\") for (int i = 0; i < 100; ++i) v[i] = in[i];
        _Pragma(\"unroll\") for (int i = 100; i--;) if (v[i] == 7) in[i] = v[99 - i]; }";
    for (source, launch, limit) in [
        (plain, "grid = 1, block = 1, shared_bytes = 101377", "allows 99 KiB"),
        (plain, "grid = 1, block = [64,32]", "2048 threads in a block"),
        (plain, "grid = [1,65536], block = 2000", "allows 1024"),
        (&bounded, "grid = 1, block = 65", "`__launch_bounds__` allow 64"),
        (shared, "grid = 1, block = 1", "static shared memory, and sm_120 allows 48 KiB"),
        (many_registers, "grid = 1, block = 1024", "registers each"),
    ] {
        let answer = run(&kernel_folder(source, launch), "check k.cu --oracle bad-on-sm120");
        answer.code(3).stderr(contains(limit).and(contains("k.cu:1")));
    }
    run(
        &kernel_folder(plain, "grid = 1, block = 1, shared_bytes = 101376"),
        "check k.cu --oracle bad-on-sm120",
    )
    .code(1);
    run(&kernel_folder(&bounded, "grid = 1, block = 65"), "check k.cu --oracle hazard").code(3);
}

#[test]
fn flags_come_from_lists_files_and_the_environment() {
    let folder = out_of_bounds_if("A == 1 && B == 2");
    std::fs::write(folder.path().join("flags.rsp"), "--define-macro B=2\r\n").unwrap();
    for flags in [
        "-DA=1,B=2",
        "-keep-dir x -diag-warn 177 -DA=1 --options-file flags.rsp",
        "-dlto -DA=1 -DB=2",
    ] {
        run(&folder, &format!("check k.cu --oracle bad-on-sm120 -- {flags}")).code(3);
    }
    let mut command = command(&folder, "check k.cu --oracle bad-on-sm120");
    command
        .env("NVCC_PREPEND_FLAGS", "-DA=1 -arch=sm_80")
        .env("NVCC_APPEND_FLAGS", "-DB=2")
        .assert()
        .code(3);
}

#[test]
fn the_compile_command_chooses_the_toolkit_and_the_host_compiler() {
    let folder = out_of_bounds_if("defined FROM_THE_HOST_COMPILER");
    let host = folder.path().join("g++");
    std::fs::write(&host, "#!/bin/sh\nexec g++ -DFROM_THE_HOST_COMPILER \"$@\"\n").unwrap();
    make_executable(&host);
    let check = |flags: &str| {
        let line = format!(
            "ccache {} -forward-unknown-to-host-compiler {flags} -fPIC -x cu -c k.cu -o k.o",
            nvcc().display()
        );
        let entry =
            serde_json::json!([{ "directory": folder.path(), "file": "k.cu", "command": line }]);
        std::fs::write(folder.path().join("compile_commands.json"), entry.to_string()).unwrap();
        run(&folder, "check k.cu --oracle bad-on-sm120 --compile-commands .")
    };
    check("").code(1).stdout(contains(format!("CUDA {TOOLKIT}")));
    check("-ccbin=./g++").code(3);
}

#[test]
fn without_conda_installing_cuda_12_fails_and_names_what_is_needed() {
    let folder = folder_with(&[]);
    let mut command = reduce();
    command.env("PATH", folder.path()).env("XDG_DATA_HOME", folder.path());
    command
        .args(["toolkit", "install", "12.8.61"])
        .assert()
        .code(2)
        .stderr(contains("micromamba, mamba or conda"));
}

#[test]
#[ignore = "slow, and needs micromamba, mamba or conda"]
fn cuda_12_can_be_installed_and_used_by_check_and_bisection() {
    common::install_toolkits(&["12.9.86"]);
    let folder = copy_of("row_totals/kernel");
    let launch = in_project("corpus/row_totals/kernel.launch.toml");
    std::fs::copy(launch, folder.path().join("k.launch.toml")).unwrap();
    run(&folder, "check k.cu --oracle bad-on-sm120 --toolkit 12.9.86").success();
    run(&folder, "triage k.cu --oracle bad-on-sm120 --bisect-toolkits -o o").success();
    let toolkits = read_json(folder.path().join("o/report.json"))["toolkits"].to_string();
    assert!(toolkits.contains("\"12.8.") && toolkits.contains("\"13."), "{toolkits}");
}
