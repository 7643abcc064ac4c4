// A maximum in one launch: the block that draws the last ticket folds the others' results.

constexpr int kBlock = 64;

__device__ unsigned tickets = 0;

__device__ int block_max(int v) {
    __shared__ int best[kBlock];
    best[threadIdx.x] = v;
    for (int half = kBlock / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) best[threadIdx.x] = max(best[threadIdx.x], best[threadIdx.x + half]);
    }
    return threadIdx.x == 0 ? best[0] : v;
}

__global__ void largest(const int* items, int* of_block, int* result) {
    __shared__ bool is_last;
    const int mine = block_max(items[blockIdx.x * kBlock + threadIdx.x]);
    if (threadIdx.x == 0) {
        of_block[blockIdx.x] = mine;
        __threadfence();  // the result before the ticket
        is_last = atomicInc(&tickets, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();  // the ticket before the others' results
    }
    __syncthreads();
    if (is_last) {
        const int all = block_max(of_block[threadIdx.x % gridDim.x]);
        if (threadIdx.x == 0) *result = all;
    }
}
