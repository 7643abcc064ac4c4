// A dot product: 16-byte loads, shuffles within a warp, and one float atomic a block.

constexpr unsigned kAllLanes = 0xffffffffu;

__device__ __forceinline__ float warp_sum(float v) {
    for (int lanes = 16; lanes > 0; lanes /= 2) v += __shfl_down_sync(kAllLanes, v, lanes);
    return v;
}

__global__ void dot(const float* a, const float* b, int quads, float* result) {
    __shared__ float of_warp[32];
    const int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    float sum = 0.0f;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        const float4 x = reinterpret_cast<const float4*>(a)[i];
        const float4 y = __ldg(reinterpret_cast<const float4*>(b) + i);
        sum += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    }
    sum = warp_sum(sum);
    if (lane == 0) of_warp[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < blockDim.x / warpSize ? of_warp[lane] : 0.0f);
        if (lane == 0) atomicAdd(result, sum);
    }
}
