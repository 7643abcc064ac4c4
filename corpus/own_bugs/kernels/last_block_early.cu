// Thread 0 reports its block as done while the block's other threads may still be
// adding to the bins, so the last block can read them too early. With -DFIXED the
// barrier is there and the program is correct: no checker may flag that build.

constexpr int kBins = 128;

__global__ void count(const unsigned* items, unsigned* bins, unsigned* done, unsigned* copy) {
    __shared__ bool last;
    atomicAdd(&bins[items[blockIdx.x * blockDim.x + threadIdx.x] % kBins], 1u);
    __threadfence();
#ifdef FIXED
    __syncthreads();
#endif
    if (threadIdx.x == 0) {
        last = atomicInc(done, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (last) copy[threadIdx.x] = bins[threadIdx.x];
}
