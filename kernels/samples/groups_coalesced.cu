// Cooperative groups in divergent code. The totals are the same whichever lanes coalesce.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

__global__ void tally(const unsigned* items, unsigned* multiples, unsigned* by_label) {
    const unsigned item = items[blockIdx.x * blockDim.x + threadIdx.x];
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const unsigned label = item % 4;
    const cg::coalesced_group alike = cg::labeled_partition(warp, label);
    const unsigned sum = cg::reduce(alike, item, cg::plus<unsigned>());
    if (alike.thread_rank() == 0) atomicAdd(&by_label[label], sum);

    if (item % 3 == 0) {
        const cg::coalesced_group active = cg::coalesced_threads();
        if (active.thread_rank() == 0) atomicAdd(multiples, active.size());
    }
}
