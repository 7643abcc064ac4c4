__global__ void first(int* data, int* scratch) {
#if VARIANT == 3 && defined FIXED
    data[threadIdx.x] = 2;
    __threadfence();
#endif
    cudaTriggerProgrammaticLaunchCompletion();
#if VARIANT == 1
    data[threadIdx.x] = 2;  //!1 unawaited-launch
#elif VARIANT == 2
    data[threadIdx.x] = scratch[threadIdx.x];  //!2 unawaited-launch
#elif !defined FIXED
    data[threadIdx.x] = 2;  //!3 unawaited-launch
#endif
}

__global__ void second(int* data, int* scratch) {
#ifdef FIXED
    cudaGridDependencySynchronize();
#endif
#if VARIANT == 1  // The second kernel never waits.
    scratch[threadIdx.x] = data[threadIdx.x];  //!1 unawaited-launch, fix cudaGridDependencySynchronize()
#elif VARIANT == 2  // The second kernel clears what the first still reads.
    scratch[threadIdx.x] = 0;  //!2 unawaited-launch, fix cudaGridDependencySynchronize()
    cudaGridDependencySynchronize();
#else  // Only one thread of the second kernel waits.
    if (threadIdx.x == 31) cudaGridDependencySynchronize();
    scratch[threadIdx.x] = data[threadIdx.x];  //!3 unawaited-launch
#endif
}

int main() {
    int *data, *scratch;
    cudaMalloc(&data, 128), cudaMalloc(&scratch, 128), cudaMemset(scratch, 1, 128);
    first<<<1, 32>>>(data, scratch);
    cudaLaunchAttribute overlaps = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlaps.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 32, 0, 0, &overlaps, 1};
    cudaLaunchKernelEx(&config, second, data, scratch);
    return cudaDeviceSynchronize();
}
