//! A run never deletes or overwrites what it did not write, or what the user has edited.

use super::{finish, with_script};
use crate::common::{self, read};
use predicates::prelude::*;
use predicates::str::contains;
use std::fs;

const WORDS: [&str; 3] = ["k.cu", "--oracle", "script:test.sh"];

#[test]
fn a_second_run_keeps_the_users_files_and_edits() {
    let folder = with_script("grep -q 300 k.cu");
    let at = |name: &str| folder.path().join("out").join(name);
    finish(folder.path(), &WORDS).success();
    let result = read(at("reduced/k.cu"));
    finish(folder.path(), &WORDS).success().stderr(contains("kept").not());

    let added = ["notes.txt", "reduced/notes.txt", "reduced/tries/1.cu"];
    let edited =
        ["reduced/k.cu", "repro.cu", "REPORT.md", "run.sh", "report.json", "bundle.tar.gz"];
    fs::create_dir(at("reduced/tries")).unwrap();
    added.iter().chain(&edited).for_each(|name| fs::write(at(name), "mine").unwrap());
    finish(folder.path(), &WORDS).success().stderr(contains("it is kept as out/kept-1/repro.cu"));
    for name in added.map(String::from).into_iter().chain(edited.map(|it| format!("kept-1/{it}"))) {
        assert_eq!(read(at(&name)), "mine", "{name}");
    }
    assert_eq!(read(at("reduced/k.cu")), result);

    fs::write(at("repro.cu"), "again").unwrap();
    finish(folder.path(), &[&["triage"], &WORDS[..]].concat()).success();
    assert_eq!([read(at("kept-1/repro.cu")), read(at("kept-2/repro.cu"))], ["mine", "again"]);
}

#[test]
fn a_batch_keeps_an_edited_summary_and_an_old_log() {
    let folder = with_script("grep -q 300 k.cu");
    let at = |name: &str| folder.path().join(name);
    let batch = || {
        let mut command = common::reduce();
        command.current_dir(&folder).args(["batch", ".", "--oracle=script:test.sh", "-o", "night"]);
        command.assert().success();
    };
    batch();
    fs::write(at("night/SUMMARY.md"), "mine").unwrap();
    fs::write(at("night/logs/k.log"), "mine too").unwrap();
    fs::write(at("k.cu"), "int a = 300, b;").unwrap();
    batch();
    assert_eq!(read(at("night/kept-1/SUMMARY.md")), "mine");
    assert_eq!(read(at("night/cases/k/earlier-1/run.log")), "mine too");
}

#[test]
fn files_that_are_only_named_like_ours_are_left_alone() {
    let object = format!("objects/ab/{}", "c".repeat(62));
    let abandoned = "tmp/reduce-run-99999999-backup";
    let folder = common::folder_with(&[
        (&object, "mine"),
        (&format!("{abandoned}/notes"), "mine"),
        ("k.cu", "__global__ void k() {}"),
    ]);
    let at = |name: &str| folder.path().join(name);
    fs::File::open(at(abandoned)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    std::os::unix::fs::symlink("elsewhere", at("k.launch.toml")).unwrap();
    let run = |words: &[&str]| {
        common::reduce().current_dir(&folder).env("TMPDIR", at("tmp")).args(words).assert()
    };
    run(&["cache", "clean", "--cache-dir=objects"]).success();
    run(&["init", "k.cu"]).code(2);
    assert!(at(&object).exists() && at(abandoned).exists() && at("k.launch.toml").is_symlink());
}
