// A seven-tap filter with its weights in constant memory and a halo in shared memory.

constexpr int kRadius = 3, kBlock = 64;

__constant__ float weights[2 * kRadius + 1] = {0.03f, 0.11f, 0.22f, 0.28f, 0.22f, 0.11f, 0.03f};

__global__ void smooth(const float* __restrict__ signal, float* __restrict__ smoothed, int n) {
    __shared__ float window[kBlock + 2 * kRadius];
    const int origin = blockIdx.x * kBlock;
    for (int i = threadIdx.x; i < kBlock + 2 * kRadius; i += kBlock) {
        window[i] = signal[min(max(origin + i - kRadius, 0), n - 1)];
    }
    __syncthreads();
    const int at = origin + threadIdx.x;
    if (at >= n) return;
    float sum = 0.0f;
#pragma unroll
    for (int tap = 0; tap <= 2 * kRadius; ++tap) {
        sum = fmaf(weights[tap], window[threadIdx.x + tap], sum);
    }
    smoothed[at] = sum;
}
