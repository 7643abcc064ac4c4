// Warp reductions, each ending in an atomic: threads change places every few instructions.
__global__ void total(const unsigned* items, unsigned* sums, int rounds) {
    const unsigned item = items[blockIdx.x * blockDim.x + threadIdx.x];
    for (int round = 0; round < rounds; ++round) {
        unsigned sum = item >> round % 8;
        for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
        if (threadIdx.x % 32 == 0) atomicAdd(&sums[blockIdx.x * 8 + threadIdx.x / 32], sum);
    }
}
