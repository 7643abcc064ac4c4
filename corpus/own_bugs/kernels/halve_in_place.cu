// A race in global memory: thread j reads slot 2j while thread 2j overwrites it.

__global__ void keep_even_squares(unsigned long long* table, unsigned kept) {
    const unsigned j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j < kept) {
        const unsigned long long v = table[2 * j];
        table[j] = v * v;
    }
}
