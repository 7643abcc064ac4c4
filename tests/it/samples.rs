//! The correct kernels of `kernels/samples` get no finding and give a real GPU's results, and bugs
//! that are injected into them are found.

use crate::common;
use crate::common::execute::{execute, kernels_in, recording};
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// Buffers whose values depend on approximate instructions or on FMA contraction: the sample, the
/// buffer and the size of an element.
const ROUNDED: [(&str, &str, usize); 5] = [
    ("great_circle", "bearings", 8),
    ("great_circle", "distances", 8),
    ("great_circle", "costs", 8),
    ("layer_norm", "exact", 4),
    ("softmax", "shares", 4),
];

fn sample(name: &str, extension: &str) -> PathBuf {
    common::in_project(&format!("kernels/samples/{name}.{extension}"))
}

fn is_close(size: usize, gpu: &[u8], ours: &[u8]) -> bool {
    let number = |bytes: &[u8]| match size {
        4 => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
        _ => f64::from_le_bytes(bytes.try_into().unwrap()),
    };
    let epsilon = if size == 4 { f32::EPSILON.into() } else { f64::EPSILON };
    let mut pairs = gpu.chunks(size).map(number).zip(ours.chunks(size).map(number));
    pairs.all(|(gpu, ours)| (gpu - ours).abs() <= 16.0 * epsilon * gpu.abs().max(0.01))
}

fn agrees_with_recording(name: &str, recorded: &Path, options: &[&str]) {
    let run = execute(&sample(name, "cu"), options);
    assert!(run.outcome == "finished" && run.findings.is_empty(), "{name} {options:?}: {run:#?}");
    // Padding may be copied.
    let is_exact = run.unspecified_behaviour.iter().all(|it| it == "UnwrittenBytes");
    assert!(is_exact || !options.contains(&"--debug"), "{name} {options:?}");
    let files = std::fs::read_dir(recorded).unwrap().map(|entry| entry.unwrap().path());
    let buffers: Vec<_> = files.filter(|path| path.extension().unwrap() == "bin").collect();
    assert!(!buffers.is_empty(), "{name} has no recording: run scripts/record-samples");
    for path in buffers {
        let buffer = path.file_stem().unwrap().to_str().unwrap();
        let (gpu, ours) = (std::fs::read(&path).unwrap(), run.buffer(buffer));
        let rounded = ROUNDED.iter().find(|entry| (entry.0, entry.1) == (name, buffer));
        let is_near = rounded.is_some_and(|&(.., size)| is_close(size, &gpu, &ours));
        assert!(gpu == ours || is_near, "{name} {options:?}: `{buffer}` is not the GPU's");
    }
}

fn all_agree(build: &str, options: &[&str]) {
    let (recorded, names) = (recording("samples"), kernels_in("kernels/samples"));
    assert!(names.len() >= 30);
    names.par_iter().for_each(|name| {
        agrees_with_recording(name, &recorded.path().join(name).join(build), options);
    });
}

#[test]
fn unoptimised_samples_are_clean_and_right() {
    all_agree("debug", &["--arch", "sm_90", "--debug", "--checked"]);
    all_agree("debug", &["--arch", "sm_120", "--debug", "--checked"]);
}

#[test]
#[ignore = "slow"]
fn samples_are_right_in_a_relocated_run_too() {
    all_agree("debug", &["--arch", "sm_120", "--debug", "--relocated"]);
}

#[test]
#[ignore = "slow"]
fn optimised_samples_are_clean_and_right() {
    all_agree("optimised", &["--arch", "sm_120", "--checked"]);
    // This optimiser hoists a load out of its condition, into a race whose value is dropped.
    all_agree("optimised", &["--arch", "sm_90"]);
}

/// Asserts that each injected bug gives a finding of one of `kinds`. A bug is a sample's name, a
/// text that occurs once in the sample, and its replacement.
fn assert_all_found(bugs: &[(&str, &str, &str)], kinds: &[&str]) {
    let is_missed = |&&(name, right, wrong): &&(&str, &str, &str)| {
        let (source, launch) = (common::read(sample(name, "cu")), sample(name, "launch.toml"));
        assert_eq!(source.matches(right).count(), 1, "`{right}` in {name}");
        let folder = common::folder_with(&[("injected.cu", &source.replace(right, wrong))]);
        let launch = launch.to_str().unwrap();
        let options = ["--launch", launch, "--arch", "sm_120", "--debug", "--checked"];
        let findings = execute(&folder.path().join("injected.cu"), &options).findings;
        !findings.iter().any(|found| kinds.contains(&&*found.kind) && !found.sites.is_empty())
    };
    let missed: Vec<_> = bugs.par_iter().filter(is_missed).collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn dropped_synchronisation_is_a_race() {
    let bugs = [
        ("cub_block_scan", "__syncthreads();  // the scan's storage is free", ""),
        ("gemm_f32", "__syncthreads();  // loaded", ""),
        ("gemm_f32", "__syncthreads();  // used", ""),
        ("graph_levels", "__syncthreads();  // marked", ""),
        ("histogram", "__syncthreads();  // cleared", ""),
        ("histogram", "__syncthreads();  // counted", ""),
        ("layer_norm", "__syncthreads();  // the previous sum has been read", ""),
        ("ntt_goldilocks", "__syncthreads();  // between stages", ""),
        ("padded_structs", "__syncthreads();", ""),
        ("pointer_table", "__syncthreads();", ""),
        ("groups_tiles", "block.sync();", ""),
        ("reduce_shuffle", "__syncthreads();", ""),
        ("reduce_warp_sync", "__syncwarp();  // written", ""),
        ("reduce_warp_sync", "__syncwarp();  // read", ""),
        ("scan_blelloch", "__syncthreads();  // up", ""),
        ("scan_blelloch", "__syncthreads();  // down", ""),
        ("scan_blelloch", "__syncthreads();  // done", ""),
        ("scan_compact", "__syncthreads();  // before the next tile", ""),
        ("sort_bitonic", "__syncthreads();  // between stages", ""),
        ("sort_merge", "__syncthreads();  // merged", ""),
        ("sort_radix", "__syncthreads();  // scattered", ""),
        ("stencil_1d", "__syncthreads();", ""),
        ("stencil_2d", "__syncthreads();", ""),
        ("transpose", "__syncthreads();", ""),
        ("reduce_last_block", "__threadfence();  // the result before the ticket", ""),
        ("spin_lock", "__threadfence();  // the update before the unlock", ""),
        ("scan_look_back", "st.release.gpu", "st.relaxed.gpu"),
    ];
    assert_all_found(&bugs, &["shared-race", "global-race"]);
}

#[test]
fn dropped_synchronisation_may_end_the_run_before_the_second_access() {
    let never_waits = ("named_barriers", "if (round > 0) wait<kEmpty>();", "");
    assert_all_found(&[never_waits], &["divergent-barrier"]);
}

#[test]
fn an_index_off_by_one_is_out_of_bounds() {
    let bugs = [
        ("bit_fields", "registers[now.source]", "registers[now.source + 1]"),
        ("crc_variables", "i < length", "i <= length"),
        ("cub_warp", "totals[t / 8]", "totals[t / 8 + 1]"),
        ("gemm_f32", "depth < kTile", "depth <= kTile"),
        ("gemm_half", "i < kTile", "i <= kTile"),
        ("gemv_int8", "i < words", "i <= words"),
        ("great_circle", "i + 1 >= count", "i + 1 > count"),
        ("ntt_goldilocks", "roots[t] =", "roots[t + 1] ="),
        ("padded_structs", "(t + 1) % 48", "t + 1"),
        ("pointer_table", "row < rows", "row <= rows"),
        ("reduce_shared", "i = 0; i < count", "i = 0; i <= count"),
        ("sort_bitonic", "tile[low + gap]", "tile[low + gap + 1]"),
        ("sort_merge", "at > 0 &&", "at >= 0 &&"),
        ("spmv_csr", "row >= a.rows", "row > a.rows"),
        ("stencil_1d", "0), n - 1)", "0), n)"),
        ("stencil_2d", "dy <= 1", "dy <= 2"),
        ("stencil_3d", "k > 0", "k >= 0"),
        ("virtual_calls", "t % 3", "t % 4"),
    ];
    assert_all_found(&bugs, &["out-of-bounds"]);
}

#[test]
fn a_removed_initialiser_is_an_uninitialised_read() {
    let bugs = [
        ("bit_fields", "flags.executed = 0;", ""),
        ("crc_variables", "crc = recipe.seed;", "crc;"),
        ("gemm_f32", "[kPatch] = {};", "[kPatch];"),
        ("gemm_half", "float sum = 0;", "float sum;"),
        ("gemv_int8", "int sum = 0;", "int sum;"),
        ("graph_levels", "reached[node] = 0;", "{}"),
        ("histogram", "local[bin] = 0;", "{}"),
        ("named_barriers", "digest = 0;", "digest;"),
        ("ntt_goldilocks", "result = 1;", "result;"),
        ("padded_structs", "mine.speed = 0.5f;", ""),
        ("recursion", "found = 0;", "found;"),
        ("reduce_shared", "mine = 0;", "mine;"),
        ("reduce_shuffle", "sum = 0.0f;", "sum;"),
        ("scan_compact", "written = 0;", "written;"),
        ("softmax", "all{-1e30f, 0.0f};", "all;"),
        ("sort_radix", "int next = 0;", "int next;"),
        ("stencil_3d", "flow = 0;", "flow;"),
        ("wide_integers", "result = 1;", "result;"),
    ];
    assert_all_found(&bugs, &["uninitialised"]);
}
