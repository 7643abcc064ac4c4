// A merge sort: insertion sort in local memory, then merges split along their merge paths.

constexpr int kEach = 4, kThreads = 32, kTile = kEach * kThreads;

// How many of the first `diagonal` merged items come from `a`.
__device__ int merge_path(const double* a, const double* b, int length, int diagonal) {
    int low = max(0, diagonal - length), high = min(diagonal, length);
    while (low < high) {
        const int middle = (low + high) / 2;
        if (a[middle] <= b[diagonal - 1 - middle]) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

__global__ void sort(double* keys) {
    __shared__ double tile[kTile];
    const int first = threadIdx.x * kEach;
    double held[kEach];
    for (int i = 0; i < kEach; ++i) {
        const double key = keys[first + i];
        int at = i;
        for (; at > 0 && held[at - 1] > key; --at) held[at] = held[at - 1];
        held[at] = key;
    }
    for (int run = kEach; run < kTile; run *= 2) {
        for (int i = 0; i < kEach; ++i) tile[first + i] = held[i];
        __syncthreads();
        const int diagonal = first % (2 * run);
        const double *a = tile + first - diagonal, *b = a + run;
        int from_a = merge_path(a, b, run, diagonal), from_b = diagonal - from_a;
        for (double& key : held) {
            const bool take_a = from_b == run || (from_a < run && a[from_a] <= b[from_b]);
            key = take_a ? a[from_a++] : b[from_b++];
        }
        __syncthreads();  // merged
    }
    for (int i = 0; i < kEach; ++i) keys[first + i] = held[i];
}
