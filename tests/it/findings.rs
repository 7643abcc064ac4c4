//! Snapshots of how findings are shown: by `sanitize` in each format, and by `check`.

use crate::common::snapshot::{assert_snapshot, compact_json};
use crate::common::{TOOLKIT, folder_with, reduce};

const LAUNCH: &str = "buffers.out = { type = 'i32', len = 64 }
    launch = [{ kernel = 'k', grid = 1, block = 64, args = ['out'] }]";

/// Compares all output for `source` with the snapshots of `kind`, which is its first finding.
#[track_caller]
fn assert_shown(kind: &str, source: &str) {
    let files = [("k.cu", source), ("k.launch.toml", LAUNCH)];
    let folder = folder_with(if source.contains("main(") { &files[..1] } else { &files });
    let run = |words: &str| {
        let mut command = reduce();
        command.current_dir(&folder).args(words.split(' ')).args(["--toolkit", TOOLKIT]);
        command.output().unwrap()
    };

    let mut transcript = String::new();
    for words in ["sanitize k.cu", "check k.cu --oracle bad-on-sm120 --run-on cpu"] {
        let output = run(words);
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let status = output.status;
        transcript += &format!("$ reduce {words}\n{status}\nstdout:\n{stdout}stderr:\n{stderr}\n");
    }
    assert_snapshot(&format!("finding-{kind}.txt"), &transcript);

    for (format, first_kind) in
        [("json", "/findings/0/kind"), ("sarif", "/runs/0/results/0/ruleId")]
    {
        let output = run(&format!("sanitize k.cu --format {format}"));
        let answer: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(answer.pointer(first_kind), Some(&kind.into()), "{answer:#}");
        assert_snapshot(&format!("finding-{kind}.{format}"), &compact_json(&answer));
    }
}

#[test]
fn a_race_with_two_locations_and_a_tested_fix() {
    let source = "__global__ void k(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = tile[63 - threadIdx.x];
}";
    assert_shown("shared-race", source);
}

#[test]
fn an_access_out_of_bounds_in_a_device_function() {
    let source = "__device__ void put(int* row, int index) { row[index] = 1; }
__global__ void k(int* out) {
    put(out, threadIdx.x + 1);
}";
    assert_shown("out-of-bounds", source);
}

#[test]
fn a_violated_restrict_contract() {
    let source = "__global__ void k(int* __restrict__ out) {
    out[threadIdx.x] = 1;
    __syncthreads();
    if (threadIdx.x == 0) out[0] = out[1];
}";
    assert_shown("restrict-exchange", source);
}

#[test]
fn a_warning() {
    let source = "__global__ void k(int* out) {
    out[0] = 1;
}";
    assert_shown("same-value-race", source);
}

#[test]
fn an_invalid_call_in_host_code() {
    let source = "__global__ void k(int* out) { *out = 1; }
int main() {
    int *out, host[2];
    cudaMalloc(&out, 4);
    k<<<1, 1>>>(out);
    cudaMemcpy(host, out, 8, cudaMemcpyDeviceToHost);
}";
    assert_shown("invalid-call", source);
}
