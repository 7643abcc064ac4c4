// CUB's block load, scan, reduce and store over a ragged tile, sharing one piece of storage.
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kThreads = 64, kEach = 3, kTile = kThreads * kEach;

__global__ void scan_tiles(const int* items, int count, int* sums, int* totals) {
    using Load = cub::BlockLoad<int, kThreads, kEach, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Reduce = cub::BlockReduce<int, kThreads>;
    using Scan = cub::BlockScan<int, kThreads>;
    using Store = cub::BlockStore<int, kThreads, kEach, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Reduce::TempStorage reduce;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    const int first = blockIdx.x * kTile, valid = min(kTile, count - first);

    int mine[kEach];
    Load(storage.load).Load(items + first, mine, valid, 0);
    __syncthreads();
    const int total = Reduce(storage.reduce).Sum(mine);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
    __syncthreads();
    Scan(storage.scan).InclusiveSum(mine, mine);
    __syncthreads();  // the scan's storage is free
    Store(storage.store).Store(sums + first, mine, valid);
}
