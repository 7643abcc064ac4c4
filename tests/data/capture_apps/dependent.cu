// A dependent launch reads the output of the kernel before it, without waiting. Correct with -DFIXED.
__global__ void square(int* values) {
    cudaTriggerProgrammaticLaunchCompletion();
    values[threadIdx.x] = threadIdx.x * threadIdx.x + 1;
}

__global__ void add_one(const int* values, int* sums) {
#ifdef FIXED
    cudaGridDependencySynchronize();
#endif
    sums[threadIdx.x] = values[threadIdx.x] + 1;
}

int main() {
    int *values, *sums;
    cudaMalloc(&values, 64 * sizeof(int));
    cudaMalloc(&sums, 64 * sizeof(int));
    cudaMemset(values, 0, 64 * sizeof(int));
    square<<<1, 64>>>(values);
    cudaLaunchAttribute dependent = {cudaLaunchAttributeProgrammaticStreamSerialization};
    dependent.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {1, 64, 0, 0, &dependent, 1};
    cudaLaunchKernelEx(&config, add_one, values, sums);
    return cudaDeviceSynchronize();
}
