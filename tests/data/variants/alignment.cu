#ifdef FIXED
#define ALIGNED alignas(16)
#else
#define ALIGNED
#endif

#if VARIANT == 1
__global__ void k(int* a, int* b) {
    ALIGNED int part[4];  //!1 misaligned
    int4* wide = reinterpret_cast<int4*>(part);
    *wide = reinterpret_cast<int4*>(a)[threadIdx.x];  //!1 misaligned, fix alignas(16)
    b[blockIdx.x * 32 + threadIdx.x] = part[threadIdx.x % 4];
}
#elif VARIANT == 2
__global__ void k(int* a, int* b) {
    __shared__ short before[1];
    ALIGNED __shared__ short row[256];
    if (threadIdx.x == 0) before[a[0]] = 1;
    ((int4*)row)[threadIdx.x] = ((int4*)a)[threadIdx.x];  //!2 misaligned, fix alignas(16)
    __syncthreads();
    b[blockIdx.x * 32 + threadIdx.x] = row[threadIdx.x] + before[a[0]];
}
#else
ALIGNED __device__ unsigned char table[32] = {1, 2, 3};
__global__ void k(int* a, int* b) {
    b[blockIdx.x * 32 + threadIdx.x] = ((const long long*)table)[threadIdx.x % 4];  //!3 misaligned, fix alignas(16)
}
#endif
