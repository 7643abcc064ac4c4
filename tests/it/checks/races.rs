//! Happens-before in shared and global memory, and results that depend on the schedule.

use super::{assert_computes, check, integers};

#[test]
fn a_barrier_does_not_order_blocks() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 0) b[threadIdx.x] = 1; //! global-race
            __syncthreads();
            if (blockIdx.x == 1) a[threadIdx.x] = b[threadIdx.x]; //! global-race
        }";
    check(2, 32, source);
}

#[test]
fn lanes_of_one_warp_race() {
    let source = "
        __global__ void k(int* a, int* b) {
            a[threadIdx.x] = 1000; //! global-race
            b[threadIdx.x] = a[threadIdx.x ^ 1]; //! global-race
        }";
    check(1, 32, source);
}

#[test]
fn a_warp_barrier_orders_only_its_mask() {
    let source = "
        __global__ void k(int* a, int* b) {
            a[threadIdx.x] = 1000; //! global-race
            __syncwarp(threadIdx.x < 16 ? 0xffffu : 0xffff0000u);
            b[threadIdx.x] = a[threadIdx.x ^ 1];
            b[threadIdx.x] += a[threadIdx.x ^ 16]; //! global-race
        }";
    check(1, 32, source);
}

#[test]
fn a_write_races_with_an_early_reader_among_many() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[threadIdx.x] = a[0]; //! global-race
            __syncwarp();
            if (threadIdx.x == 63) a[0] = 5; //! global-race
        }";
    check(1, 64, source);
}

#[test]
fn a_write_races_with_any_reader_that_a_partial_barrier_leaves_out() {
    for (threads, others, all) in [
        (32, "if (t >= 16) __syncwarp(0xffff0000);", "__syncwarp();"),
        (128, r#"if (t >= 32) asm volatile("bar.sync 1, 96;" ::: "memory");"#, "__syncthreads();"),
    ] {
        let source = |barrier: &str, comment: &str| {
            format!(
                "__global__ void k(int* a, int* b) {{
                    const int t = threadIdx.x;
                    b[t] = a[0]; {comment}
                    {barrier}
                    if (t == blockDim.x - 1) a[0] = 5; {comment}
                }}"
            )
        };
        check(1, threads, &source(others, "//! global-race"));
        check(1, threads, &source(all, ""));
    }
}

#[test]
fn a_write_races_with_the_one_block_among_many_that_it_has_not_waited_for() {
    let source = |first: u32, comment: &str| {
        format!(
            "__global__ void k(int* a, int* b) {{
                b[1 + blockIdx.x] = a[0]; {comment}
                __threadfence();
                if (blockIdx.x >= {first}) atomicAdd(b, 1);
                if (blockIdx.x == 7) {{
                    while (atomicAdd(b, 0) < 8 - {first}) {{}}
                    __threadfence();
                    a[0] = 5; {comment}
                }}
            }}"
        )
    };
    check(8, 1, &source(1, "//! global-race"));
    check(8, 1, &source(0, ""));
}

#[test]
fn copies_that_overlap_with_the_same_bytes_are_stores_of_one_value() {
    let source = "
        __global__ void k(int* a, int* b) {
            memcpy((char*)b + 6 * threadIdx.x, (char*)a + 6 * threadIdx.x, 7); //! same-value-race
        }";
    check(1, 4, source);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let source = "
        __global__ void k(int* a, int* b) {
            ((char*)b)[blockIdx.x * 64 + threadIdx.x] = 1;
        }";
    assert_computes(2, 64, source, &[16843009]);
}

#[test]
fn a_wide_access_races_with_a_narrow_one() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x == 0) ((int4*)b)[0] = {1, 2, 3, 4}; //! global-race
            if (threadIdx.x == 1) a[0] = ((char*)b)[13]; //! global-race
        }";
    check(1, 2, source);
}

#[test]
fn stores_of_one_value_are_a_non_fatal_finding() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = 7; //! same-value-race
        }";
    check(2, 32, source);
}

#[test]
fn a_shuffle_is_no_fence() {
    let source = "
        __global__ void k(int* a, int* b) {
            a[threadIdx.x] = 1000; //! unfenced-read
            const int other = __shfl_xor_sync(~0u, threadIdx.x, 1);
            b[threadIdx.x] = a[other]; //! unfenced-read
        }";
    check(1, 32, source);
}

#[test]
fn overwriting_what_was_read_before_a_shuffle_is_a_warning() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int sum = __reduce_add_sync(~0u, a[threadIdx.x ^ 1]); //! missing-syncwarp
            a[threadIdx.x] = b[threadIdx.x] = sum; //! missing-syncwarp
        }";
    assert_computes(1, 32, source, &[496]);
}

#[test]
fn fences_and_a_flag_pass_a_message_to_an_earlier_block() {
    let source = "
        __global__ void k(int* a, int* b) {
            volatile int* flag = b + 1;
            if (blockIdx.x == 1) {
                a[0] = 42;
                __threadfence();
                *flag = 1;
            } else {
                while (*flag == 0) {}
                __threadfence();
                b[0] = a[0];
            }
        }";
    assert_computes(2, 1, source, &[42]);
}

#[test]
fn a_flag_with_no_fence_before_it_orders_nothing() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 1) {
                a[0] = 42; //! global-race
                atomicExch(b + 1, 1);
            } else {
                while (atomicAdd(b + 1, 0) == 0) {}
                __threadfence();
                b[0] = a[0]; //! global-race
            }
        }";
    check(2, 1, source);
}

#[test]
fn a_flag_with_no_fence_after_it_is_a_non_fatal_finding() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 1) {
                a[0] = 42; //! unfenced-read
                __threadfence();
                atomicExch(b + 1, 1);
            } else {
                while (atomicAdd(b + 1, 0) == 0) {}
                b[0] = a[0]; //! unfenced-read
            }
        }";
    check(2, 1, source);
}

#[test]
fn a_block_fence_does_not_reach_another_block() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 0) {
                a[0] = 42; //! global-race
                __threadfence_block();
                atomicExch(b + 1, 1);
            } else {
                while (atomicAdd(b + 1, 0) == 0) {}
                __threadfence();
                b[0] = a[0]; //! global-race
            }
        }";
    check(2, 1, source);
}

#[test]
fn block_atomics_race_between_blocks() {
    let source = "
        __global__ void k(int* a, int* b) {
            atomicAdd_block(b, 1); //! global-race
        }";
    check(2, 1, source);
}

#[test]
fn a_plain_store_races_with_atomics() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x == 0) b[0] = 5; //! global-race
            atomicAdd(b, 1); //! global-race
        }";
    check(1, 64, source);
}

#[test]
fn a_plain_read_that_seeds_a_compare_and_swap_loop_is_a_warning() {
    let source = "
        __global__ void k(int* a, int* b) {
            int old = b[0], assumed; //! racy-read
            do {
                assumed = old;
                old = atomicCAS(b, assumed, assumed + 2); //! racy-read
            } while (old != assumed);
        }";
    assert_computes(2, 32, source, &[128]);
}

#[test]
fn a_plain_read_that_skips_a_needless_atomic_maximum_is_a_warning() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int mine = a[threadIdx.x] * 7 % 32;
            if (mine > b[0]) atomicMax(b, mine); //! racy-read
        }";
    assert_computes(2, 32, source, &[31]);
    assert_computes(2, 32, &source.replace("a[threadIdx.x] * 7 % 32", "threadIdx.x == 3"), &[1]);
}

#[test]
fn a_plain_read_of_a_counter_races() {
    let source = "
        __global__ void k(int* a, int* b) {
            atomicAdd(b, 1); //! global-race
            a[blockIdx.x * 32 + threadIdx.x] = b[0]; //! global-race
        }";
    check(2, 32, source);
}

#[test]
fn the_order_of_atomic_increments_is_reported_with_the_other_results() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[1 + atomicAdd(b, 1)] = threadIdx.x; //! atomic-order
        }";
    let run = check(2, 32, source);
    assert!(run.rescheduled > 0);
}

#[test]
fn thousands_of_blocks_that_wait_for_the_first_are_still_run_in_reverse() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (atomicOr(b, blockIdx.x == 0) == 0) {} atomicExch(b + 1, blockIdx.x); //! atomic-order
        }";
    check(4000, 1, source);
}

#[test]
fn a_long_chain_of_waiting_blocks_ends_under_every_schedule() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (atomicCAS(b, blockIdx.x, blockIdx.x + 1) != blockIdx.x) {}
        }";
    assert!(!check(3000, 1, source).has_unfinished_schedule);
}

#[test]
fn atomics_that_commute_give_one_result() {
    let source = "
        __global__ void k(int* a, int* b) {
            atomicAdd(b + threadIdx.x % 2, 1);
        }";
    let run = check(4, 64, source);
    assert_eq!(run.rescheduled, 0);
}

#[test]
fn volatile_updates_from_two_blocks_depend_on_the_schedule() {
    let source = "
        __global__ void k(int* a, int* b) {
            *(volatile int*)b += 1; //! schedule-dependent
        }";
    check(2, 1, source);
}

#[test]
fn code_that_assumes_lockstep_gets_the_usual_result_and_a_finding() {
    let source = "
        __global__ void k(int* a, int* b) {
            volatile int* v = a;
            const int t = threadIdx.x;
            for (int half = 16; half > 0; half /= 2) if (t < half) v[t] += v[t + half]; //! schedule-dependent
            if (t == 0) atomicAdd(b, v[0]);
        }";
    let run = check(1, 32, source);
    assert_eq!(integers(&run)[0], 496);
}

#[test]
fn a_grid_barrier_orders_blocks() {
    let source = "
        #include <cooperative_groups.h>
        __global__ void k(int* a, int* b) {
            const auto grid = cooperative_groups::this_grid(); // cooperative
            const int i = grid.thread_rank();
            a[i] *= 2;
            grid.sync();
            const int other = a[127 - i];
            grid.sync();
            a[i] = b[i] = other;
        }";
    assert_computes(4, 32, source, &[254, 252]);
}

#[test]
fn the_standard_atomics_pass_a_message() {
    let source = "
        #include <cuda/atomic>
        __global__ void k(int* a, int* b) {
            cuda::atomic_ref<int, cuda::thread_scope_device> arrived(b[255]);
            if (blockIdx.x == 1) {
                a[threadIdx.x] = 9;
                arrived.fetch_add(1, cuda::memory_order_release);
            } else {
                while (arrived.load(cuda::memory_order_acquire) < 32) {}
                b[threadIdx.x] = a[31 - threadIdx.x];
            }
        }";
    assert_computes(2, 32, source, &[9, 9]);
}

#[test]
fn a_block_that_signals_before_its_threads_have_added_is_found() {
    let source = |barrier: &str, qualifier: &str, kind: &str| {
        format!(
            "__global__ void k(int* a, int* b) {{
                atomicAdd(&b[threadIdx.x], 1); {kind}
                __threadfence();
                {barrier}
                bool is_last = false;
                if (threadIdx.x == 0) is_last = atomicAdd(&b[255], 1) == gridDim.x - 1;
                if (__syncthreads_or(is_last)) {{
                    __threadfence();
                    a[threadIdx.x] = (({qualifier} int*)b)[threadIdx.x]; {kind}
                }}
            }}"
        )
    };
    for (qualifier, kind) in [("volatile", "//! schedule-dependent"), ("", "//! global-race")] {
        check(9, 64, &source("", qualifier, kind));
        check(9, 64, &source("__syncthreads();", qualifier, ""));
    }
}

#[test]
fn a_missing_barrier_may_end_the_run_before_the_second_access() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int* chosen;
            if (threadIdx.x == 63) chosen = a;
            b[threadIdx.x] = *chosen; //! uninitialised out-of-bounds
        }";
    check(1, 64, source);
}

#[test]
fn an_atomic_does_not_excuse_another_threads_read_after_many_reads_of_its_own() {
    let own_reads = String::from_iter((0..200).map(|at| format!("sum += a[{}];\n", at % 32)));
    let source = format!(
        "
        __global__ void k(int* a, int* b) {{
            __shared__ int least;
            if (threadIdx.x == 0) least = 9;
            __syncthreads();
            int sum = 0;
            if (threadIdx.x == 0) b[0] = least; //! shared-race
            if (threadIdx.x == 1) {{
                {own_reads}
                atomicMin(&least, sum); //! shared-race
            }}
        }}"
    );
    check(1, 32, &source);
}
