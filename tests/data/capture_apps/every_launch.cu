// Launches in each way, and on each kind of memory, that capture must record.
#include <cstdio>

__managed__ int total;
static __device__ int step = 1;

template <int Kind>
__global__ void add(int* to) {
    to[threadIdx.x] += step;
    if (threadIdx.x == 0) total += Kind;
}

int main() {
    int *plain, *managed, *pinned, *pooled;
    const int five = 5;
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMalloc(&plain, 16);
    cudaMallocManaged(&managed, 16);
    cudaMallocHost(&pinned, 16);
    cudaMallocAsync(&pooled, 16, stream);
    for (int* memory : {plain, managed, pinned, pooled}) cudaMemsetAsync(memory, 1, 16, stream);

    add<1><<<1, 4, 0, stream>>>(plain);
    cudaMemcpyToSymbol(step, &five, sizeof five);
    add<2><<<1, 4, 0, stream>>>(managed);
    void* arguments[] = {&pinned};
    cudaLaunchCooperativeKernel(add<3>, 1, 4, arguments, 0, stream);
    const cudaLaunchConfig_t config = {1, 4, 0, stream};
    cudaLaunchKernelEx(&config, add<4>, pooled);

    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    add<5><<<1, 4, 0, stream>>>(plain);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph);
    cudaGraphLaunch(ready, stream);
    const cudaError_t status = cudaDeviceSynchronize();
    std::printf("%s, total %d\n", cudaGetErrorName(status), total);
}
