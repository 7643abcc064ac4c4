// The Game of Life on a torus, in byte tiles with a halo.

constexpr int kSide = 8;

__global__ void step(const unsigned char* now, unsigned char* next, int width, int height) {
    __shared__ unsigned char tile[kSide + 2][kSide + 2];
    const int left = blockIdx.x * kSide, top = blockIdx.y * kSide;
    for (int y = threadIdx.y; y < kSide + 2; y += kSide) {
        for (int x = threadIdx.x; x < kSide + 2; x += kSide) {
            const int row = (top + y - 1 + height) % height, column = (left + x - 1 + width) % width;
            tile[y][x] = now[row * width + column];
        }
    }
    __syncthreads();
    const int x = threadIdx.x + 1, y = threadIdx.y + 1;
    int around = -tile[y][x];
    for (int dy = -1; dy <= 1; ++dy) {
        for (int dx = -1; dx <= 1; ++dx) around += tile[y + dy][x + dx];
    }
    next[(top + y - 1) * width + left + x - 1] = around == 3 || (around == 2 && tile[y][x]);
}
