// The race of DeepGEMM issue 451.
// Right answer: a global race on middle in the second replay. Clean with -DFIXED.
// A producer marks its result ready with the launch's %gridid. A graph's replays can share one id,
// so on the second replay the consumer takes the last replay's mark for this one's.
#include <cstdio>
#include <cuda/atomic>
using Tag = cuda::atomic_ref<unsigned long long, cuda::thread_scope_device>;
__global__ void relay(const int *in, int *middle, unsigned long long *mark, int *out) {
    unsigned long long id;
    asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
    if (blockIdx.x == 0) {
        middle[threadIdx.x] = in[threadIdx.x] * 2;
        __syncthreads();
        if (threadIdx.x == 0) Tag(*mark).store(id + 1, cuda::memory_order_release);
    } else {
        if (threadIdx.x == 0) while (Tag(*mark).load(cuda::memory_order_acquire) != id + 1) {}
        __syncthreads();
        out[threadIdx.x] = middle[threadIdx.x] + 1;
    }
}
int main() {
    int host[32], *in, *middle, *out; unsigned long long *mark;
    cudaMalloc(&in, sizeof host); cudaMalloc(&middle, sizeof host); cudaMalloc(&out, sizeof host); cudaMalloc(&mark, 8);
    cudaMemset(mark, 0, 8);
    cudaStream_t s; cudaGraph_t graph; cudaGraphExec_t exec;
    cudaStreamCreate(&s);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
#ifdef FIXED
    cudaMemsetAsync(mark, 0, 8, s);
#endif
    relay<<<2, 32, 0, s>>>(in, middle, mark, out);
    cudaStreamEndCapture(s, &graph);
    cudaGraphInstantiate(&exec, graph);
    for (int replay = 0; replay < 3; ++replay) {
        for (int i = 0; i < 32; ++i) host[i] = replay * 100 + i;
        cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
        cudaGraphLaunch(exec, s);
        cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
        for (int i = 0; i < 32; ++i)
            if (int want = (replay * 100 + i) * 2 + 1; host[i] != want) { printf("got %d want %d\n", host[i], want); return 1; }
    }
    puts("ok");
}
