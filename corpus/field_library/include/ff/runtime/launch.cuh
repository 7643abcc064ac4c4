// Launch configurations as types, so that a kernel knows its block size at compile time.
#pragma once

#include "ff/runtime/error.cuh"

FF_NAMESPACE_BEGIN

template <int Threads, int ItemsPerThread = 1>
struct LaunchConfig {
    static_assert(is_power_of_two(Threads) && Threads <= 1024, "unsupported block size");

    static constexpr int kThreads = Threads;
    static constexpr int kWarps = (Threads + kWarpSize - 1) / kWarpSize;
    static constexpr int kItemsPerThread = ItemsPerThread;
    static constexpr int kTile = Threads * ItemsPerThread;

    static FF_HD constexpr int tiles(int items) { return divide_up(items, kTile); }

    static FF_DEVICE_INLINE int global_thread() { return blockIdx.x * kThreads + threadIdx.x; }
    static FF_DEVICE_INLINE int total_threads() { return gridDim.x * kThreads; }
};

using DefaultConfig = LaunchConfig<FF_BLOCK_THREADS>;
using WarpConfig = LaunchConfig<kWarpSize>;

#define FF_GRID_STRIDE(Config, index, count) \
    for (int index = Config::global_thread(); index < (count); index += Config::total_threads())

inline int multiprocessors() {
    static const int count = [] {
        int device = 0, value = 0;
        FF_CHECK(cudaGetDevice(&device));
        FF_CHECK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, device));
        return value;
    }();
    return count;
}

// Blocks for a grid-stride loop: enough to fill the device, and no idle ones.
template <typename Config>
int blocks_for(int items) {
    constexpr int kBlocksPerMultiprocessor = 8;
    const int wanted = items > 0 ? Config::tiles(items) : 1;
    const int most = kBlocksPerMultiprocessor * multiprocessors();
    return wanted < most ? wanted : most;
}

FF_NAMESPACE_END
