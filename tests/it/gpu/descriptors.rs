//! Tensor maps, textures, clusters and tensor cores on a GPU.

use crate::common::{folder_with, in_project, read, reduce};
use crate::descriptors::{assert_succeeds, triage};
use predicates::str::contains;
use std::process::Command;

#[test]
#[ignore = "needs a Hopper GPU"]
fn the_card_agrees_and_a_capture_of_the_reproducer_replays() {
    let folder = triage(&["--run-on", "gpu"]);
    let out = folder.path().join("out");
    assert_succeeds(Command::new("nvcc").args(["-arch=sm_90", "repro.cu", "-o", "repro"]), &out);
    let mut capture = reduce();
    capture.current_dir(&out).args(["capture", "-o", "launches", "--", "./repro"]);
    capture.assert().code(1).stdout(contains("got -1, want 41"));
    let launch = read(out.join("launches/0001.launch.toml"));
    assert!(
        ["tensor_map =", "[textures]", "surface = true", "cluster = 2"]
            .iter()
            .all(|it| launch.contains(it)),
        "{launch}"
    );
    let mut replay = reduce();
    replay.current_dir(&out).arg("check").arg(in_project("tests/data/descriptors/k.cu"));
    replay.args(["--launch", "launches", "--oracle", "bad-on-sm90", "--run-on", "cpu"]);
    replay.assert().success().stdout(contains("its replay matches"));
}

#[test]
#[ignore = "needs a Hopper GPU, and the ptxas bug of CUDA 13.0"]
fn the_reproducer_for_ptx_creates_the_descriptors_too() {
    let [ptx, launch] = ["ptx", "launch.toml"]
        .map(|it| read(in_project(&format!("corpus/reports/shift_pair_minus.{it}"))));
    let ptx =
        ptx.replace(".u64 out)", ".u64 out, .param .align 64 .b8 map[128], .param .u64 image)");
    let more = r#""out", { tensor_map = { buffer = "in", type = "u8", size = [32], box = [16] } }, "image"]
        cluster = 1
        [textures]
        image = { buffer = "in", type = "u32", size = [8], storage = "linear" }"#;
    let folder =
        folder_with(&[("k.ptx", &ptx), ("k.launch.toml", &launch.replace(r#""out"]"#, more))]);
    reduce()
        .current_dir(&folder)
        .args(["triage", "k.ptx", "--oracle", "bad-on-sm90", "-o", "out"])
        .assert()
        .success();
    assert!(read(folder.path().join("out/repro.cpp")).contains("cuLaunchKernelEx(&"));
    assert_cmd::Command::new(folder.path().join("out/run.sh"))
        .assert()
        .success()
        .stdout(contains("want"));
}

/// The sums cancel, so the card's rounding is most of what is left of them.
#[test]
#[ignore = "needs a GPU"]
fn the_rounding_of_tensor_cores_is_no_difference() {
    let source = r#"__global__ void k(const unsigned* in, float* out) {
        const unsigned t = threadIdx.x, a = in[t], b = in[32 + t];
        float* d = out + 4 * t;
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%4,%5,%5},{%6,%6},{%0,%1,%2,%3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "r"(a ^ 0x80008000), "r"(b));
    }"#;
    let launch = r#"buffers.in = { type = "f16", len = 128, random = [-100, 100] }
        buffers.out = { type = "f32", len = 128, random = [0, 1] }
        launch = [{ kernel = "k", grid = 1, block = 32, args = ["in", "out"] }]"#;
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", launch)]);
    let words = [
        "check",
        "k.cu",
        "--oracle",
        "differs",
        "--good",
        "--run-on cpu",
        "--bad",
        "--run-on gpu",
        "--",
        "-arch=sm_90",
    ];
    reduce().current_dir(&folder).args(words).assert().code(1);
}
