// Cooperative groups: a block split into tiles that reduce, scan, shuffle and vote.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__global__ void summarise(const int* items, int* scanned, int* peaks, float* means) {
    __shared__ float of_warp[2];
    const cg::thread_block block = cg::this_thread_block();
    const auto warp = cg::tiled_partition<32>(block);
    const auto octet = cg::tiled_partition<8>(warp);
    const unsigned i = block.group_index().x * block.size() + block.thread_rank();
    const int item = items[i];

    scanned[i] = cg::inclusive_scan(octet, item) + octet.shfl_xor(item, 1) + octet.any(item > 90);
    const int peak = cg::reduce(octet, item, cg::greater<int>());
    if (octet.thread_rank() == 0) peaks[i / 8] = peak;
    const float sum = cg::reduce(warp, float(item), cg::plus<float>());
    if (warp.thread_rank() == 0) of_warp[warp.meta_group_rank()] = sum;
    block.sync();
    if (block.thread_rank() == 0) means[blockIdx.x] = (of_warp[0] + of_warp[1]) / block.size();
}
