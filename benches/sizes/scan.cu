// CUB's prefix sum of 2^20 elements. Each block waits for the sums of those before it.
#include <cstdio>
#include <cub/device/device_scan.cuh>
#include <vector>

int main() {
    const int count = 1 << 20;
    std::vector<int> items(count, 1);
    int *in, *out;
    cudaMalloc(&in, count * sizeof(int));
    cudaMalloc(&out, count * sizeof(int));
    cudaMemcpy(in, items.data(), count * sizeof(int), cudaMemcpyHostToDevice);
    void* scratch = nullptr;
    size_t bytes = 0;
    cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
    cudaMalloc(&scratch, bytes);
    cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
    cudaMemcpy(items.data(), out, count * sizeof(int), cudaMemcpyDeviceToHost);
    return items.back() != count;
}
