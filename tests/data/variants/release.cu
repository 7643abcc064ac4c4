#include <cuda/atomic>
using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
#ifdef FIXED
constexpr auto kPublishing = cuda::memory_order_release;
#else
constexpr auto kPublishing = cuda::memory_order_relaxed;
#endif

__global__ void k(int* a, int* b) {
    if (threadIdx.x) return;
    Flag flag(b[0]);
    if (blockIdx.x == 0) {
        b[1] = a[7];  //!1 !2 !3 global-race
#if VARIANT == 1  // A release, and a later plain update of the same flag.
        flag.store(1, kPublishing);
        flag.fetch_add(1, cuda::memory_order_relaxed);
#elif VARIANT == 2  // A fence, and a relaxed store.
        cuda::atomic_thread_fence(kPublishing, cuda::thread_scope_device);
        flag.store(2, cuda::memory_order_relaxed);
#else  // An exchange, and a later store.
        flag.exchange(1, kPublishing);
        flag.store(2, cuda::memory_order_relaxed);
#endif
    } else {
        while (flag.load(cuda::memory_order_acquire) != 2) {}
        b[2] = b[1];  //!1 !2 !3 global-race
    }
}
