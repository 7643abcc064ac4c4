// A work-efficient exclusive scan in dynamic shared memory, padded against bank conflicts.

#define PADDED(i) ((i) + ((i) >> 5))

__global__ void scan(const unsigned* items, unsigned* sums, int n) {
    extern __shared__ unsigned tree[];
    const int t = threadIdx.x;
    items += blockIdx.x * n;
    sums += blockIdx.x * n;
    tree[PADDED(t)] = items[t];
    tree[PADDED(t + n / 2)] = items[t + n / 2];

    int stride = 1;
    for (int active = n / 2; active > 0; active /= 2, stride *= 2) {
        __syncthreads();  // up
        if (t < active) {
            const int left = stride * (2 * t + 1) - 1, right = left + stride;
            tree[PADDED(right)] += tree[PADDED(left)];
        }
    }
    if (t == 0) tree[PADDED(n - 1)] = 0;
    for (int active = 1; active < n; active *= 2) {
        stride /= 2;
        __syncthreads();  // down
        if (t < active) {
            const int left = stride * (2 * t + 1) - 1, right = left + stride;
            const unsigned carried = tree[PADDED(left)];
            tree[PADDED(left)] = tree[PADDED(right)];
            tree[PADDED(right)] += carried;
        }
    }
    __syncthreads();  // done
    sums[t] = tree[PADDED(t)];
    sums[t + n / 2] = tree[PADDED(t + n / 2)];
}
