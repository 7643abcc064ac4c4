//! Runs that are killed, interrupted or disturbed.

mod anonymize;
mod output_folder;

use crate::common::{
    self, TOOLKIT, folder_with, in_project, make_executable, read, read_json, wait_until,
};
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const KILLS: u8 = 20;

/// A command that runs `reduce` so that all it writes stays in `folder`.
fn command(folder: &Path, words: &[&str]) -> Command {
    let mut command = common::reduce_process();
    std::fs::create_dir_all(folder.join("tmp")).unwrap();
    command.current_dir(folder).env("TMPDIR", folder.join("tmp")).args(words);
    command.args(["--toolkit", TOOLKIT, "--run-on", "cpu", "--cache-dir", "cache", "-o", "out"]);
    command
}

fn start(folder: &Path, words: &[&str]) -> Child {
    let log = File::create(folder.join("log")).unwrap();
    command(folder, words).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

fn finish(folder: &Path, words: &[&str]) -> assert_cmd::assert::Assert {
    assert_cmd::Command::from(command(folder, words)).assert()
}

fn wait_until_nothing_is_left(folder: &Path) {
    let works_here = |process: std::fs::DirEntry| {
        process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(folder))
    };
    wait_until(|| !Path::new("/proc").read_dir().unwrap().flatten().any(works_here));
    assert_eq!(folder.join("tmp").read_dir().unwrap().count(), 0);
}

/// The smallest token count in the run's progress lines so far.
fn smallest_logged_size(folder: &Path) -> Option<u64> {
    let size = |line: &str| line.split_once("s] ")?.1.split_once(" tokens")?.0.parse().ok();
    read(folder.join("log")).lines().filter_map(size).min()
}

/// Kills a reduction `KILLS` times. No logged progress may be lost, and the result must be that of
/// an undisturbed run.
fn assert_survives_kills(source: &Path, oracle: &str) {
    let words = [source.to_str().unwrap(), "--oracle", oracle];
    let result = Path::new("out/reduced").join(source.file_name().unwrap());
    let (undisturbed, killed, began) = (folder_with(&[]), folder_with(&[]), Instant::now());
    finish(undisturbed.path(), &words).success();
    let (whole, folder, mut best) = (began.elapsed(), killed.path(), u64::MAX);
    for seed in 0..KILLS {
        let mut run = start(folder, &words);
        let fraction = f64::from(blake3::hash(&[seed]).as_bytes()[0]) / 256.0;
        std::thread::sleep(whole.mul_f64(fraction / 5.0));
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until_nothing_is_left(folder);
        best = best.min(smallest_logged_size(folder).unwrap_or(best));
        if best < u64::MAX {
            let report = read_json(folder.join("out/report.json"));
            assert!(report["tokens"]["after"].as_u64().unwrap() <= best, "kill {seed}");
            assert!(folder.join(&result).is_file(), "kill {seed}");
        }
    }
    finish(folder, &words).success();
    assert_eq!(read(folder.join(&result)), read(undisturbed.path().join(&result)));
}

fn with_script(script: &str) -> tempfile::TempDir {
    let function = |n| format!("int f{n}(int a) {{ int b = a * {n}; return b + {n}00; }}\n");
    let source: String = (1..12).map(function).collect();
    let folder = folder_with(&[("k.cu", &source), ("test.sh", &format!("#!/bin/sh\n{script}\n"))]);
    make_executable(&folder.path().join("test.sh"));
    folder
}

#[test]
fn twenty_kills_lose_nothing() {
    let test = "grep -q 300 k.cu && grep -q 700 k.cu && c++ -x c++ -fsyntax-only k.cu";
    let folder = with_script(test);
    let oracle = format!("script:{}/test.sh", folder.path().display());
    assert_survives_kills(&folder.path().join("k.cu"), &oracle);
}

#[test]
fn a_kill_in_the_first_moments_leaves_nothing() {
    let folder = with_script("sleep 9");
    for moment in 0..300 {
        let mut run = start(folder.path(), &["k.cu", "--oracle", "script:test.sh"]);
        std::thread::sleep(Duration::from_micros(moment * 25));
        run.kill().unwrap();
        run.wait().unwrap();
    }
    wait_until_nothing_is_left(folder.path());
}

#[test]
#[ignore = "takes minutes"]
fn twenty_kills_lose_nothing_of_a_real_fault() {
    assert_survives_kills(&in_project("corpus/codebook_index/kernel.cu"), "bad-on-sm120");
}

#[test]
#[ignore = "slow"]
fn a_host_compilers_temporary_files_are_cleared_away() {
    let leaves_temporary_files =
        "#!/bin/sh\n[ \"$1\" = --version ] || mktemp >>\"$0.log\"\nexec g++ \"$@\"";
    let folder = folder_with(&[("g++", leaves_temporary_files)]);
    let (source, compiler) =
        (in_project("corpus/codebook_index/kernel.cu"), folder.path().join("g++"));
    make_executable(&compiler);
    let words = [source.to_str().unwrap(), "--oracle", "bad-on-sm120", "--time-limit", "0s"];
    let mut run = command(folder.path(), &words);
    run.args(["--", "-ccbin"]).arg(&compiler);
    assert_cmd::Command::from(run).assert().success();
    assert!(!read(folder.path().join("g++.log")).is_empty());
    wait_until_nothing_is_left(folder.path());
}

#[test]
fn an_output_folder_is_locked_and_an_interrupted_run_resumes() {
    let test = "here=$(dirname \"$0\")\ngrep -q 300 k.cu || exit 1\n\
                grep -q 700 k.cu || [ -e \"$here/free\" ] || { touch \"$here/held\"; setsid sleep 999; }";
    let (folder, words) = (with_script(test), ["k.cu", "--oracle", "script:test.sh"]);
    let (here, mut run) = (folder.path(), start(folder.path(), &words));
    wait_until(|| here.join("held").exists());
    finish(here, &words).code(2).stderr(contains("another reduce"));
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    wait_until_nothing_is_left(here);
    assert_eq!(read_json(here.join("out/report.json"))["complete"], false);
    assert!(read(here.join("out/reduced/k.cu")).contains("300"));
    assert!(here.join("out/bundle.tar.gz").is_file());

    File::create(here.join("free")).unwrap();
    finish(here, &words).success();
    assert_eq!(read(here.join("out/reduced/k.cu")).trim(), "300");
}

#[test]
fn a_slow_phase_is_in_the_log_and_the_time_limit_ends_a_test_under_way() {
    // The script's timeout is scaled from its first run. That run is slow, so `--time-limit` comes
    // first.
    let folder = with_script("grep -q 100 k.cu && grep -q 700 k.cu && exec sleep 2\nsleep 999");
    let words = ["k.cu", "--oracle", "script:test.sh", "--time-limit", "3s"];
    finish(folder.path(), &words).success().stderr(contains("s] asking the oracle about"));
    wait_until_nothing_is_left(folder.path());
    assert_eq!(read_json(folder.path().join("out/report.json"))["complete"], false);
    assert!(folder.path().join("out/bundle.tar.gz").is_file());
}

#[test]
fn a_damaged_cache_gives_the_same_answer_and_can_be_cleaned() {
    let folder = folder_with(&[]);
    let check = || {
        let mut command = common::reduce();
        command.arg("check").arg(in_project("corpus/codebook_index/kernel.cu"));
        command.args(["--oracle", "bad-on-sm120", "--toolkit", TOOLKIT, "--run-on", "cpu"]);
        command.arg("--cache-dir").arg(folder.path()).assert().success().get_output().stdout.clone()
    };
    let entries = || {
        let paths = glob::glob(&format!("{}/*/**/*", folder.path().display())).unwrap();
        paths.flatten().filter(|path| path.is_file()).collect::<Vec<_>>()
    };
    let answer = check();
    assert!(!entries().is_empty());
    for (number, path) in entries().iter().enumerate() {
        let mut bytes = std::fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        if number % 2 == 0 {
            bytes.truncate(middle)
        } else {
            bytes[middle] ^= 1
        }
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(check(), answer);
    common::reduce().args(["cache", "clean", "--cache-dir"]).arg(folder.path()).assert().success();
    assert!(entries().is_empty());
}

#[test]
fn an_interrupt_ends_a_run_in_the_interpreter() {
    let source = "__global__ void k(volatile int* flag) { for (;;) *flag = *flag + 1; }";
    let launch = "[buffers]\nflag = { type = \"i32\", len = 1 }\n\
                  [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 1\nargs = [\"flag\"]";
    let folder = folder_with(&[("k.cu", source), ("k.launch.toml", launch)]);
    let mut command = common::reduce_process();
    command.current_dir(&folder).args(["__execute", "k.cu", "--arch=sm_90", "--toolkit", TOOLKIT]);
    let mut run = command.arg(format!("--budget={}", u64::MAX)).spawn().unwrap();
    // Only the interpreter uses this much CPU time in the process itself, so it is running by then.
    let ticks = || read(format!("/proc/{}/stat", run.id())).split(' ').nth(13)?.parse().ok();
    wait_until(|| ticks() > Some(50));
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    wait_until(|| run.try_wait().unwrap().is_some());
    assert_eq!(run.wait().unwrap().code(), Some(130));
}

/// A scheduler signals every process of a job, and a batch then passes the signal on.
#[test]
fn a_second_sigterm_does_not_cut_a_graceful_stop_short() {
    let folder = with_script("sleep 0.1; grep -q 300 k.cu");
    let mut run = start(folder.path(), &["k.cu", "--oracle", "script:./test.sh"]);
    wait_until(|| smallest_logged_size(folder.path()).is_some());
    for _ in 0..3 {
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert!(read(folder.path().join("log")).contains("reduce: interrupted"));
}
