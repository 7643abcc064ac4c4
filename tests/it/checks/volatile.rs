//! Volatile accesses as data and as flags, and atomics beside them.

use super::{assert_computes, check, check_on};

/// A kernel whose blocks update a total under a lock. `comments` go after the read and the write.
fn under_a_lock([acquire, release]: [&str; 2], comments: [&str; 2]) -> String {
    let [read, write] = comments;
    format!(
        "__global__ void k(int* a, int* b) {{
            volatile int* total = b;
            while (atomicCAS(b + 1, 0, 1) != 0) {{}}
            {acquire}
            const int old = *total; {read}
            *total = old + 10; {write}
            {release}
            atomicExch(b + 1, 0);
        }}"
    )
}

const FENCE: &str = "__threadfence();";

#[test]
fn volatile_data_needs_a_wide_enough_fence_before_its_flag() {
    for release in ["", "__threadfence_block();"] {
        check(4, 1, &under_a_lock([FENCE, release], ["//! missing-fence"; 2]));
    }
    assert_computes(4, 1, &under_a_lock([FENCE; 2], [""; 2]), &[40]);
}

#[test]
fn no_fence_after_the_flag_is_a_warning() {
    check(4, 1, &under_a_lock(["", FENCE], ["//! unfenced-volatile"; 2]));
}

#[test]
fn a_volatile_store_needs_the_fence_after_its_flag() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 1) while (atomicAdd(b + 1, 0) == 0) {}
            *(volatile int*)b = blockIdx.x + 1; //! unfenced-read
            __threadfence();
            atomicExch(b + 1, 1);
        }";
    check(2, 1, source);
}

#[test]
fn a_volatile_store_after_the_unlock_is_not_covered_by_it() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (atomicCAS(b + 1, 0, 1) != 0) {}
            __threadfence();
            a[blockIdx.x] = *(volatile int*)b; //! schedule-dependent
            __threadfence();
            atomicExch(b + 1, 0);
            if (blockIdx.x == 0) *(volatile int*)b = 7; //! schedule-dependent
        }";
    check(2, 1, source);
}

#[test]
fn a_fence_that_only_the_first_holder_lacks_is_found() {
    let source = "
        __global__ void k(int* a, int* b) {
            while (atomicCAS(b + 1, 0, 1) != 0) {}
            if (blockIdx.x != 0) __threadfence();
            b[0] += 1; //! unfenced-read
            __threadfence();
            atomicExch(b + 1, 0);
        }";
    check(2, 1, source);
}

#[test]
fn a_fence_before_volatile_data_does_not_release_it() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (blockIdx.x == 0) {
                __threadfence();
                *(volatile int*)a = 5; //! global-race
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
fn flags_that_carry_their_own_values_need_no_fence() {
    let source = "
        __global__ void k(int* a, int* b) {
            volatile int* state = b + 1;
            int sum = 1;
            state[blockIdx.x] = 1 << 16 | 1;
            for (int other = blockIdx.x - 1; other >= 0; --other) {
                int word;
                while ((word = state[other]) == 0) {}
                sum += word & 0xffff;
                if (word >> 16 == 2 && other < blockIdx.x - 1) break;
                if (word >> 16 == 2) sum -= (word & 0xffff) - 1;
            }
            state[blockIdx.x] = 2 << 16 | sum;
        }";
    assert_computes(6, 1, source, &[0, 2 << 16 | 1, 2 << 16 | 2, 2 << 16 | 3]);
}

#[test]
fn a_hint_that_an_atomic_counter_happens_to_order_needs_no_fence() {
    let source = "
        __global__ void k(int* a, int* b) {
            volatile int* found = b;
            for (int item; (item = atomicAdd(a, 1)) < 200 && !*found;) {
                if (item == 77) *found = 1;
            }
            __syncthreads();
            if (threadIdx.x == 0) a[0] = 0;
        }";
    assert_computes(1, 64, source, &[1]);
}

#[test]
fn the_last_block_may_overwrite_what_another_of_its_threads_has_read() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int is_last, sum;
            volatile int* parts = a;
            if (threadIdx.x == 0) {
                parts[blockIdx.x] = 5; //! unfenced-volatile
                __threadfence();
                is_last = atomicAdd(b + 1, 1) == gridDim.x - 1;
            }
            __syncthreads();
            if (is_last && threadIdx.x == 1) sum = parts[0] + parts[1]; //! unfenced-volatile
            __syncthreads();
            if (is_last && threadIdx.x == 0) parts[0] = sum, parts[1] = sum, b[0] = sum;
        }";
    assert_computes(2, 2, source, &[10]);
}

#[test]
fn a_volatile_store_beside_an_atomic_decides_the_result() {
    // The order of the atomic increments could explain a different result, but not in this word.
    let source = |barrier: &str, comment: &str, tickets: &str| {
        format!(
            "__global__ void k(int* a, int* b) {{
                a[atomicAdd(b + 1, 1)] = threadIdx.x; {tickets}
                if (threadIdx.x == 0) *(volatile int*)b = 1; {comment}
                {barrier}
                if (threadIdx.x == 40) atomicAdd(b, 5); {comment}
            }}"
        )
    };
    check(1, 64, &source("", "//! schedule-dependent", ""));
    check(1, 64, &source("__syncthreads();", "", "//! atomic-order"));
}

#[test]
fn a_volatile_store_races_with_an_exchange_whichever_block_makes_it() {
    for block in [0, 1] {
        let source = format!(
            "__global__ void k(int* a, int* b) {{
                if (blockIdx.x == {block}) atomicExch(b, 7); //! schedule-dependent
                else *(volatile int*)b = 9; //! schedule-dependent
            }}"
        );
        check(2, 1, &source);
    }
}

#[test]
fn a_read_before_an_atomic_may_not_decide_anything_else() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int mine = blockIdx.x + 1;
            if (b[0] < mine) { //! racy-read schedule-dependent
                atomicMax(b, mine); //! racy-read schedule-dependent
                b[mine] = 1;
            }
        }";
    check(8, 1, source);
}

#[test]
fn atomics_of_different_sizes_are_not_atomic_to_each_other() {
    let source = "
        __global__ void k(int* a, int* b) {
            if (threadIdx.x == 0) atomicOr((unsigned long long*)b, 1); //! mixed-size-race
            if (threadIdx.x == 1) atomicOr(b + 1, 1); //! mixed-size-race
        }";
    check(1, 2, source);
}

#[test]
fn the_scope_of_a_cluster_does_not_reach_the_next() {
    let source = |reader: u32, comment: &str| {
        format!(
            r#"__global__ void __cluster_dims__(2) k(int* a, int* b) {{
                if (blockIdx.x == 0) {{
                    a[0] = 42; {comment}
                    asm volatile("fence.acq_rel.cluster;" ::: "memory");
                    atomicExch(b + 1, 1);
                }} else if (blockIdx.x == {reader}) {{
                    while (atomicAdd(b + 1, 0) == 0) {{}}
                    __threadfence();
                    b[0] = a[0]; {comment}
                }}
            }}"#
        )
    };
    check_on("sm_90", 4, 1, &source(1, ""));
    check_on("sm_90", 4, 1, &source(2, "//! global-race"));
    let atomics = |comment: &str| {
        format!(
            r#"__global__ void __cluster_dims__(2) k(int* a, int* b) {{
                asm volatile("red.relaxed.cluster.add.u32 [%0], 1;" :: "l"(b) : "memory"); {comment}
            }}"#
        )
    };
    check_on("sm_90", 2, 1, &atomics(""));
    check_on("sm_90", 4, 1, &atomics("//! global-race"));
}
