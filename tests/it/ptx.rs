//! PTX as the input, with no GPU.

use crate::common::{
    TOOLKIT, folder_with, in_project, make_executable, nvcc, read, read_json, reduce,
};
use assert_cmd::assert::Assert;
use predicates::str::contains;
use std::process::Command;
use tempfile::TempDir;

fn run(folder: &TempDir, words: &str) -> Assert {
    let mut command = reduce();
    command.current_dir(folder).args(shlex::split(words).unwrap());
    let needs_toolkit = !words.contains("--ptxas") && !words.starts_with("init");
    command
        .args(["--toolkit", TOOLKIT, "--run-on", "cpu"].iter().filter(|_| needs_toolkit))
        .assert()
}

fn shift_pair(change: impl Fn(String) -> String) -> TempDir {
    let [text, launch] = ["ptx", "launch.toml"]
        .map(|extension| read(in_project(&format!("corpus/reports/shift_pair_minus.{extension}"))));
    folder_with(&[("my k.ptx", &change(text)), ("my k.launch.toml", &launch)])
}

/// Edits the PTX so that all four threads store to one address.
fn racing(text: String) -> String {
    text.replace("add.u64 %to, %to, %offset;", "")
}

#[test]
fn a_race_in_unoptimised_ptx_shrinks_to_a_few_instructions_that_assemble() {
    let launch = read(in_project("corpus/own_bugs/kernels/missing_barrier.launch.toml"));
    let folder = folder_with(&[("k.launch.toml", &launch)]);
    let mut compiler = Command::new(nvcc());
    compiler.current_dir(&folder).args(["-G", "-ptx", "-arch=sm_90", "-o", "k.ptx"]);
    assert!(
        compiler.arg(in_project("corpus/own_bugs/missing_barrier.cu")).status().unwrap().success()
    );
    run(&folder, "k.ptx --oracle hazard -o o").success().stderr(contains("missing_barrier.cu:6"));

    let (result, archive) =
        (folder.path().join("o/reduced/k.ptx"), folder.path().join("o/bundle.tar.gz"));
    let text = read(&result);
    let is_instruction = |line: &&str| line.ends_with(';') && !line.trim().starts_with('.');
    assert!(text.lines().filter(is_instruction).count() <= 25 && !text.contains(".loc"), "{text}");
    assert!(archive.is_file() && read(folder.path().join("o/repro.ptx")) == text);
    let mut ptxas = Command::new(nvcc().with_file_name("ptxas"));
    assert!(ptxas.current_dir(&folder).arg("-arch=sm_90").arg(&result).status().unwrap().success());
    let mut compiler = Command::new("c++");
    assert!(
        compiler
            .current_dir(&folder)
            .args(["-fsyntax-only", "o/repro.cpp"])
            .status()
            .unwrap()
            .success()
    );
    run(&folder, "check o/reduced/k.ptx --oracle hazard").success().stdout(contains("shared-race"));
}

#[test]
fn without_a_gpu_a_bug_in_ptxas_is_never_ruled_out() {
    let folder = shift_pair(|text| text);
    run(&folder, "check 'my k.ptx' --oracle bad-on-sm90")
        .code(2)
        .stderr(contains("Use an sm_90 card"));
    run(&folder, "check 'my k.ptx' --oracle differs --good=-O0 --bad=-O3").code(2);
    run(&folder, "check 'my k.ptx' --oracle hazard").code(1);
    run(&shift_pair(racing), "check 'my k.ptx' --oracle bad-on-sm90")
        .code(3)
        .stderr(contains("my k.ptx:24: st.global"));
}

#[test]
fn a_race_is_a_warning_only_if_its_load_affects_nothing() {
    // Both warps load each of the first 32 elements. `stores` is what follows.
    let check = |stores: &str| {
        let ptx = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {{
            .reg .b32 %t, %lane, %v; .reg .b64 %base, %at, %own; .reg .pred %first, %big;
            ld.param.u64 %base, [p];
            mov.u32 %t, %tid.x;
            and.b32 %lane, %t, 31;
            mad.wide.u32 %at, %lane, 4, %base;
            mad.wide.u32 %own, %t, 4, %base;
            setp.lt.u32 %first, %t, 32;
            ld.global.u32 %v, [%at];
            add.u32 %v, %v, 1;
            @%first st.global.u32 [%at], %v;
            {stores}
            ret; }}"
        );
        let launch = "format = 1\n[buffers.data]\ntype = 'u32'\nlen = 64\nfill = 'iota'\n
            [[launch]]\nkernel = 'k'\ngrid = 1\nblock = 64\nargs = ['data']";
        run(&folder_with(&[("k.ptx", &ptx), ("k.launch.toml", launch)]), "sanitize k.ptx")
    };
    check("").success().stdout(contains("[unused-racy-read]"));
    for stores in [
        "@!%first st.global.u32 [%own], %v;",
        "setp.gt.s32 %big, %v, 1000;\n @%big st.global.u32 [%own], %lane;",
        "setp.gt.s32 %big, %v, 1000;\n @%big trap;",
    ] {
        check(stores).code(3).stdout(contains("[global-race]"));
    }
}

#[test]
fn an_overrun_does_not_shrink_to_a_null_pointer() {
    let folder =
        shift_pair(|text| text.replace("add.u64 %to, %to, %offset;", "add.u64 %to, %to, 32;"));
    run(&folder, "'my k.ptx' --oracle hazard -o out").success();
    run(&folder, "sanitize 'out/reduced/my k.ptx'").code(3).stdout(contains(", which has "));
}

#[test]
fn a_finding_gives_the_line_that_loc_names() {
    let located = |text: String| {
        let place = ".loc 2 9 1 // lib.py:9:1 @[ lib.py:4:2 @[ app.py:2:5 ] ]\n st.global";
        racing(text).replace("st.global", place) + ".file 1 \"app.py\"\n.file 2 \"lib.py\"\n"
    };
    let folder = shift_pair(located);
    std::fs::write(folder.path().join("app.py"), "def mix():\n    store(out, x)\n").unwrap();
    run(&folder, "check 'my k.ptx' --oracle bad-on-sm90")
        .code(3)
        .stderr(contains("app.py:2: store(out, x)"));
}

#[test]
fn a_byte_order_mark_crlf_and_a_trailing_nul_do_not_change_the_result() {
    let result = |folder: TempDir| {
        run(&folder, "'my k.ptx' --oracle hazard -o o").success();
        read(folder.path().join("o/reduced/my k.ptx"))
    };
    let odd = |text| format!("\u{feff}// caf\u{e9}\n{}\0", racing(text)).replace('\n', "\r\n");
    assert_eq!(result(shift_pair(odd)), result(shift_pair(racing)));
}

#[test]
fn bad_ptx_gets_a_message_that_names_the_cause() {
    type Edit = fn(String) -> String;
    let cases: [(Edit, &str); 6] = [
        (|text| text.replace("sub.s64", "sub.s65"), "my_k.ptx, line 23; error"),
        (|text| text.replace("8.8", "9.9"), "PTX 9.9 needs CUDA 13.9"),
        (|text| text[..500].into(), "cut short"),
        (|text| text[..115].into(), "cut short"),
        (|_| "\x7fELF\0\0\x02".into(), "not a cubin"),
        (|_| "int main() {}".into(), "is not PTX"),
    ];
    for (change, cause) in cases {
        run(&shift_pair(change), "check 'my k.ptx' --oracle hazard")
            .code(2)
            .stderr(contains(cause));
    }
}

#[test]
fn a_draft_launch_file_fits_the_entry() {
    let folder = shift_pair(|text| text);
    std::fs::remove_file(folder.path().join("my k.launch.toml")).unwrap();
    run(&folder, "check 'my k.ptx' --oracle hazard").code(2).stderr(contains("reduce init"));
    run(&folder, "init 'my k.ptx'").success();
    run(&folder, "check 'my k.ptx' --oracle hazard").code(1);
}

/// No known PTX crashes an available ptxas, so this test wraps the real one in a script that
/// crashes.
#[test]
fn a_crash_of_a_named_ptxas_is_reduced() {
    let folder = shift_pair(|text| text);
    let wrapper = format!(
        "#!/bin/sh\n{} \"$@\" || exit\nfor file; do :; done\ngrep -qs shr.u64 -- \"$file\" && kill -SEGV $$\nexit 0\n",
        nvcc().with_file_name("ptxas").display()
    );
    let ptxas = folder.path().join("ptxas");
    std::fs::write(&ptxas, wrapper).unwrap();
    make_executable(&ptxas);
    run(&folder, "'my k.ptx' --oracle compiler-crash --ptxas ptxas -o o")
        .success()
        .stdout(contains("compiler-crash"));
    let result = read(folder.path().join("o/repro.ptx"));
    assert!(result.contains("shr.u64") && !result.contains("st.global"), "{result}");
    assert!(
        read_json(folder.path().join("o/report.json"))["title"]
            .as_str()
            .unwrap()
            .contains("ptxas dies of SIGSEGV")
    );
    let mut script = assert_cmd::Command::new(folder.path().join("o/run.sh"));
    script.env("PTXAS", &ptxas).assert().success().stdout(contains("The fault shows"));
}

#[test]
fn a_script_and_a_batch_take_ptx() {
    let folder = shift_pair(racing);
    std::fs::write(folder.path().join("t.sh"), "#!/bin/sh\ngrep -q shl.b64 \"$1\"\n").unwrap();
    make_executable(&folder.path().join("t.sh"));
    run(&folder, "'my k.ptx' --oracle script:./t.sh -o o").success();
    assert!(!read(folder.path().join("o/reduced/my k.ptx")).contains("shr.u64"));
    run(&folder, "batch . --oracle hazard -o all").success();
    assert_eq!(
        read_json(folder.path().join("all/summary.json"))["cases"][0]["verdict"],
        "source-fault"
    );
}

#[test]
fn a_reproducer_has_the_target_that_its_script_assembles_for() {
    let folder = shift_pair(|text| text.replace(".target sm_90", ".target sm_120"));
    let mut command = reduce();
    command.current_dir(&folder).args(["triage", "my k.ptx", "--oracle", "bad-on-sm90", "-o", "o"]);
    command.args(["--toolkit", TOOLKIT, "--run-on", "sass"]).assert().success();
    assert!(read(folder.path().join("my k.ptx")).contains(".target sm_120"));
    let mut ptxas = Command::new(nvcc().with_file_name("ptxas"));
    assert!(
        ptxas.current_dir(&folder).args(["-arch=sm_90", "o/repro.ptx"]).status().unwrap().success()
    );
}
