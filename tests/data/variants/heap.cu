// No thread checks the result of its allocation, so the heap size that the host sets must suffice.
#if VARIANT == 1
constexpr size_t kThreads = 1, kEach = 12 << 20;
#elif VARIANT == 2
constexpr size_t kThreads = 24, kEach = 1 << 20;
#else
constexpr size_t kThreads = 2, kEach = 9 << 20;
#endif

__global__ void scratch(int* out) {
    char* bytes = VARIANT == 3 ? new char[kEach] : (char*)malloc(kEach);
    __syncthreads();
    bytes[kEach - 1] = 7;  //!1 !2 !3 out-of-bounds
    out[threadIdx.x] = bytes[kEach - 1];
    __syncthreads();
    VARIANT == 3 ? delete[] bytes : free(bytes);
}

int main() {
#ifdef FIXED
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);
#endif
    int* out;
    cudaMalloc(&out, kThreads * sizeof *out);
    scratch<<<1, kThreads>>>(out);
    return cudaDeviceSynchronize();
}
