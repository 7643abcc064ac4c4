#include <cuda_pipeline.h>

#if VARIANT == 1  // No wait at all: a barrier does not stand in for one.
__global__ void k(int* a, int* b) {
    __shared__ int tile[32];
    __pipeline_memcpy_async(&tile[threadIdx.x], &a[threadIdx.x], 4);  //!1 unawaited-copy
    __pipeline_commit();
#ifdef FIXED
    __pipeline_wait_prior(0);
#endif
    __syncthreads();
    b[blockIdx.x * 32 + threadIdx.x] = tile[threadIdx.x];  //!1 unawaited-copy, fix __pipeline_wait_prior(0)
}
#elif VARIANT == 2  // A wait covers the thread's own copies, and not its neighbour's.
__global__ void k(int* a, int* b) {
    __shared__ int tile[32];
    __pipeline_memcpy_async(&tile[threadIdx.x], &a[threadIdx.x], 4);  //!2 shared-race
    __pipeline_commit();
    __pipeline_wait_prior(0);
#ifdef FIXED
    __syncthreads();
#endif
    b[blockIdx.x * 32 + threadIdx.x] = tile[threadIdx.x ^ 1];  //!2 shared-race, fix __sync
}
#else  // The barrier counts the threads, but not their copies.
__device__ unsigned in_shared(void* object) { return __cvta_generic_to_shared(object); }
__global__ void k(int* a, int* b) {
    __shared__ int tile[32];
    __shared__ unsigned long long barrier;
    unsigned at = in_shared(&barrier), to = in_shared(&tile[threadIdx.x]), is_done = 0;
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(at) : "memory");
    __syncthreads();
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(a + threadIdx.x) : "memory");  //!3 unawaited-copy
#ifdef FIXED
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at) : "memory");
#else
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at) : "memory");
#endif
    while (!is_done)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(at) : "memory");
    b[blockIdx.x * 32 + threadIdx.x] = tile[31 - threadIdx.x];  //!3 unawaited-copy
}
#endif
