//! A launch in which no thread can make progress is reported at once. A long but finite wait is
//! not.

use super::{assert_computes, check, check_on};

#[test]
fn a_block_that_skips_the_grid_barrier_is_named() {
    let source = "
        #include <cooperative_groups.h>
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 2) return; // cooperative
            cooperative_groups::this_grid().sync(); //! deadlock
        }";
    let detail = &check(3, 32, source).findings[0].detail;
    for part in
        ["thread 0 of block 0 (and 1 more) at line 5 polls", "of block 2 (and 31 more) has exited"]
    {
        assert!(detail.contains(part), "{detail}");
    }
}

#[test]
fn only_a_cooperative_launch_has_a_grid_barrier() {
    let source = "
        #include <cooperative_groups.h>
        __global__ void k(int* a, int* b) {
            cooperative_groups::this_grid().sync(); //! trap
        }";
    check_on("sm_90", 2, 32, source);
}

#[test]
fn a_lock_that_is_never_released_names_its_last_writer() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x == 0) b[0] = 1; //! deadlock
            __syncthreads();
            if (threadIdx.x == 32) while (atomicCAS(b, 0, 1) != 0) {} //! deadlock
            __syncthreads(); //! deadlock
        }";
    let detail = &check(1, 64, source).findings[0].detail;
    assert!(detail.contains("byte 0 of `b`, which thread 0 last wrote at line 3"), "{detail}");
}

#[test]
fn neither_a_retry_counter_nor_a_backoff_hides_a_deadlock() {
    for body in [
        "++tries;",
        "__nanosleep(pause); if (pause < 4096) pause *= 2;",
        "__nanosleep(clock64() - start > 100000 ? 1000 : 10);",
    ] {
        let source = format!(
            "__global__ void k(int* a, int* b) {{
                unsigned tries = 0, pause = 8;
                const long long start = clock64();
                while (*(volatile int*)b == 0) {{ {body} }} //! deadlock
                a[threadIdx.x] = tries;
            }}"
        );
        check(1, 4, &source);
    }
}

#[test]
fn a_deadlock_in_the_standard_atomic_wait_is_found() {
    let source = "
        #include <cuda/atomic>
        __global__ void k(int* a, int* b) {
            cuda::atomic_ref<int, cuda::thread_scope_device>(b[0]).wait(0); //! deadlock
        }";
    check(2, 1, source);
}

#[test]
fn a_spin_loop_of_plain_loads_is_a_deadlock() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (b[0] == 0) {} //! deadlock
        }";
    check(1, 2, source);
}

#[test]
fn a_wait_with_a_timeout_is_no_deadlock() {
    for condition in ["tries < 20000", "clock64() - start < 1000000000000"] {
        let source = format!(
            "__global__ void k(int* a, int* b) {{
                int tries = 0;
                const long long start = clock64();
                while (*(volatile int*)a == 0 && {condition}) ++tries;
                b[0] = tries > 0;
            }}"
        );
        assert_computes(1, 1, &source, &[1]);
    }
}
