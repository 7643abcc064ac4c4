// Stream compaction: ballots rank the kept items in a warp, and a shuffle scan ranks the warps.

__device__ unsigned lanes_below() {
    unsigned mask;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask));
    return mask;
}

__global__ void keep_odd(const short* items, int count, short* kept, int* kept_count) {
    __shared__ int warp_ends[32];
    const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5, warps = blockDim.x >> 5;
    int written = 0;
    for (int base = 0; base < count; base += blockDim.x) {
        const int i = base + threadIdx.x;
        const bool keep = i < count && (items[i] & 1);
        const unsigned votes = __ballot_sync(~0u, keep);
        if (lane == 0) warp_ends[warp] = __popc(votes);
        const int in_tile = __syncthreads_count(keep);
        if (warp == 0) {
            int end = lane < warps ? warp_ends[lane] : 0;
            for (int reach = 1; reach < 32; reach <<= 1) {
                const int left = __shfl_up_sync(~0u, end, reach);
                if (lane >= reach) end += left;
            }
            warp_ends[lane] = end;
        }
        __syncthreads();
        const int start = warp == 0 ? 0 : warp_ends[warp - 1];
        if (keep) kept[written + start + __popc(votes & lanes_below())] = items[i];
        written += in_tile;
        __syncthreads();  // before the next tile
    }
    if (threadIdx.x == 0) *kept_count = written;
}
