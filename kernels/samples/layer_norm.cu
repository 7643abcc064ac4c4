// Layer normalisation of bfloat16 rows, followed by a GELU.
#include <cuda_bf16.h>

__device__ float block_sum(float v) {
    __shared__ float of_warp[2];
    for (int lanes = 16; lanes > 0; lanes >>= 1) v += __shfl_xor_sync(0xffffffff, v, lanes);
    __syncthreads();  // the previous sum has been read
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = v;
    __syncthreads();
    return of_warp[0] + of_warp[1];
}

__global__ void normalise(const __nv_bfloat16* rows, const float* gains, float* exact,
                          __nv_bfloat16* rough) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float x = __bfloat162float(rows[i]);
    const float centred = x - block_sum(x) / blockDim.x;
    const float variance = block_sum(centred * centred) / blockDim.x;
    const float y = centred * rsqrtf(variance + 1e-5f) * gains[threadIdx.x];
    exact[i] = 0.5f * y * (1.0f + erff(y * 0.70710678f));
    rough[i] = __float2bfloat16(0.5f * y * (1.0f + tanhf(0.7978846f * (y + 0.044715f * y * y * y))));
}
