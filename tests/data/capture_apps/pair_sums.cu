// Right on sm_90 and wrong on sm_120, where a store through `sums` is dropped. Its launch, as an
// H100 ran it, is in tests/data/recorded/pair_sums.
__constant__ int bias;

__device__ void add_left(int* __restrict__ sums, int t) {
    sums[t] = sums[t] + 1;
    __syncthreads();
    const int left = sums[t ^ 1];
    __syncthreads();
    sums[t] += left;
}

__global__ void pair_sums(int** rows) {
    __shared__ int sums[2];
    const int t = threadIdx.x;
    sums[t] = *rows[t] + bias;
    add_left(sums, t);
    *rows[t] = sums[t];
}

int main() {
    const int values[] = {3, 4}, ten = 10;
    int *data, **rows;
    cudaMalloc(&data, sizeof values);
    cudaMalloc(&rows, 2 * sizeof data);
    int* const table[] = {data + 1, data};
    cudaMemcpy(data, values, sizeof values, cudaMemcpyHostToDevice);
    cudaMemcpy(rows, table, sizeof table, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(bias, &ten, sizeof ten);
    pair_sums<<<1, 2>>>(rows);
    return cudaDeviceSynchronize();
}
