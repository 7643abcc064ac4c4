// The library updates a narrow value through the whole word around it.
#include <cuda/atomic>
template <class T> using Atomic = cuda::atomic_ref<T, cuda::thread_scope_device>;
__device__ short lone;
__device__ unsigned char bytes[3];

__global__ void k(int* a, int* b) {
#if VARIANT == 1  // The word is larger than the variable.
#ifdef FIXED
    Atomic<short>(lone).fetch_add(1);
#else
    Atomic<short>((&lone)[a[1]]).fetch_add(1);  //!1 out-of-bounds
#endif
#elif VARIANT == 2  // The word holds another thread's plain variable.
    short* pair = (short*)b;
    if (threadIdx.x) Atomic<short>(pair[0]).fetch_or(2);  //!2 global-race
#ifdef FIXED
    else if (blockIdx.x == 0) pair[1] = 5;
#else
    else if (blockIdx.x == 0) pair[0] = 5;  //!2 global-race
#endif
#else
#ifdef FIXED
    Atomic<unsigned char>(bytes[threadIdx.x % 3]).fetch_max(threadIdx.x);
#else
    Atomic<unsigned char>(bytes[threadIdx.x % 4]).fetch_max(threadIdx.x);  //!3 out-of-bounds
#endif
#endif
}
