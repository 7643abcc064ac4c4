// A quantised matrix times a vector: four-bit weights, byte dot products, and a warp-wide redux.

__device__ int widen(unsigned nibbles) { return __vsub4(nibbles & 0x0f0f0f0f, 0x08080808); }

__global__ void gemv(const unsigned* weights, const int2* activations, int words, int shift,
                     signed char* result, int* sums) {
    const int row = blockIdx.x * blockDim.y + threadIdx.y;
    int sum = 0;
    for (int i = threadIdx.x; i < words; i += 32) {
        const unsigned packed = weights[row * words + i];
        const int2 x = activations[i];
        sum = __dp4a(widen(packed), int(__byte_perm(x.x, x.y, 0x6420)), sum);
        sum = __dp4a(widen(packed >> 4), int(__byte_perm(x.x, x.y, 0x7531)), sum);
    }
    sum = __reduce_add_sync(0xffffffff, sum);
    if (threadIdx.x == 0) {
        sums[row] = sum;
        result[row] = max(-128, min(127, sum >> shift));
    }
}
