//! Validates the interpreter and our replacement for the CUDA runtime against the recorded output
//! of `kernels/conformance/programs` on a real GPU with the real runtime.

use crate::common::execute::{kernels_in, recording};
use crate::common::{TOOLKIT, in_project, read, reduce};
use rayon::prelude::*;

const FOLDER: &str = "kernels/conformance/programs";

/// Splits a line that `rows.cuh` printed into its label and its words.
fn parse_row(row: &str) -> (&str, Vec<u32>) {
    let (label, words) = row.rsplit_once(':').unwrap_or((row, ""));
    (label, words.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap()).collect())
}

fn agrees(label: &str, gpu: u32, ours: u32) -> bool {
    let half = |word: u32, shift: u32| half::f16::from_bits((word >> shift) as u16).to_f32();
    let is_near = |a: f32, b: f32, distance: &str| (a - b).abs() <= distance.parse().unwrap();
    match label.split(' ').collect::<Vec<_>>()[..] {
        _ if gpu == ours => true,
        ["f32", distance, ..] => is_near(f32::from_bits(gpu), f32::from_bits(ours), distance),
        ["f16", distance, ..] => {
            [0, 16].into_iter().all(|at| is_near(half(gpu, at), half(ours, at), distance))
        }
        _ => false,
    }
}

pub fn assert_matches_the_recording(run_on: &str) {
    let recorded = recording("conformance");
    let seed = format!("-DSEED={}", read(recorded.path().join("seed")).trim());
    let toolkit = std::env::var("REDUCE_TEST_TOOLKIT").unwrap_or(TOOLKIT.into());
    let disagreements = |name: &String| {
        let (mut command, cache) = (reduce(), tempfile::tempdir().unwrap());
        command
            .arg("__record")
            .arg(in_project(&format!("{FOLDER}/{name}.cu")))
            .arg("--cache-dir")
            .arg(cache.path());
        let output = command
            .args(["--arch", "sm_90a", "--toolkit", &toolkit, "--run-on", run_on, "--", &seed])
            .output()
            .unwrap();
        let Ok(report) = serde_json::from_slice::<serde_json::Value>(&output.stdout) else {
            return vec![format!("{name}: {}", String::from_utf8_lossy(&output.stderr))];
        };
        let (gpu, ours) = (
            read(recorded.path().join(format!("{name}.rows"))),
            report["output"].as_str().unwrap(),
        );
        assert!(gpu.lines().count() > 5, "{name} has no rows");
        let rows = gpu
            .lines()
            .map(parse_row)
            .zip(ours.lines().chain(std::iter::repeat("")).map(parse_row));
        let wrong = rows.filter_map(|((label, gpu), (our_label, ours))| {
            if (label, gpu.len()) != (our_label, ours.len()) {
                return Some(format!("{name}: `{our_label}` stands for `{label}`"));
            }
            let mut wrong = (0..gpu.len()).filter(|&at| !agrees(label, gpu[at], ours[at]));
            let at = wrong.next()?;
            Some(format!(
                "{name}: {label}: word {at} is {:x}, not {:x}, and {} more differ",
                gpu[at],
                ours[at],
                wrong.count()
            ))
        });
        wrong.collect()
    };
    let wrong: Vec<_> = kernels_in(FOLDER).par_iter().flat_map(disagreements).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_program_agrees_with_the_hardware() {
    assert_matches_the_recording("cpu");
}
