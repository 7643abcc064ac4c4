// Many short threads that stream through global memory.
__global__ void blur(const float* in, float* out, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < count - 1) out[i] = 0.25f * (in[i - 1] + in[i + 1]) + 0.5f * in[i];
}
