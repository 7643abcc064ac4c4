// A kernel whose arguments are hard to rebuild by hand: a table of pointers, inside a struct.
#include "job.h"

__constant__ int scale[2];
__device__ int calls;

__global__ void gather(Job job, int* out) {
    const int t = threadIdx.x;
    out[t] = job.rows[t][job.column] * scale[t] + BIAS;
    if (t == 0) ++calls;
}

extern "C" __global__ void clear(float* out) { out[threadIdx.x] = 0; }
