// The textbook product of two square matrices, one thread for each element.
__global__ void sgemm(const float* a, const float* b, float* c, int side) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < side; ++k) sum += a[row * side + k] * b[k * side + column];
    c[row * side + column] = sum;
}
