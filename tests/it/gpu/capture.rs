//! Captures the launches of real applications, and reduces them to bundles.

use crate::common::{folder_with, in_project, read, read_json, reduce};
use cudarc::driver::{result as driver, sys};
use predicates::str::contains;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

fn assert_succeeds(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// A command that captures the application's launches into the folder `launches`.
fn capture(folder: &Path, application: &[&OsStr]) -> assert_cmd::Command {
    let mut command = reduce();
    command.current_dir(folder).args(["capture", "-o", "launches", "--"]).args(application);
    command
}

fn reduce_to_bundle(folder: &Path, source: &Path, options: &[&str], verdict: &str) {
    let mut command = reduce();
    command.current_dir(folder).arg(source).args(["--launch", "launches", "-o", "out"]);
    let run = command.args(options).assert().success().stderr(contains("its replay matches"));
    let report = read_json(folder.join("out/report.json"));
    println!("{}{}", String::from_utf8_lossy(&run.get_output().stderr), report["tokens"]);
    assert_eq!(report["verdict"], verdict);
    assert!(folder.join("out/bundle.tar.gz").is_file());
}

#[test]
#[ignore = "needs a GPU"]
fn a_cmake_project() {
    let (folder, library) = (folder_with(&[]), in_project("corpus/field_library"));
    let cmake = || {
        let mut cmake = Command::new("cmake");
        cmake.current_dir(&folder);
        cmake
    };
    assert_succeeds(
        cmake().args(["-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=90", "-S"]).arg(&library),
    );
    assert_succeeds(cmake().args(["--build", "build", "--target", "test_prover"]));
    let ctest = ["ctest", "--test-dir", "build", "-R", "prover"].map(OsStr::new);
    capture(folder.path(), &ctest).assert().success();
    let options = ["--compile-commands", "build", "--oracle", "bad-on-sm120"];
    let source = library.join("tests/test_prover.cu");
    reduce_to_bundle(folder.path(), &source, &options, "restrict-contract");
}

#[test]
#[ignore = "needs a GPU"]
fn a_python_program_with_a_cupy_raw_kernel() {
    let (folder, program) =
        (folder_with(&[]), in_project("tests/data/capture_apps/window_mask.py"));
    let mut command = capture(folder.path(), &["python3".as_ref(), program.as_ref()]);
    command.assert().code(1).stdout(contains("got"));
    let source = Path::new("launches/nvrtc/1/kernel.cu");
    reduce_to_bundle(folder.path(), source, &["--oracle", "bad-on-sm90"], "compiler-back-end");
}

#[test]
#[ignore = "needs a GPU"]
fn a_rust_test_that_launches_through_cudarc() {
    let (folder, source) = (folder_with(&[]), in_project("corpus/window_mask/program.cu"));
    let mut nvcc = Command::new("nvcc");
    assert_succeeds(
        nvcc.current_dir(&folder).args(["-arch=sm_90", "-cubin", "-o", "k.cubin"]).arg(&source),
    );
    let this = std::env::current_exe().unwrap();
    let mut command = capture(
        folder.path(),
        &[this.as_ref(), "--ignored".as_ref(), "the_rust_application".as_ref()],
    );
    command.env("WINDOW_MASK_CUBIN", "k.cubin").assert().code(101).stdout(contains("1 failed"));
    reduce_to_bundle(folder.path(), &source, &["--oracle", "bad-on-sm90"], "compiler-back-end");
}

/// The failing test that `a_rust_test_that_launches_through_cudarc` captures. Run alone, it does
/// nothing.
#[test]
#[ignore = "needs a GPU"]
fn the_rust_application() -> Result<(), driver::DriverError> {
    const CELLS: i32 = 16;
    const RADIUS: i32 = 3;
    let Some(cubin) = std::env::var_os("WINDOW_MASK_CUBIN") else { return Ok(()) };
    let cubin = std::fs::read(cubin).unwrap();
    let offsets: Vec<i32> = (0..CELLS * CELLS).map(|at| at / CELLS - at % CELLS).collect();
    let mut totals = vec![0; 2 * CELLS as usize];
    driver::init()?;
    // SAFETY: the arguments are those of `window_totals`, and each copy has its buffer's size.
    unsafe {
        driver::ctx::set_current(driver::primary_ctx::retain(driver::device::get(0)?)?)?;
        let upload = |values: &[i32]| -> Result<sys::CUdeviceptr, driver::DriverError> {
            let address = driver::malloc_sync(size_of_val(values))?;
            driver::memcpy_htod_sync(address, values).map(|()| address)
        };
        let (rows, columns) = (upload(&vec![0; offsets.len()])?, upload(&offsets)?);
        let (weights, out) = (upload(&[1; CELLS as usize])?, upload(&totals)?);
        let module = driver::module::load_data(cubin.as_ptr().cast())?;
        let kernel =
            driver::module::get_function(module, c"_Z13window_totalsPKiS0_S0_iiP6Totals".into())?;
        let mut values = [rows, columns, weights, CELLS as u64, RADIUS as u64, out];
        let mut arguments = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        let (block, stream) = ((CELLS as u32, 1, 1), driver::stream::null());
        driver::launch_kernel(kernel, (1, 1, 1), block, 0, stream, &mut arguments)?;
        driver::memcpy_dtoh_sync(&mut totals, out)?;
    }
    for (total, offsets) in totals.chunks(2).zip(offsets.chunks(CELLS as usize)) {
        assert_eq!(
            total[0] as usize,
            offsets.iter().filter(|offset| offset.abs() <= RADIUS).count()
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_launch_and_memory_replays_also_in_a_graph() {
    let (folder, source) =
        (folder_with(&[]), in_project("tests/data/capture_apps/every_launch.cu"));
    assert_succeeds(
        Command::new("nvcc").current_dir(&folder).args(["-arch=sm_90", "-o", "app"]).arg(&source),
    );
    capture(folder.path(), &["./app".as_ref()])
        .assert()
        .success()
        .stdout("cudaSuccess, total 15\n")
        .stderr(contains("recorded 5 of 5 launches"));
    assert!(read(folder.path().join("launches/0002.launch.toml")).contains("values = [5]"));
    let mut check = reduce();
    check.current_dir(&folder).arg("check").arg(&source);
    let checked = check.args(["--launch", "launches", "--oracle", "bad-on-sm90"]).assert().code(1);
    checked.stdout(contains("Launches checked: 5."));
}

#[test]
#[ignore = "needs a GPU"]
fn a_triton_script_gives_a_result_in_two_commands() {
    let (folder, program) = (folder_with(&[]), in_project("tests/data/capture_apps/mix.py"));
    let mut command = capture(folder.path(), &["python3".as_ref(), program.as_ref()]);
    command.env("TRITON_PTXAS_PATH", which::which("ptxas").unwrap());
    let message = command.assert().code(1).get_output().stderr.clone();
    let message = String::from_utf8(message).unwrap();
    let next =
        message.lines().find_map(|line| line.trim().strip_prefix("reduce launches/ptx/1/mix.ptx"));
    let next = shlex::split(next.expect(&message)).unwrap();
    assert!(next.contains(&"--ptxas".into()), "{message}");
    reduce_to_bundle(
        folder.path(),
        Path::new("launches/ptx/1/mix.ptx"),
        &Vec::from_iter(next[2..].iter().map(String::as_str)),
        "compiler-back-end",
    );
    println!("{}", read(folder.path().join("out/repro.ptx")));
}
