//! Validates the interpreter and the simulator against a real GPU's recorded results for
//! `kernels/conformance`: bit for bit, except where PTX only bounds the error.

use crate::common;
use crate::common::execute::{execute, kernels_in, recording};
use predicates::str::contains;
use rayon::prelude::*;
use std::path::Path;

// These three must match `kernels/conformance/table.cuh`.
const CASES: usize = 512;
const OPERANDS: usize = 4;
const LABEL_BYTES: usize = 320;

/// How far a result may be from the hardware's: in units in the last place, or as an absolute
/// error.
#[derive(Clone, Copy, Default)]
struct Tolerance {
    ulps: u64,
    absolute: f64,
}

/// `text` is a row's PTX, or the name of a function of the maths library.
fn tolerance(text: &str, result: &str) -> Tolerance {
    let ulps = |ulps| Tolerance { ulps, absolute: 0.0 };
    let name = text.split(['.', ' ']).next().unwrap();
    let is_approximate = text.contains(".approx") || text.starts_with("div.full");
    match (name, result) {
        // Only the high word is computed.
        ("rcp" | "rsqrt", "F64") if text.contains(".approx.ftz") => ulps(1 << 32),
        ("sin" | "cos", "F32") if is_approximate => {
            Tolerance { ulps: 0, absolute: 2f64.powf(-20.5) }
        }
        ("lg2", "F32") => Tolerance { ulps: 2, absolute: 2f64.powi(-22) },
        // A relative error of 2^-11.
        ("tanh", "F32") if is_approximate => ulps(1 << 12),
        ("div" | "ex2" | "rsqrt", "F32") if is_approximate => ulps(2),
        _ if is_approximate => ulps(1),
        // These library functions use approximate instructions.
        ("rsqrt", "F64") => ulps(1),
        (_, "F32") if BUILT_ON_APPROXIMATIONS.contains(&text) => ulps(2),
        _ => Tolerance::default(),
    }
}

#[rustfmt::skip]
const BUILT_ON_APPROXIMATIONS: [&str; 23] = [
    "expf", "exp2f", "exp10f", "expm1f", "powf", "tanf", "asinf", "acosf", "atanf", "sinhf", "coshf",
    "tanhf", "asinhf", "acoshf", "atanhf", "rsqrtf", "cbrtf", "rcbrtf", "erff", "erfcf", "erfinvf",
    "normcdff", "tgammaf",
];

fn agrees(result: &str, tolerance: Tolerance, gpu: u64, ours: u64) -> bool {
    let (bits, lanes) = match result {
        "F16" | "BF16" => (16, 1),
        "F16X2" | "BF16X2" => (16, 2),
        "F32" => (32, 1),
        _ => (64, 1),
    };
    let lane = |value: u64, index: u32| (value >> (index * bits)) & (u64::MAX >> (64 - bits));
    let number = |value: u64| f64::from(f32::from_bits(value as u32));
    let is_near = |index| lane(gpu, index).abs_diff(lane(ours, index)) <= tolerance.ulps;
    gpu == ours
        || (tolerance.ulps != 0 && (0..lanes).all(is_near))
        || (number(gpu) - number(ours)).abs() < tolerance.absolute
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
}

/// One line for each instruction that disagrees with the recording. A family is one source file,
/// which tests a group of instructions.
fn disagreements(family: &str, recorded: &Path, run_on: &str) -> Vec<String> {
    let seed = format!("-DSEED={}", common::read(recorded.join("seed")).trim());
    let folder = common::in_project("kernels/conformance");
    let launch = folder.join("family.launch.toml");
    let options = ["--launch", launch.to_str().unwrap(), "--arch", "sm_90", "--run-on", run_on];
    let options = [&options[..], &["--", &seed, "-Xptxas=-O0"]].concat();
    let run = execute(&folder.join(format!("{family}.cu")), &options);
    let read = |name| std::fs::read(recorded.join(family).join(name)).unwrap();
    let labels = read("labels.bin");
    assert!(labels == run.buffer("labels"), "{family} has changed: run scripts/record-conformance");
    let (gpu, ours) = (words(&read("results.bin")), words(&run.buffer("results")));
    let operands = words(&run.buffer("operands"));
    let rows = labels.chunks(LABEL_BYTES).take_while(|label| label[0] != 0).enumerate();
    assert!(rows.clone().count() > 0, "{family} has no rows");
    rows.filter_map(|(row, label)| {
        let label = str::from_utf8(label).unwrap().trim_end_matches('\0');
        let (result, text) = (label.split(' ').next()?, label.split_once(": ")?.1);
        let tolerance = tolerance(text, result);
        let mut cases = row * CASES..(row + 1) * CASES;
        let at = cases.find(|&at| !agrees(result, tolerance, gpu[at], ours[at]))?;
        let given = &operands[at * OPERANDS..][..OPERANDS];
        Some(format!("{family}: {text} of {given:x?} is {:x}, not {:x}", gpu[at], ours[at]))
    })
    .collect()
}

fn every_family_agrees(run_on: &str) {
    let recorded = recording("conformance");
    let families = kernels_in("kernels/conformance");
    let wrong =
        families.par_iter().flat_map(|family| disagreements(family, recorded.path(), run_on));
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_interpreter_agrees_with_the_hardware() {
    every_family_agrees("cpu");
}

#[test]
#[ignore = "slow"]
fn the_simulator_agrees_with_the_hardware() {
    every_family_agrees("sass");
}

#[test]
#[ignore = "installs CUDA 13.4"]
fn the_interpreter_agrees_on_the_instructions_of_newer_toolkits() {
    let (recorded, ours) = (recording("newer"), tempfile::tempdir().unwrap());
    // This toolkit goes in its own folder, because other tests try every installed toolkit.
    let data = Path::new(env!("CARGO_TARGET_TMPDIR")).join("newer");
    let reduce = |words: &str| {
        let mut command = common::reduce();
        command.env("XDG_DATA_HOME", &data).args(words.split(' '));
        command
    };
    reduce("toolkit install 13.4.92").assert().success();
    let source = common::in_project("kernels/conformance/newer/instructions.cu");
    let mut run = reduce("__execute --toolkit 13.4.92 --arch sm_90 --debug --checked --dump");
    run.arg(ours.path()).arg(source).assert().stdout(contains(r#""findings": []"#));
    for buffer in ["products.bin", "copied.bin"] {
        let [gpu, ours] =
            [&recorded, &ours].map(|it| std::fs::read(it.path().join(buffer)).unwrap());
        assert!(gpu == ours, "{buffer} differs");
    }
}
