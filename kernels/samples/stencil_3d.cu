// One step of the heat equation on a three-dimensional grid, in double precision.

struct Extent {
    int x, y, z;
    __device__ size_t index(int i, int j, int k) const { return (size_t(k) * y + j) * x + i; }
};

__global__ void diffuse(const double* now, double* next, Extent size, double rate) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const int j = blockIdx.y * blockDim.y + threadIdx.y;
    const int k = blockIdx.z * blockDim.z + threadIdx.z;
    if (i >= size.x || j >= size.y || k >= size.z) return;
    const auto at = [&](int di, int dj, int dk) { return now[size.index(i + di, j + dj, k + dk)]; };
    double flow = 0;
    if (i > 0 && i < size.x - 1 && j > 0 && j < size.y - 1 && k > 0 && k < size.z - 1) {
        flow = at(-1, 0, 0) + at(1, 0, 0) + at(0, -1, 0) + at(0, 1, 0) + at(0, 0, -1) + at(0, 0, 1);
        flow -= 6 * at(0, 0, 0);
    }
    next[size.index(i, j, k)] = at(0, 0, 0) + rate * flow;
}
