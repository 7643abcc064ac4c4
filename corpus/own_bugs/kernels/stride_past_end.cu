// An out-of-bounds read: samples * step runs past the end of the column.

__global__ void sample(const int* column, int step, int samples, int* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < samples) out[i] = column[i * step];
}
