// The position of each row's minimum: one warp a row, exchanging through shared memory.

struct Candidate {
    float value;
    int column;
};

__device__ Candidate smaller(Candidate a, Candidate b) {
    return b.value < a.value || (b.value == a.value && b.column < a.column) ? b : a;
}

__global__ void argmin_rows(const float* matrix, int columns, int* positions) {
    __shared__ Candidate slots[4][32];
    const int lane = threadIdx.x, row = blockIdx.x * blockDim.y + threadIdx.y;
    Candidate* mine = slots[threadIdx.y];
    Candidate best{__int_as_float(0x7f800000), -1};
    for (int c = lane; c < columns; c += 32) best = smaller(best, {matrix[row * columns + c], c});
    for (int step = 16; step > 0; step /= 2) {
        mine[lane] = best;
        __syncwarp();  // written
        best = smaller(best, mine[lane ^ step]);
        __syncwarp();  // read
    }
    if (lane == 0) positions[row] = best.column;
}
