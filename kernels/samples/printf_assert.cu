// A binary search that asserts its invariants and prints a line about its first answer.
#include <cassert>
#include <cstdio>

__global__ void lower_bounds(const int* sorted, int count, const int* wanted, int* positions) {
    const int value = wanted[threadIdx.x];
    int low = 0, high = count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (sorted[middle] < value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    assert(low == count || sorted[low] >= value);
    assert(low == 0 || sorted[low - 1] < value);
    positions[threadIdx.x] = low;
    if (threadIdx.x == 0) {
        printf("%s: %d is at %lld, %.1f%% in\n", "search", value, (long long)low, 100.0 * low / count);
    }
}
