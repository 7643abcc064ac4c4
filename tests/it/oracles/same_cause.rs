//! A candidate that shows the input's symptom for another reason is rejected.

use super::{assert_referee_answers, run};
use crate::common::{folder_with, read, read_json};

const LAUNCH: &str = "[buffers]\nout = { type = \"i32\", len = 4 }\n\
                      [[launch]]\nkernel = \"k\"\ngrid = 1\nblock = 4\nargs = [\"out\"]\n";

/// A file name, replacements that keep the input's line numbers, and the referee's expected status.
type Candidate<'a> = (&'a str, &'a [(&'a str, &'a str)], u8);

fn assert_judgements(oracle: &str, input: &str, edits: &[Candidate]) {
    let edited = |replacements: &[(&str, &str)]| {
        replacements.iter().fold(input.to_owned(), |text, (old, new)| {
            assert!(text.contains(old), "{old}");
            text.replace(old, new)
        })
    };
    let mut candidates = vec![("input.cu", input.to_owned(), 0)];
    candidates.extend(edits.iter().map(|(name, with, status)| (*name, edited(with), *status)));
    assert_referee_answers(oracle, LAUNCH, &candidates);
}

#[test]
fn a_race_of_a_read_does_not_become_one_of_two_writes() {
    let input = "__global__ void k(int* out) {
        int t = threadIdx.x;
        if (t < 3) out[t] += out[t + 1] + t + 1;
    }";
    let edits: &[Candidate] = &[
        ("one_element.cu", &[("out[t] +=", "out[0] +=")], 1),
        ("simpler.cu", &[("+= out[t + 1] + t", "= out[t + 1]")], 0),
    ];
    assert_judgements("hazard", input, edits);
}

#[test]
fn a_race_around_a_loop_keeps_the_barrier_within_it() {
    let input = "__global__ void k(int* out) {
        __shared__ int tile[4];
        for (int round = 0; round < 2; ++round) {
            tile[threadIdx.x] = round + 1;
            __syncthreads();
            out[threadIdx.x] += tile[threadIdx.x ^ 1];
        }
    }";
    let edits: &[Candidate] = &[
        ("no_barrier.cu", &[("__syncthreads();", "")], 1),
        ("simpler.cu", &[("] += tile", "] = tile")], 0),
    ];
    assert_judgements("hazard", input, edits);
}

#[test]
fn a_wait_for_a_flag_does_not_become_an_empty_loop() {
    let input = "__global__ void k(int* out) {
        if (threadIdx.x == 4) atomicExch(out, 1);
        while (atomicAdd(out, 0) == 0) {}
    }";
    let edits: &[Candidate] = &[
        ("empty.cu", &[("atomicAdd(out, 0) == 0", "1")], 1),
        ("simpler.cu", &[("if (threadIdx.x == 4) atomicExch(out, 1);", "")], 0),
    ];
    assert_judgements("hazard", input, edits);
}

#[test]
fn a_restrict_violation_stays_on_the_same_accesses() {
    let input = "__device__ void scan(const int* __restrict__ keys, int* __restrict__ sums) {
        int t = threadIdx.x;
        int key = keys[t];
        for (int reach = 1; reach < 4; reach *= 2) {
            int left = 0;
            if (t >= reach) left = sums[t - reach] + key;
            __syncthreads();
            sums[t] += left;
            __syncthreads();
        }
    }
    __global__ void k(int* out) {
        __shared__ int both[8];
        both[threadIdx.x] = 0;
        both[4 + threadIdx.x] = 1;
        __syncthreads();
        scan(both, both + 4);
        out[threadIdx.x] = both[4 + threadIdx.x];
    }";
    let edits: &[Candidate] = &[
        ("overlapping.cu", &[("scan(both, both + 4)", "scan(both + 1, both + 4)")], 1),
        ("no_keys.cu", &[("keys[t]", "0")], 0),
    ];
    assert_judgements("bad-on-sm120", input, edits);
}

#[test]
#[ignore = "slow"]
fn a_skipped_grid_barrier_stays_in_a_cooperative_launch() {
    let source = "#include <cooperative_groups.h>
        __global__ void k(int* out) {
            if (blockIdx.x == 2) return;
            cooperative_groups::this_grid().sync();
            if (threadIdx.x == 0) out[blockIdx.x] = 1;
        }";
    let launch = LAUNCH.replace("grid = 1", "grid = 3\ncooperative = true");
    let folder =
        folder_with(&[("k.cu", source), ("k.launch.toml", &format!("format = 2\n{launch}"))]);
    run(&folder, "k.cu --oracle hazard -o out").success();
    let repro = read(folder.path().join("out/repro.cu"));
    assert!(repro.contains("cudaLaunchCooperativeKernel") && !repro.contains("out["), "{repro}");
    assert_eq!(read_json(folder.path().join("out/report.json"))["findings"][0]["kind"], "deadlock");
}
