// The API once more, for code that is built with a default stream for each thread. NVIDIA's headers
// then add `_ptsz` or `_ptds` to the names of the functions that use a stream. The linker keeps the
// first definition of all others.

#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1
#include "api.cpp"
