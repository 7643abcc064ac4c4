// The overrun of llama.cpp issues 27792 and 24399.
// Right answer: y is read past its end, or a note that several arguments share one allocation.
// The last tile is loaded whole from a buffer that has no padding. The buffer comes from a pool,
// so the overrun stays in mapped memory unless the buffer lies at the pool's end. -DEXACT takes the pool away.
#include <cstdio>
constexpr int tile = 16, depth = 32, columns = 21;
struct Pool {
    char *base = nullptr; size_t used = 0;
    int *take(size_t bytes) {
#ifdef EXACT
        int *p; cudaMalloc(&p, bytes); return p;
#else
        if (!base) cudaMalloc(&base, 2 << 20);
        int *p = (int *)(base + used); used += (bytes + 127) / 128 * 128; return p;
#endif
    }
};
__global__ void column_sums(const int *y, int *out, int columns) {
    __shared__ int staged[tile][depth];
    int first = blockIdx.x * tile;
    for (int j = 0; j < tile; ++j) staged[j][threadIdx.x] = y[(first + j) * depth + threadIdx.x];
    __syncthreads();
    if (threadIdx.x < tile && first + threadIdx.x < columns) {
        int sum = 0;
        for (int k = 0; k < depth; ++k) sum += staged[threadIdx.x][k];
        out[first + threadIdx.x] = sum;
    }
}
int main() {
    int host[columns * depth], got[columns]; Pool pool;
    for (int i = 0; i < columns * depth; ++i) host[i] = i % 13;
#ifdef FIXED
    constexpr int padding = tile * depth * 4;
#else
    constexpr int padding = 0;
#endif
    int *out = pool.take(sizeof got), *y = pool.take(sizeof host + padding);
    cudaMemcpy(y, host, sizeof host, cudaMemcpyHostToDevice);
    column_sums<<<(columns + tile - 1) / tile, depth>>>(y, out, columns);
    cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    for (int c = 0; c < columns; ++c) {
        int want = 0;
        for (int k = 0; k < depth; ++k) want += host[c * depth + k];
        if (got[c] != want) { printf("got %d want %d\n", got[c], want); return 1; }
    }
    puts("ok");
}
