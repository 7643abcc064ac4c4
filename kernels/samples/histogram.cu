// A histogram of bytes, counted in shared memory first, with the extremes on the side.

constexpr int kBins = 64;

__global__ void histogram(const uchar4* pixels, int count, unsigned* bins, int* extremes) {
    __shared__ unsigned local[kBins];
    for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) local[bin] = 0;
    __syncthreads();  // cleared
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        const uchar4 pixel = pixels[i];
        const int grey = (77 * pixel.x + 150 * pixel.y + 29 * pixel.z) >> 8;
        atomicAdd_block(&local[grey / 4], 1u);
        atomicMin(&extremes[0], grey);
        atomicMax(&extremes[1], grey);
    }
    __syncthreads();  // counted
    for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
        if (local[bin] != 0) atomicAdd(&bins[bin], local[bin]);
    }
}
