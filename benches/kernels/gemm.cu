// Shared-memory loads and fused multiply-adds between barriers.
constexpr int kTile = 16, kSide = 192;

__global__ void gemm(const float* a, const float* b, float* c) {
    __shared__ float left[kTile][kTile], right[kTile][kTile];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
    float sum = 0;
    for (int base = 0; base < kSide; base += kTile) {
        left[y][x] = a[row * kSide + base + x];
        right[y][x] = b[(base + y) * kSide + column];
        __syncthreads();
        for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * kSide + column] = sum;
}
