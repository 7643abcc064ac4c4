// A weighted sum of columns that are reached through a table of device pointers.

__global__ void combine(const int* const* columns, int count, int rows, long long* combined) {
    extern __shared__ const int* cached[];
    if (threadIdx.x < count) cached[threadIdx.x] = columns[threadIdx.x];
    __syncthreads();
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        long long sum = 0;
        for (int c = 0; c < count; ++c) sum = sum * 1000 + cached[c][row];
        combined[row] = sum;
    }
}
