//! Barriers, warp masks, and threads that wait for one another.

use super::{assert_computes, check, run};

#[test]
fn barriers_in_two_branches() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x < 32) {
                __syncthreads(); //! divergent-barrier
                b[threadIdx.x] = 1;
            } else {
                __syncthreads(); //! divergent-barrier
            }
        }";
    check(1, 64, source);
}

#[test]
fn one_barrier_through_two_calls() {
    let source = "
        __device__ void wait() { __syncthreads(); } //! divergent-barrier
        __global__ void k(int* a, int* b) {
            if (threadIdx.x % 2) wait(); else wait();
        }";
    check(1, 64, source);
}

#[test]
fn an_early_exit_is_a_non_fatal_finding() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x >= 40) return;
            __syncthreads(); //! exit-before-barrier
        }";
    let run = check(1, 64, source);
    assert_eq!(run.outcome, "finished");
}

#[test]
fn a_named_barrier_that_never_fills() {
    let source = r#"
        __global__ void k(int* a, int* b) {
            asm volatile("bar.sync 1, 96;"); //! divergent-barrier deadlock
        }"#;
    let run = check(1, 64, source);
    assert_eq!(run.outcome, "trapped");
}

#[test]
fn a_lane_outside_its_own_mask() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[threadIdx.x] = __ballot_sync(0xffff, 1); //! bad-warp-mask exit-before-barrier
        }";
    check(1, 32, source);
}

#[test]
fn a_mask_with_lanes_that_wait_elsewhere() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x < 16) __syncwarp(); //! bad-warp-mask deadlock
            __syncthreads(); //! bad-warp-mask deadlock
        }";
    check(1, 32, source);
}

#[test]
fn a_shuffle_from_a_lane_that_takes_no_part() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x >= 16) return;
            const int x = __shfl_down_sync(0xffff, 1, 8); //! bad-warp-mask
            b[threadIdx.x] = x; //! bad-warp-mask
        }";
    check(1, 32, source);
}

#[test]
fn a_partial_warp_may_use_the_full_mask() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int x = __shfl_down_sync(~0u, threadIdx.x, 8);
            if (threadIdx.x < 12) b[threadIdx.x] = x;
        }";
    assert_computes(1, 20, source, &[8, 9]);
}

#[test]
fn lanes_may_meet_at_different_instructions() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x % 2) b[threadIdx.x] = __shfl_xor_sync(~0u, 5, 1);
            else b[threadIdx.x] = __shfl_xor_sync(~0u, 6, 1);
        }";
    assert_computes(1, 32, source, &[5, 6]);
}

#[test]
fn the_active_mask_follows_divergence_and_reconvergence() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x % 2) b[threadIdx.x] = __activemask() == 0xaaaaaaaa;
            b[threadIdx.x] += 10 * __popc(__activemask());
        }";
    assert_computes(1, 32, source, &[320, 321]);
}

#[test]
fn a_wait_for_a_later_lane_ends() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (atomicAdd(b + 1, 0) != 31 - threadIdx.x) {}
            atomicAdd(b + 1, 1);
        }";
    assert_computes(1, 32, source, &[0, 32]);
}

#[test]
fn a_wait_that_counts_its_iterations_ends() {
    let source = "
        __global__ void k(int* a, int* b) {
            int spins = 0;
            if (blockIdx.x == 2) atomicExch(b, 1);
            while (atomicAdd(b, 0) == 0) atomicExch(a + blockIdx.x, ++spins);
            a[blockIdx.x] = 0;
        }";
    assert_computes(3, 1, source, &[1]);
}

#[test]
fn a_wait_for_the_clock_ends() {
    let source = "
        __global__ void k(int* a, int* b) {
            for (const long long start = clock64(); clock64() - start < 1000000;) {}
        }";
    check(1, 32, source);
}

#[test]
fn a_wait_that_nothing_ends_is_endless() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (*(volatile int*)b == 0) {}
        }";
    assert_eq!(run(2, 32, source, &["--arch", "sm_120", "--nvrtc"]).outcome, "endless");
}

#[test]
fn lanes_that_skip_the_last_round_of_a_loop_are_named() {
    for collective in ["__syncthreads();", "__syncwarp();", "b[i] = __ballot_sync(~0u, 1);"] {
        let source = |size: u32, comment: &str| {
            format!(
                "__global__ void k(int* a, int* b) {{
                    for (int i = threadIdx.x; i < {size}; i += 32) {{
                        {collective} {comment}
                    }}
                }}"
            )
        };
        check(1, 32, &source(40, "//! exit-before-barrier"));
        check(1, 32, &source(64, ""));
    }
}
