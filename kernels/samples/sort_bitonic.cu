// A bitonic network over one tile a block.

template <typename Key>
__device__ void order(Key& a, Key& b, bool ascending) {
    if ((a > b) == ascending) {
        const Key held = a;
        a = b;
        b = held;
    }
}

template <typename Key, unsigned kTile>
__global__ void sort_tiles(Key* keys) {
    __shared__ Key tile[kTile];
    Key* mine = keys + blockIdx.x * kTile;
    for (unsigned i = threadIdx.x; i < kTile; i += blockDim.x) tile[i] = mine[i];
    for (unsigned run = 2; run <= kTile; run <<= 1) {
        const bool ascending = (threadIdx.x & (run / 2)) == 0;
        for (unsigned gap = run / 2; gap > 0; gap >>= 1) {
            __syncthreads();  // between stages
            const unsigned low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
            order(tile[low], tile[low + gap], ascending);
        }
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < kTile; i += blockDim.x) mine[i] = tile[i];
}
