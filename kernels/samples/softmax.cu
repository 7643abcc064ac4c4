// A softmax in one pass over each row, one warp a row, with the log of the normaliser.

struct Running {
    float peak, sum;
};

__device__ Running merge(Running a, Running b) {
    const float peak = fmaxf(a.peak, b.peak);
    return {peak, a.sum * expf(a.peak - peak) + b.sum * expf(b.peak - peak)};
}

__global__ void softmax(const float* logits, int columns, float* shares, float* normalisers) {
    const float* row = logits + blockIdx.x * columns;
    Running all{-1e30f, 0.0f};
    for (int c = threadIdx.x; c < columns; c += 32) all = merge(all, {row[c], 1.0f});
    for (int lanes = 16; lanes > 0; lanes >>= 1) {
        const float peak = __shfl_xor_sync(0xffffffff, all.peak, lanes);
        const float sum = __shfl_xor_sync(0xffffffff, all.sum, lanes);
        all = merge(all, {peak, sum});
    }
    for (int c = threadIdx.x; c < columns; c += 32) {
        shares[blockIdx.x * columns + c] = __fdividef(__expf(row[c] - all.peak), all.sum);
    }
    if (threadIdx.x == 0) normalisers[blockIdx.x] = all.peak + logf(all.sum);
}
