//! Accesses that leave their object, its lifetime or its alignment.

use super::{assert_computes, check};

#[test]
fn one_buffer_does_not_run_into_the_next() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = a[a[255] + 1]; //! out-of-bounds
        }";
    let run = check(1, 1, source);
    assert_eq!(run.outcome, "trapped");
    assert!(run.detail.contains("byte 1024 of `a`, which has 1024 bytes"), "{run:?}");
}

#[test]
fn an_access_before_the_start_is_out_of_bounds() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[a[0] - 1] = 1; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn one_shared_array_does_not_run_into_the_next() {
    let source = "
        __global__ void k(int* a, int* b) {
            __shared__ int first[8], second[8];
            first[threadIdx.x] = second[threadIdx.x] = 1;
            __syncthreads();
            b[threadIdx.x] = first[threadIdx.x + 1] + second[0]; //! out-of-bounds
        }";
    check(1, 8, source);
}

#[test]
fn dynamic_shared_memory_ends_where_the_launch_says() {
    let source = "
        __global__ void k(int* a, int* b) {
            extern __shared__ int tile[];
            tile[threadIdx.x] = 1; //! out-of-bounds
        }";
    check(1, 65, source);
}

#[test]
fn one_local_array_does_not_run_into_the_next() {
    let source = "
        __global__ void k(int* a, int* b) {
            int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8};
            b[0] = second[a[3]] + first[a[3]];
            b[1] = first[a[4]]; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn a_local_array_does_not_run_into_the_one_before() {
    let source = "
        __global__ void k(int* a, int* b) {
            int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8};
            b[0] = second[a[3]] + first[a[3]];
            b[1] = second[a[0] - 1]; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn a_local_array_does_not_run_into_a_neighbour_whose_address_is_not_taken() {
    let source = "
        __global__ void k(int* a, int* b) {
            int first[4] = {1, 2, 3, 4};
            volatile int second = 5;
            b[0] = second + first[a[4]]; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn members_of_a_local_struct_are_one_object() {
    let source = "
        struct Pair { int first[2], second[2]; };
        __device__ int sum(const int* from, int count) { return count ? *from + sum(from + 1, count - 1) : 0; }
        __global__ void k(int* a, int* b) {
            Pair pair = {{1, 2}, {3, 4}};
            int tail[3] = {5, 6, 7};
            b[0] = sum(pair.second, 2) + sum((int*)&pair, 4) + sum(tail + 1, 2) + sum(tail, 3);
            for (int* end = tail + 3; end != tail;) b[1] += *--end;
        }";
    assert_computes(1, 1, source, &[48, 18]);
}

#[test]
fn a_local_dies_with_its_function() {
    let source = "
        __device__ void leak(int** out) { int gone[2] = {1, 2}; *out = gone; }
        __global__ void k(int* a, int* b) {
            int* pointer;
            leak(&pointer);
            b[0] = *pointer; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn a_constant_table_has_bounds() {
    let source = "
        __constant__ int table[3] = {1, 2, 3};
        __global__ void k(int* a, int* b) { b[0] = table[a[3]]; } //! out-of-bounds";
    check(1, 1, source);
}

#[test]
fn a_null_pointer() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = **(int**)b; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn a_misaligned_vector() {
    let source = "
        __global__ void k(int* a, int* b) {
            *(int4*)b = *(int4*)(a + a[1]); //! misaligned
        }";
    check(1, 1, source);
}

#[test]
fn the_heap_works() {
    let source = "
        __global__ void k(int* a, int* b) {
            int* mine = new int[2]{1, int(threadIdx.x)};
            b[threadIdx.x] = mine[0] + mine[1];
            delete[] mine;
        }";
    assert_computes(1, 4, source, &[1, 2, 3, 4]);
}

#[test]
fn a_use_after_free() {
    let source = "
        __global__ void k(int* a, int* b) {
            int* mine = (int*)malloc(8);
            *mine = 1;
            free(mine);
            b[0] = *mine; //! out-of-bounds
        }";
    check(1, 1, source);
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let source = "
        __device__ int down(int n) { return n < 0 ? 0 : 1 + down(n); } //! out-of-bounds
        __global__ void k(int* a, int* b) { b[0] = down(a[1]); }";
    check(1, 1, source);
}

#[test]
fn an_error_in_a_library_is_reported_at_the_users_line() {
    let source = "
        __global__ void k(int* a, int* b) {
            b[0] = 1;
            memcpy(b, a + 250, a[28]); //! out-of-bounds
            b[1] = 1;
        }";
    check(1, 1, source);
}
