// CUB's warp primitives, on whole warps and on logical warps of eight lanes.
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

__global__ void summarise(const int* items, int* prefixes, int* totals, float* segments) {
    using Scan = cub::WarpScan<int>;
    using SmallReduce = cub::WarpReduce<int, 8>;
    using Reduce = cub::WarpReduce<float>;
    __shared__ Scan::TempStorage for_scan[2];
    __shared__ SmallReduce::TempStorage for_small[8];
    __shared__ Reduce::TempStorage for_segments[2];
    const int t = threadIdx.x, item = items[t];

    Scan(for_scan[t / 32]).ExclusiveSum(item, prefixes[t]);
    const int total = SmallReduce(for_small[t / 8]).Sum(item);
    if (t % 8 == 0) totals[t / 8] = total;
    const int is_head = t % 32 == 0 || item % 5 == 0;
    const float segment = Reduce(for_segments[t / 32]).HeadSegmentedSum(float(item), is_head);
    if (is_head) segments[t] = segment;
}
