// A sum by a tree in shared memory, in two launches: one total a block, then their total.

template <int kBlock>
__global__ void sum(const int* __restrict__ items, int count, long long* __restrict__ totals) {
    __shared__ long long partial[kBlock];
    const int t = threadIdx.x;
    long long mine = 0;
    for (int i = blockIdx.x * kBlock + t; i < count; i += gridDim.x * kBlock) {
        mine += items[i];
    }
    partial[t] = mine;
    __syncthreads();
    for (int half = kBlock / 2; half > 0; half >>= 1) {
        if (t < half) {
            partial[t] += partial[t + half];
        }
        __syncthreads();
    }
    if (t == 0) totals[blockIdx.x] = partial[0];
}

__global__ void finish(const long long* totals, int count, long long* total) {
    long long all = 0;
    for (int i = 0; i < count; ++i) all += totals[i];
    *total = all;
}
