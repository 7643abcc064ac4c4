// CUB's block radix sort of key-value pairs, and its exchange into a striped order.
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_radix_sort.cuh>

constexpr int kThreads = 64, kEach = 2;

__global__ void sort_pairs(short* keys, int* origins) {
    using Sort = cub::BlockRadixSort<short, kThreads, kEach, int>;
    using Exchange = cub::BlockExchange<int, kThreads, kEach>;
    __shared__ Sort::TempStorage for_sort;
    __shared__ Exchange::TempStorage for_exchange;

    short my_keys[kEach];
    int my_origins[kEach];
    for (int i = 0; i < kEach; ++i) {
        my_origins[i] = threadIdx.x * kEach + i;
        my_keys[i] = keys[my_origins[i]];
    }
    Sort(for_sort).Sort(my_keys, my_origins);
    Exchange(for_exchange).BlockedToStriped(my_origins, my_origins);
    for (int i = 0; i < kEach; ++i) {
        keys[threadIdx.x * kEach + i] = my_keys[i];
        origins[i * kThreads + threadIdx.x] = my_origins[i];
    }
}
