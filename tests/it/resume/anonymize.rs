//! With `--anonymize`, the archive holds no name, path or flag value of the user's. Here all of
//! those have `ZQ` in them.

use crate::common::{self, TOOLKIT, folder_with, make_executable, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Read;
use std::process::Command;
use tempfile::TempDir;

const HEADER: &str = "// ZQcomment
namespace ZQspace { struct ZQrecord { int ZQmember, size; }; }
#define ZQMACRO(x) (x)";
const KERNEL: &str = r#"#include <cassert>
#include <cstdio>
#include "ZQheader.h"
__device__ int ZQtable[2];
__global__ void ZQkernel(const ZQspace::ZQrecord* ZQin, int* ZQout) {
    if (ZQin->size == 1000) goto ZQlabel;
    assert(ZQin->ZQmember != 1000);
    if (ZQin->size == 1001) printf("ZQtext %s", ZQTOKEN);
    asm volatile("{ .reg .u32 ZQregister; mov.u32 ZQregister, 1; }");
    ZQout[threadIdx.x / ZQSHARING] = ZQMACRO(ZQin->ZQmember) + ZQtable[1] + threadIdx.x;
#ifdef ZQBAD
    ZQout[threadIdx.x] += 1;
#endif
ZQlabel:;
}"#;
const LAUNCH: &str = "buffers.ZQinput = { type = 'i32', len = 2, random = [1, 100] }
buffers.ZQoutput = { type = 'i32', len = 64 }
variables.ZQtable = { type = 'i32', values = [1, 2] }
[[launch]]\nkernel = 'ZQkernel'\ngrid = 1\nblock = 64\nargs = ['ZQinput', 'ZQoutput']";

fn project() -> TempDir {
    folder_with(&[
        ("ZQdir/ZQinclude/ZQheader.h", HEADER),
        ("ZQdir/ZQfile.cu", KERNEL),
        ("ZQdir/ZQfile.launch.toml", LAUNCH),
    ])
}

fn flags(sharing: u32) -> String {
    format!("-IZQinclude -DZQTOKEN=\"ZQvalue\" -DZQUNUSED=ZQother -DZQSHARING={sharing}")
}

fn command(folder: &TempDir, words: &str) -> Command {
    let mut command = common::reduce_process();
    command.current_dir(folder.path().join("ZQdir"));
    command
        .args(["--anonymize", "-o", "ZQout", "--run-on=cpu", "--toolkit", TOOLKIT])
        .args(words.split(' '));
    command
}

/// The whole decompressed bundle as text, including its tar headers.
fn unpacked(folder: &TempDir) -> String {
    let archive = std::fs::File::open(folder.path().join("ZQdir/ZQout/bundle.tar.gz")).unwrap();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(archive).read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).replace('\0', "")
}

#[track_caller]
fn assert_archive_is_anonymous(folder: &TempDir) -> String {
    let all = unpacked(folder);
    let here = folder.path().file_name().unwrap().to_str().unwrap();
    // PTX spells a string by its bytes.
    let leaks = all
        .lines()
        .filter(|line| ["ZQ", "90, 81", "90,81", here].iter().any(|it| line.contains(it)));
    assert_eq!(Vec::from_iter(leaks), [""; 0]);
    all
}

#[track_caller]
fn reduce_anonymously(folder: &TempDir, words: &str) -> String {
    assert_cmd::Command::from(command(folder, words)).assert().success();
    assert_archive_is_anonymous(folder)
}

#[test]
fn a_hazard_that_the_time_limit_leaves_unreduced() {
    let all = reduce_anonymously(
        &project(),
        &format!("ZQfile.cu --oracle=hazard --time-limit=0s -- {}", flags(2)),
    );
    assert!(all.contains("global-race") && all.contains("goto "), "{all}");
}

#[test]
fn builds_that_the_users_macros_tell_apart() {
    let words = format!(
        "ZQfile.cu --oracle=differs --good=-DZQGOOD --bad=-DZQBAD --time-limit=0s -- {}",
        flags(1)
    );
    let folder = project();
    reduce_anonymously(&folder, &words);

    // The renamed macros in the archive's flags must match those in its source.
    let archive = std::fs::File::open(folder.path().join("ZQdir/ZQout/bundle.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(folder.path()).unwrap();
    let report = common::read(folder.path().join("REPORT.md"));
    let macros = |end: &str| {
        let line = report.lines().find(|line| line.contains(end)).unwrap();
        Vec::from_iter(
            shlex::split(line).unwrap().into_iter().filter(|word| word.starts_with("-D")),
        )
    };
    let [good, bad] = ["-o good", "-o bad"]
        .map(|end| shlex::try_join(macros(end).iter().map(String::as_str)).unwrap());
    let mut check = common::reduce();
    check.current_dir(&folder).args([
        "check",
        "reduced/kernel.cu",
        "--oracle=differs",
        "--run-on=cpu",
    ]);
    check.args(["--toolkit", TOOLKIT, "--good", &good, "--bad", &bad]).assert().success();
}

#[test]
fn ptx_with_debug_data() {
    let folder = project();
    let mut nvcc = assert_cmd::Command::new(common::nvcc());
    nvcc.current_dir(folder.path().join("ZQdir")).args(["-ptx", "-lineinfo", "ZQfile.cu"]);
    nvcc.args(flags(2).split(' ')).assert().success();
    let path = folder.path().join("ZQdir/ZQfile.ptx");
    std::fs::write(&path, common::read(&path).replace("%rd", "%ZQwide")).unwrap();
    reduce_anonymously(&folder, "ZQfile.ptx --oracle=hazard --time-limit=0s");
}

#[test]
fn a_compilers_message() {
    let folder = project();
    std::fs::write(folder.path().join("ZQdir/ZQerror.cu"), "int ZQf() { return ZQundeclared; }")
        .unwrap();
    reduce_anonymously(
        &folder,
        "ZQerror.cu --oracle=compiler-crash --match=undefined|ZQpattern --time-limit=0s",
    );
}

#[test]
fn a_script_that_needs_the_files_name_and_is_interrupted() {
    let folder = project();
    let at = |name: &str| folder.path().join("ZQdir").join(name);
    let script = "#!/bin/sh\n[ -e ZQfile.cu ] || exit 1\ngrep -q goto ZQfile.cu || { touch \"$0.held\"; sleep 999; }";
    std::fs::write(at("ZQtest.sh"), script).unwrap();
    make_executable(&at("ZQtest.sh"));
    let mut run = command(&folder, &format!("ZQfile.cu --oracle=script:ZQtest.sh -- {}", flags(1)))
        .spawn()
        .unwrap();
    wait_until(|| at("ZQtest.sh.held").exists());
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_archive_is_anonymous(&folder);
}

#[test]
fn a_failure_to_anonymize_removes_the_earlier_archive() {
    let folder = super::with_script("grep -q 'int f3' k.cu");
    let words = ["k.cu", "--oracle", "script:test.sh"];
    super::finish(folder.path(), &words).success();
    super::finish(folder.path(), &[&words[..], &["--anonymize"]].concat()).code(2);
    assert!(!folder.path().join("out/bundle.tar.gz").exists());
}

/// The experiments mention buffers by name. Here that name also occurs in the toolkit's headers.
#[test]
#[ignore = "slow"]
fn a_wrong_answer_with_all_its_experiments() {
    let folder = project();
    let launch = LAUNCH.replace("ZQoutput", "texture");
    std::fs::write(folder.path().join("ZQdir/ZQfile.launch.toml"), launch).unwrap();
    let words = format!("ZQfile.cu --oracle=differs --good=-DZQGOOD --bad=-DZQBAD -- {}", flags(1));
    let all = reduce_anonymously(&folder, &words);
    assert!(all.contains("add `volatile`") && !all.contains("texture"), "{all}");
}

#[test]
fn a_finished_search() {
    reduce_anonymously(&project(), &format!("ZQfile.cu --oracle=hazard -- {}", flags(2)));
}
