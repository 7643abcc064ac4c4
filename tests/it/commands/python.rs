//! Python scripts on the stand-in device. `scripts/test` installs their packages.

use super::{on_script, sanitized};
use crate::common::{folder_with, in_project, read, read_json};
use predicates::str::contains;
use std::path::Path;
use tempfile::TempDir;

fn python() -> String {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python/bin/python");
    assert!(python.exists(), "run scripts/test");
    shlex::try_quote(python.to_str().unwrap()).unwrap().into()
}

fn numba_project() -> TempDir {
    folder_with(&[("reverse.py", &read(in_project("tests/data/capture_apps/numba_reverse.py")))])
}

#[test]
fn a_racy_numba_script_gets_its_python_lines_and_is_clean_when_mended() {
    let (folder, script) = (numba_project(), format!("{} reverse.py", python()));
    let report = sanitized(&folder, &script, 3);
    let race = &report["findings"][0];
    let sites = race["sites"].as_array().unwrap().iter().chain([&race["launched_at"]]);
    let mut places =
        Vec::from_iter(sites.map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"])));
    places.sort();
    assert_eq!(places, ["reverse.py:15", "reverse.py:18", "reverse.py:22"], "{report:#}");
    assert!(
        race["kind"] == "shared-race"
            && race["cure"].as_str().unwrap().contains("`cuda.syncthreads()`")
    );
    on_script(&folder, "sanitize", &format!("FIXED=1 {script}"))
        .assert()
        .code(0)
        .stdout(contains("63.0\nclean"));
}

#[test]
fn a_bundle_names_the_producer_of_its_ptx() {
    let folder = numba_project();
    on_script(&folder, "--oracle hazard -o out", &format!("{} reverse.py", python()))
        .assert()
        .success();
    let producer = &read_json(folder.path().join("out/report.json"))["producer"];
    assert!(regex::Regex::new(r"^Numba \d+\.\d+").unwrap().is_match(producer.as_str().unwrap()));
    assert!(read(folder.path().join("out/REPORT.md")).contains("The PTX is from Numba"));
}

#[test]
fn a_cuda_python_script_gets_the_lines_of_its_source_and_of_its_launch() {
    let script = r#"from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
device = Device()
device.set_current()
source = 'extern "C" __global__ void fill(int* v) {\n v[threadIdx.x] = 1; }'
kernel = Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("fill")
stream = device.create_stream()
launch(stream, LaunchConfig(grid=1, block=33), kernel, device.allocate(128, stream=stream))
stream.sync()
"#;
    let report =
        sanitized(&folder_with(&[("fill.py", script)]), &format!("{} fill.py", python()), 3);
    let finding = &report["findings"][0];
    assert!(finding["kind"] == "out-of-bounds" && finding["sites"][0]["line"] == 2, "{report:#}");
    assert_eq!(finding["launched_at"]["line"], 7);
}

#[test]
fn the_runtime_module_of_cuda_python_uses_the_stand_in() {
    let script = "from cuda.bindings import runtime\n_, x = runtime.cudaMalloc(16)\nruntime.cudaMemset(x, 0, 17)\n";
    let report =
        sanitized(&folder_with(&[("fill.py", script)]), &format!("{} fill.py", python()), 2);
    assert!(
        report["findings"][0]["kind"] == "handled-error"
            && report["findings"][0]["sites"][0]["line"] == 3,
        "{report:#}"
    );
}

#[test]
fn the_users_own_sitecustomize_still_runs() {
    let folder = folder_with(&[("sitecustomize.py", "print('their own')")]);
    let mut command = on_script(&folder, "sanitize", "python3 -c pass");
    command.env("PYTHONPATH", folder.path()).assert().code(2).stdout(contains("their own"));
}
