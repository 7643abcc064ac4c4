//! The stand-in device keeps CUDA's rules.

use super::on_script;
use crate::common::{TOOLKIT, folder_with, in_project, read, reduce};
use predicates::str::contains;

/// Builds the program whose output on a Hopper card is `cuda_rules.txt`.
pub const BUILD: &str = "nvcc -w -std=c++17 -arch=sm_90 rules.cu -lcuda -o rules";

pub fn folder() -> tempfile::TempDir {
    folder_with(&[("rules.cu", &read(in_project("tests/data/cuda_rules.cu")))])
}

#[track_caller]
pub fn assert_is_the_cards(output: &str) {
    let recorded = read(in_project("tests/data/cuda_rules.txt"));
    let differences = recorded.lines().zip(output.lines()).filter(|(card, ours)| card != ours);
    assert_eq!(Vec::from_iter(differences), []);
    assert_eq!(output.lines().count(), recorded.lines().count());
}

#[test]
fn calls_at_the_edges_of_the_rules_get_the_cards_answers() {
    let (folder, script) = (folder(), format!("{BUILD} && ./rules > output"));
    on_script(&folder, "sanitize --arch sm_90", &script).output().unwrap();
    assert_is_the_cards(&read(folder.path().join("output")));
}

fn sanitize(name: &str, more: &str) -> assert_cmd::assert::Assert {
    let mut command = reduce();
    command.arg("sanitize").arg(in_project(&format!("tests/data/host/{name}.cu")));
    command.args(["--toolkit", TOOLKIT]).args(more.split_whitespace()).assert()
}

#[test]
fn calls_that_make_nobody_wait_hide_no_race() {
    for mode in 0..=6 {
        sanitize("host_order", &format!("--arg {mode}")).code(3).stdout(contains("[stream-race]"));
    }
}

#[test]
fn events_allocations_and_prefetches_give_order_and_launches_have_limits() {
    let run = |mode: u32| sanitize("host_api", &format!("--arch sm_90 --arg {mode}"));
    for mode in [0, 4, 5] {
        run(mode).success();
    }
    run(1).code(3).stdout(contains("a stream-ordered allocation"));
    run(2).code(3).stdout(contains("[launch-limit]"));
    run(3).code(3).stdout(contains("need 625 multiprocessors at once, and the device has 132"));
}

#[test]
fn system_calls_work_on_pinned_and_managed_memory() {
    sanitize("host_io", "").success();
}

#[test]
fn the_device_has_its_cards_multiprocessors() {
    sanitize("multiprocessors", "").code(3).stdout(contains("[out-of-bounds]"));
    sanitize("multiprocessors", "--multiprocessors 32").success();
}

#[test]
fn unchecked_bounds_within_a_pool_are_named() {
    sanitize("pool_overread", "").stdout(contains("several arguments in one allocation"));
    sanitize("pool_overread", "-- -DEXACT").code(3).stdout(contains("[out-of-bounds]"));
}

#[test]
fn the_replays_of_a_graph_share_a_grid_id() {
    sanitize("graph_stale_tag", "").code(3).stdout(contains("[global-race]"));
    sanitize("graph_stale_tag", "-- -DFIXED").success();
}

#[test]
#[ignore = "slow"]
fn a_grid_that_fills_the_card_can_synchronise() {
    // Its stack makes the grid larger than the blocks that the interpreter runs at once by choice.
    let source = "#include <cooperative_groups.h>
        __global__ void k(int* out) {
            int own[1024];
            own[threadIdx.x] = 1;
            cooperative_groups::this_grid().sync();
            out[blockIdx.x * 1024 + threadIdx.x] = own[threadIdx.x];
        }
        int main() {
            int* out; cudaMalloc(&out, 264 * 4096);
            void* arguments[] = {&out};
            return cudaLaunchCooperativeKernel((void*)k, 264, 1024, arguments);
        }";
    on_script(&folder_with(&[("k.cu", source)]), "sanitize", "nvcc k.cu -o k && ./k")
        .assert()
        .success();
}
