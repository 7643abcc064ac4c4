//! Undefined values, and arithmetic that C++ leaves undefined.

use super::{assert_computes, check};

#[test]
fn an_uninitialised_variable_reaches_a_result() {
    let source = "
        __global__ void k(int* a, int* b) {
            int x;
            if (a[threadIdx.x]) x = 1;
            b[threadIdx.x] = x + 1; //! uninitialised
        }";
    let run = check(1, 2, source);
    assert_eq!(run.unwritten[1], [std::ops::Range { start: 0, end: 4 }]);
}

#[test]
fn an_uninitialised_variable_reaches_a_branch() {
    let source = "
        __global__ void k(int* a, int* b) {
            int x;
            if (a[0]) x = 1;
            if (x > 0) b[0] = 1; //! uninitialised
        }";
    check(1, 1, source);
}

#[test]
fn unwritten_local_memory_reaches_an_address() {
    let source = "
        __global__ void k(int* a, int* b) {
            int table[4];
            table[0] = 1;
            const int index = table[a[1]]; //! uninitialised
            b[index] = 1; //! uninitialised
        }";
    check(1, 1, source);
}

#[test]
fn unwritten_shared_memory_reaches_a_result() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int tile[64];
            tile[threadIdx.x] = 1;
            __syncthreads();
            const int x = tile[threadIdx.x + 1]; //! uninitialised
            b[threadIdx.x] = x; //! uninitialised
        }";
    check(1, 32, source);
}

#[test]
fn an_atomic_on_unwritten_memory() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int total;
            atomicAdd(&total, 1); //! uninitialised
            __syncthreads();
            if (threadIdx.x == 0) b[0] = total; //! uninitialised
        }";
    check(1, 32, source);
}

#[test]
fn an_undefined_value_that_never_matters() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int tile[32];
            int x = tile[threadIdx.x] * 3;
            b[threadIdx.x] = x;
            b[threadIdx.x] = a[0] ? x : (x & 0xff00 | 5) & 0xff;
        }";
    assert_computes(1, 32, source, &[5]);
}

#[test]
fn padding_may_be_copied_to_a_result() {
    let source = "
        struct Small { char tag; int value; };
        struct Large { char tag; double values[12]; short end; };
        __global__ void k(int* a, int* b) {
            Small small;
            small.tag = 1;
            small.value = 2;
            ((Small*)b)[threadIdx.x] = small;
            Large large;
            large.tag = large.end = 3;
            for (double& value : large.values) value = 4;
            ((Large*)a)[threadIdx.x] = large;
        }";
    check(1, 2, source);
}

#[test]
fn a_function_that_returns_nothing_on_one_path() {
    let source = "
        __device__ int sign(int x) { if (x > 0) return 1; } //! missing-return
        __global__ void k(int* a, int* b) { b[threadIdx.x] = sign(a[threadIdx.x]); }";
    check(1, 2, source);
}

#[test]
fn a_missing_return_counts_even_if_the_result_is_unused() {
    let source = "
        __device__ int set(int* to) { *to = 1; } //! missing-return
        __global__ void k(int* a, int* b) { set(b); }";
    check(1, 1, source);
}

#[test]
fn a_result_may_be_defined_for_one_thread_only() {
    let source = "
        __device__ int first(const int* a) {
            int result;
            if (threadIdx.x == 0) result = a[3];
            return result;
        }
        __global__ void k(int* a, int* b) {
            const int x = first(a);
            if (threadIdx.x == 0) b[0] = x;
        }";
    assert_computes(1, 32, source, &[3]);
}

#[test]
fn division_by_zero() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = a[5] / a[0]; //! division-by-zero
            b[1] = (long long)a[5] % a[0]; //! division-by-zero
            b[2] = 1.0f / a[0] > 0;
        }";
    check(1, 1, source);
}

#[test]
fn division_of_int_min_by_minus_one() {
    let source = "
        __global__ void k(int* a, int* b) {
            int least = (unsigned)a[1] << 31;
            b[0] = least / -a[1]; //! signed-overflow
            b[1] = (unsigned)least / -a[1] + (least + 1) / -a[1];
        }";
    check(1, 1, source);
}

#[test]
fn shifts_by_the_width_or_more() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = 1 << a[32]; //! wide-shift
            b[1] = 1 >> -a[1]; //! wide-shift
            b[2] = (1ull << a[32]) >> a[63];
            b[3] = (unsigned __int128)a[1] << a[100] >> a[99];
            b[4] = __funnelshift_lc(1, 2, a[40]);
            b[5] = 1ull << a[64]; //! wide-shift
        }";
    check(1, 1, source);
}

#[test]
fn wrapping_lines_are_listed() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int big = 0x7fffffff - a[0];
            b[0] = big + a[1];
            b[1] = big - a[1];
            b[2] = big * a[2];
        }";
    let run = check(1, 1, source);
    assert_eq!(run.wraps.iter().map(|site| site.line).collect::<Vec<_>>(), [4, 6]);
}

#[test]
fn a_wrap_in_a_function_object_of_the_toolkit_is_reported_at_the_callers_line() {
    let source = "
        #include <cuda/std/functional>
        __global__ void k(int* a, int* b) {
            b[0] = cuda::std::plus<int>{}(0x7fffffff, a[0]);
            b[1] = cuda::std::plus<int>{}(0x7fffffff, a[1]); //! signed-overflow
            b[2] = cuda::std::plus<unsigned>{}(0x7fffffff, a[1]);
        }";
    assert_eq!(check(1, 1, source).wraps.iter().map(|site| site.line).collect::<Vec<_>>(), [5, 6]);
}

#[test]
fn an_instrumented_overflow_is_reported_at_the_callers_line() {
    let source = r#"
        extern "C" __device__ __noinline__ void __reduce_overflow() { asm volatile(""); }
        __global__ void k(int* a, int* b) {
            if (a[0]) __reduce_overflow();
            if (a[1]) __reduce_overflow(); //! signed-overflow
        }"#;
    check(1, 1, source);
}

#[test]
fn a_failed_assertion() {
    let source = "
        #include <cassert>
        __global__ void k(int* a, int* b) { assert(a[threadIdx.x] < 3); } //! trap";
    let run = check(1, 4, source);
    assert!(run.detail.contains("thread 3 fails the assertion `a[threadIdx.x] < 3`"), "{run:?}");
}

#[test]
fn an_uninitialised_variable_that_reaches_no_result_is_a_non_fatal_finding() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int tile[3];
            int x;
            if (a[0]) x = 1;
            tile[0] = x; //! indeterminate-value
            tile[1] = x + 1; //! indeterminate-value
            tile[2] = x * a[3]; //! indeterminate-value
        }";
    check(1, 1, source);
}

#[test]
fn an_output_that_inline_assembly_skips_is_an_error_only_where_it_matters() {
    let source = r#"
        __global__ void k(int* a, int* b) {
            int x;
            asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p mov.b32 %0, 7; }" : "=r"(x) : "r"(a[0]));
            const int next = x + 1;
            if (a[0]) b[0] = next;
        }"#;
    check(1, 1, source);
    let source = source.replace("if (a[0]) b[0] = next;", "b[0] = next; //! uninitialised");
    check(1, 1, &source.replace("(a[0]));", "(a[0])); //! uninitialised"));
}
