// A sparse matrix in compressed rows times a vector, four lanes a row.

struct Matrix {
    int rows;
    const int* starts;
    const unsigned short* columns;
    const float* values;
    float scale;
};

constexpr int kLanes = 4;

__global__ void multiply(Matrix a, const float* __restrict__ x, float* __restrict__ y) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes, lane = threadIdx.x % kLanes;
    const unsigned working = __ballot_sync(0xffffffff, row < a.rows);
    if (row >= a.rows) return;
    float sum = 0;
    for (int at = a.starts[row] + lane; at < a.starts[row + 1]; at += kLanes) {
        sum += a.values[at] * x[a.columns[at]];
    }
    for (int reach = kLanes / 2; reach > 0; reach /= 2) {
        sum += __shfl_down_sync(working, sum, reach, kLanes);
    }
    if (lane == 0) y[row] = a.scale * sum;
}
