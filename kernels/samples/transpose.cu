// A transpose through a padded tile, of a matrix that the tiles do not divide.

constexpr int kTile = 16, kRowsAtOnce = 4;

__global__ void transpose(const short* __restrict__ from, short* __restrict__ to, int rows,
                          int columns) {
    __shared__ short tile[kTile][kTile + 1];
    int x = blockIdx.x * kTile + threadIdx.x, y = blockIdx.y * kTile + threadIdx.y;
    for (int j = 0; j < kTile; j += kRowsAtOnce) {
        if (x < columns && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = from[(y + j) * columns + x];
    }
    __syncthreads();
    x = blockIdx.y * kTile + threadIdx.x;
    y = blockIdx.x * kTile + threadIdx.y;
    for (int j = 0; j < kTile; j += kRowsAtOnce) {
        if (x < rows && y + j < columns) to[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
    }
}
