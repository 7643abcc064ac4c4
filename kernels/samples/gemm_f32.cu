// C = alpha * A * B + beta * C, in shared tiles, with a 2 x 2 patch of C in each thread.

template <int kTile, int kPatch>
__global__ void __launch_bounds__(kTile * kTile / (kPatch * kPatch))
gemm(int m, int n, int k, float alpha, const float* a, const float* b, float beta, float* c) {
    __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
    const int y = threadIdx.y * kPatch, x = threadIdx.x * kPatch;
    const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
    float sums[kPatch][kPatch] = {};
    for (int base = 0; base < k; base += kTile) {
        for (int i = 0; i < kPatch; ++i) {
            for (int j = 0; j < kPatch; ++j) {
                const int a_column = base + x + j, b_row = base + y + i;
                a_tile[y + i][x + j] = row + i < m && a_column < k ? a[(row + i) * k + a_column] : 0;
                b_tile[y + i][x + j] = b_row < k && column + j < n ? b[b_row * n + column + j] : 0;
            }
        }
        __syncthreads();  // loaded
        for (int depth = 0; depth < kTile; ++depth) {
            for (int i = 0; i < kPatch; ++i) {
                for (int j = 0; j < kPatch; ++j) {
                    sums[i][j] += a_tile[y + i][depth] * b_tile[depth][x + j];
                }
            }
        }
        __syncthreads();  // used
    }
    for (int i = 0; i < kPatch && row + i < m; ++i) {
        for (int j = 0; j < kPatch && column + j < n; ++j) {
            float& entry = c[(row + i) * n + column + j];
            entry = alpha * sums[i][j] + beta * entry;
        }
    }
}
