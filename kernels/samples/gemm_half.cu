// C = relu(A * transpose(B)) in half precision: packed products, summed in single precision.
#include <cuda_fp16.h>

constexpr int kTile = 8;

__global__ void gemm(const __half2* a, const __half2* b, __half* c, int pairs) {
    __shared__ __half2 a_tile[kTile][kTile], b_tile[kTile][kTile];
    const int x = threadIdx.x, y = threadIdx.y;
    float sum = 0;
    for (int base = 0; base < pairs; base += kTile) {
        a_tile[y][x] = a[(blockIdx.y * kTile + y) * pairs + base + x];
        b_tile[y][x] = b[(blockIdx.x * kTile + y) * pairs + base + x];
        __syncthreads();
        __half2 products = __float2half2_rn(0.0f);
        for (int i = 0; i < kTile; ++i) products = __hfma2(a_tile[y][i], b_tile[x][i], products);
        sum += __low2float(products) + __high2float(products);
        __syncthreads();
    }
    const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
    c[row * gridDim.x * kTile + column] = __hmax(__float2half(sum), __float2half(0.0f));
}
