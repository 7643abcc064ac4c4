//! Tensor maps, textures and clusters, from a launch file or a capture to a reproducer.

use crate::common::{TOOLKIT, folder_with, in_project, nvcc, read, reduce};
use predicates::str::contains;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// Runs `reduce triage` on the test kernel. The report is in `out`, in the returned folder.
pub fn triage(options: &[&str]) -> TempDir {
    let folder = folder_with(&[]);
    let mut command = reduce();
    command.current_dir(&folder).arg("triage").arg(in_project("tests/data/descriptors/k.cu"));
    command.args(["--oracle", "bad-on-sm90", "-o", "out"]).args(options);
    command.assert().success().stderr(contains("pixels[4] is -1, not 41"));
    folder
}

pub fn assert_succeeds(command: &mut Command, folder: &Path) {
    assert!(command.current_dir(folder).status().unwrap().success(), "{command:?}");
}

#[test]
#[ignore = "slow"]
fn the_reproducer_creates_the_descriptors_of_the_launch_file() {
    let folder = triage(&["--run-on", "cpu", "--toolkit", TOOLKIT]);
    let out = folder.path().join("out");
    assert!(read(out.join("repro.cu")).contains("cudaLaunchAttributeClusterDimension"));
    assert_succeeds(Command::new(nvcc()).args(["-arch=sm_90", "-c", "repro.cu"]), &out);
}

#[test]
fn an_invalid_descriptor_is_reported() {
    let [source, launch] =
        ["cu", "launch.toml"].map(|it| read(in_project(&format!("tests/data/descriptors/k.{it}"))));
    for (right, wrong, code, message) in [
        ("box = [4, 2] } }", "box = [3, 2] } }", 2, "a multiple of 16 bytes"),
        ("box = [4, 2] } }", "tile = [4, 2] } }", 2, "unknown field `tile`"),
        ("size = [4, 2], filtered", "size = [4, 3], filtered", 2, "`image` needs 48 bytes"),
        ("surface = true", "filtered = true", 2, "`filtered` needs floats"),
        ("grid = 2", "grid = 3", 3, "not whole clusters"),
    ] {
        let folder =
            folder_with(&[("k.cu", &source), ("k.launch.toml", &launch.replace(right, wrong))]);
        let words =
            ["check", "k.cu", "--oracle", "bad-on-sm90", "--run-on", "cpu", "--toolkit", TOOLKIT];
        reduce().current_dir(&folder).args(words).assert().code(code).stderr(contains(message));
    }
}
