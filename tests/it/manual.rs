//! Runs the commands of the README and the walk-through exactly as they are written.

use crate::common::{self, folder_with, in_project, read};
use std::path::Path;

/// Runs the shell blocks of a page in a copy of the corpus, except the lines that build `reduce`.
fn run_page(page: &str) -> tempfile::TempDir {
    let (text, folder) = (read(in_project(page)), folder_with(&[]));
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let lines = blocks
        .flat_map(str::lines)
        .filter(|it| !it.starts_with("scripts/") && !it.starts_with("cargo "));
    let script = format!("cp -r \"$0\" .\n{}", Vec::from_iter(lines).join("\n"));
    let ours = Path::new(env!("CARGO_BIN_EXE_reduce")).with_file_name("");
    let mut shell = assert_cmd::Command::new("sh");
    shell.env("PATH", format!("{}:{}", ours.display(), std::env::var("PATH").unwrap()));
    shell.env("XDG_CACHE_HOME", folder.path().join("cache")).current_dir(&folder);
    shell.args(["-exc", &script]).arg(in_project("corpus")).assert().success();
    folder
}

#[test]
#[ignore = "slow"]
fn the_readme_gives_the_example_report() {
    let folder = run_page("README.md");
    // The rest of the report depends on the machine's versions and its other toolkits.
    let first_part = |path| read(path).split("\n**Cause.**").next().unwrap().to_owned();
    let ours = first_part(folder.path().join("kernel-reduced/REPORT.md"));
    assert_eq!(ours, first_part(in_project("docs/example-report.md")));
}

#[test]
#[ignore = "takes minutes, and needs CMake"]
fn the_walk_through_ends_with_a_fixed_project() {
    let folder = run_page("docs/walkthrough.md");
    let out = folder.path();
    let report = common::read_json(out.join("prover-reduced/report.json"));
    assert_eq!(report["verdict"], "restrict-contract");
    assert!(report["tokens"]["after"].as_u64().unwrap() <= 200);
    common::assert_first_screen(&out.join("prover-reduced"));
}
