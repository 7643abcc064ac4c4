// 10,000 small launches, each with new arguments, on 64 MB that they hardly touch.
#include <cstdio>

__global__ void add(int* to, const int* from, int round) {
    const int at = round * 32 + threadIdx.x;
    to[at] = from[at] + round;
}

int main() {
    const size_t bytes = 32 << 20;
    int *to, *from, last;
    cudaMalloc(&to, bytes), cudaMalloc(&from, bytes);
    cudaMemset(to, 0, bytes), cudaMemset(from, 0, bytes);
    for (int round = 0; round < 10000; ++round) add<<<1, 32>>>(to, from, round);
    cudaMemcpy(&last, to + 9999 * 32, sizeof last, cudaMemcpyDeviceToHost);
    return last != 9999;
}
