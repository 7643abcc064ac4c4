// A smaller replacement for the cuda_runtime.h that nvcc includes in every source, which takes most
// of the time of a small compile. It is used only if the crash reproduces with it too.
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>

extern "C" __host__ unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, struct CUstream_st* = 0);
template <class T> __host__ cudaError_t cudaMalloc(T**, size_t);
