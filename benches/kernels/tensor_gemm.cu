// A GEMM on tensor cores: tiles through shared memory, `ldmatrix` and `mma`.
constexpr int kTile = 32, kSide = 256;

__global__ void tensor_gemm(const uint4* a, const uint4* b, float2* c) {
    __shared__ uint4 left[kTile][4], right[kTile][4];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, down = warp / 2 * 16, across = warp % 2 * 16;
    const int row = threadIdx.x / 4, part = threadIdx.x % 4;
    float sums[2][4] = {};
    for (int base = 0; base < kSide / 8; base += 4) {
        left[row][part] = a[(blockIdx.y * kTile + row) * (kSide / 8) + base + part];
        right[row][part] = b[(blockIdx.x * kTile + row) * (kSide / 8) + base + part];
        __syncthreads();
        for (int step = 0; step < 4; step += 2) {
            unsigned x[4], y[4];
#define LOAD(to, from)                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"          \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "l"(&from[lane % 16][step + lane / 16]) : "memory")
            LOAD(x, (left + down));
            LOAD(y, (right + across));
            for (int half = 0; half < 2; ++half) {
                float* d = sums[half];
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                             : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                             : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[half]), "r"(y[half + 2]));
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        const int y = blockIdx.y * kTile + down + i % 2 * 8 + lane / 4, x = blockIdx.x * kTile + across + i / 2 * 8;
        c[(y * kSide + x) / 2 + lane % 4] = {sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
    }
}
