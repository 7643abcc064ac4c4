__global__ void k(int* a, int* b) {
    __shared__ int slots[32];
    const int lane = threadIdx.x;
    int* mine = b + blockIdx.x * 64;
#if VARIANT == 1
    slots[lane] = a[lane];  //!1 unfenced-read
    int any = __ballot_sync(~0u, lane & 1);
#elif VARIANT == 2
    mine[32 + lane] = a[lane];  //!2 unfenced-read
    int any = __shfl_xor_sync(~0u, lane, 1);
#else
    slots[lane] = a[lane];  //!3 unfenced-read
    int any = __reduce_add_sync(~0u, lane);
#endif
#ifdef FIXED
    __syncwarp();
#endif
#if VARIANT == 2
    mine[lane] = any + mine[32 + (lane ^ 1)];  //!2 unfenced-read, fix __syncwarp()
#else
    mine[lane] = any + slots[31 - lane];  //!1 !3 unfenced-read, fix __syncwarp()
#endif
}
