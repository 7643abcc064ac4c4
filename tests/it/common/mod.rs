//! Helpers that the integration tests share.

pub mod batch;
pub mod execute;
pub mod snapshot;

use assert_cmd::Command;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The CUDA release that gives wrong results for `codebook_index` and `row_totals` in the corpus.
pub const TOOLKIT: &str = "13.2.51";

/// A command that runs `reduce` to its end, with a cache that is not the user's.
pub fn reduce() -> Command {
    reduce_process().into()
}

/// Like [`reduce`], but the command can be spawned, so that a test can act while it runs.
pub fn reduce_process() -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_reduce"));
    command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// Installs the releases that are missing. Tests take turns, because two installations of one
/// release at the same time would collide.
pub fn install_toolkits(versions: &[&str]) {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock();
    reduce().args(["toolkit", "install"]).args(versions).assert().success();
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A temporary folder with these files in it.
pub fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub fn make_executable(path: &Path) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Polls until the condition holds. The time limit only makes sure that a broken test ends.
#[track_caller]
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened() {
        assert!(start.elapsed().as_secs() < 300, "it did not happen");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn read_json(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_str(&read(path)).unwrap()
}

/// The nvcc of `TOOLKIT`.
pub fn nvcc() -> PathBuf {
    let listed =
        String::from_utf8(reduce().args(["toolkit", "list"]).output().unwrap().stdout).unwrap();
    let root =
        listed.lines().find_map(|line| line.strip_prefix(TOOLKIT)).expect("run scripts/test");
    Path::new(root.trim()).join("bin/nvcc")
}

/// Returns the part of `REPORT.md` before its first collapsed section, and asserts that this part
/// is short and names the toolkit and the host compiler.
#[track_caller]
pub fn assert_first_screen(out: &Path) -> String {
    let report = read(out.join("REPORT.md"));
    let first = report.split("<details>").next().unwrap();
    assert!(
        first.lines().count() <= 80
            && report.matches("Not run").count() + report.matches(" not run").count() <= 1,
        "{report}"
    );
    assert!(
        first.contains("**Toolkit:** CUDA 1") && first.contains("**Host compiler:** c++"),
        "{report}"
    );
    first.into()
}
