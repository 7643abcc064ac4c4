//! Violations of `__restrict__`. The kernels make the calls that an instrumented build would add.

use super::Run;

#[test]
fn separate_pointers_violate_no_restrict_contract() {
    let source = "
        __device__ void copy(int* __restrict__ to, const int* __restrict__ from) {
            BEGIN(to, 1), BEGIN(from, 2);
            int* mine = to + threadIdx.x;
            *mine = from[0] + from[1];
            to[threadIdx.x] += from[threadIdx.x];
            END(2), END(1);
        }
        __global__ void k(int* a, int* b) {
            b[threadIdx.x] = 5;
            __syncthreads();
            copy(b, a);
            __syncthreads();
            copy(a, b);
        }";
    check(1, 32, source);
}

#[test]
fn pointers_that_are_only_read_may_alias() {
    let source = "
        __global__ void k(int* a, int* b) {
            const int *__restrict__ x = a, *__restrict__ y = a;
            BEGIN(x, 1), BEGIN(y, 2);
            b[0] = x[1] + y[1] + a[1];
        }";
    check(1, 1, source);
}

#[test]
fn a_restrict_pointer_is_tracked_through_structs_and_calls() {
    let source = "
        struct View { int* data; char name[40]; };
        __device__ void bump(View view) {
            int* __restrict__ inner = view.data;
            BEGIN(inner, 2);
            inner[1] += 1;
            END(2);
        }
        __global__ void k(int* __restrict__ a, int* b) {
            BEGIN(a, 1);
            View view = {a}, copy;
            memcpy(&copy, &view, sizeof view);
            a[1] = 5;
            bump(copy);
            *(int*)((unsigned long long)(a + 1) & ~3ull) += a[1];
        }";
    check(1, 1, source);
}

#[test]
fn a_write_through_another_pointer_is_an_alias() {
    let source = "
        __global__ void k(int* a, int* b) {
            int* __restrict__ only = b;
            BEGIN(only, 7);
            b[3] = 1; //! restrict-alias
            a[0] = only[3]; //! restrict-alias
            END(7);
            b[3] = 2;
        }";
    let run = check(1, 1, source);
    assert_eq!(run.findings[0].restrict_annotation, Some(7));
}

#[test]
fn data_that_crosses_a_barrier_is_an_exchange() {
    let source = "
        __device__ int swap(int* __restrict__ tile) {
            BEGIN(tile, 4);
            tile[threadIdx.x] = threadIdx.x; //! restrict-exchange
            __syncthreads();
            const int other = tile[63 - threadIdx.x]; //! restrict-exchange
            END(4);
            return other;
        }
        __global__ void k(int* a, int* b) {
            __shared__ int tile[64];
            b[threadIdx.x] = swap(tile);
        }";
    let run = check(1, 64, source);
    assert_eq!(run.findings[0].restrict_annotation, Some(4));
}

#[test]
fn atomics_through_a_restricted_pointer_are_no_exchange() {
    let source = "
        __global__ void k(int* a, int* __restrict__ b) {
            BEGIN(b, 1);
            atomicAdd(b, 1);
        }";
    check(2, 32, source);
}

fn check(grid: u32, block: u32, source: &str) -> Run {
    let instrumentation = r#"
        extern "C" __device__ __noinline__ void __reduce_promise_begin(const void*, unsigned) {}
        extern "C" __device__ __noinline__ void __reduce_promise_end(unsigned) {}
        #define BEGIN(pointer, id) __reduce_promise_begin((const void*)&pointer, id)
        #define END(id) __reduce_promise_end(id)"#;
    super::check(grid, block, &format!("{instrumentation}{source}"))
}
