// Clusters: their registers and barriers, and each way into another block's shared memory.
#include "rows.cuh"
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

#define SPECIAL(name) asm("mov.u32 %0, %%" name ";" : "=r"(*out++));
#define AXES(name) SPECIAL(name ".x") SPECIAL(name ".y") SPECIAL(name ".z")

__global__ void registers(unsigned* out) {
    out += 15 * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
    AXES("clusterid") AXES("nclusterid") AXES("cluster_ctaid") AXES("cluster_nctaid")
    SPECIAL("cluster_ctarank") SPECIAL("cluster_nctarank")
    asm("{ .reg .pred p; mov.pred p, %%is_explicit_cluster; selp.u32 %0, 1, 0, p; }" : "=r"(*out));
}

__device__ unsigned in_block(const void* own, unsigned rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(unsigned(__cvta_generic_to_shared(own))), "r"(rank));
    return address;
}

__device__ void await(u64* barrier, int bytes, int parity) {
    if (threadIdx.x == 0) asm volatile("mbarrier.arrive.expect_tx.b64 _, [%0], %1;" ::"l"(barrier), "r"(bytes) : "memory");
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.b64 p, [%0], %1; @!p bra again; }"
                 ::"l"(barrier), "r"(parity) : "memory");
}

__global__ void __cluster_dims__(4) neighbours(Row* rows, const unsigned* source) {
    __shared__ alignas(16) unsigned cells[128], others[128];
    __shared__ u64 barrier;
    const cg::cluster_group cluster = cg::this_cluster();
    const unsigned rank = cluster.block_rank(), next = (rank + 1) % 4, thread = threadIdx.x;
    unsigned* const own = cells + 4 * thread;
    for (int i = 0; i < 4; ++i) others[4 * thread + i] = own[i] = drawn(blockIdx.x, 4 * thread + i);
    if (thread == 0) asm volatile("mbarrier.init.b64 [%0], 1;" ::"l"(&barrier) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    cluster.sync();

    unsigned* const mapped = cluster.map_shared_rank(own, next);
    unsigned seen[6] = {*mapped, cluster.query_shared_rank(mapped), __isShared(mapped), __isClusterShared(mapped),
                        cluster.map_shared_rank(mapped, rank) == own};
    asm volatile("ld.shared::cluster.u32 %0, [%1+4];" : "=r"(seen[5]) : "r"(in_block(own, 3 - rank)) : "memory");
    note(rows++, "bits loads", seen, 6);
    cluster.sync();
    mapped[1] = rank, atomicAdd(cluster.map_shared_rank(own, 0), rank + thread);
    cluster.barrier_wait(cluster.barrier_arrive());
    note(rows++, "bits stores and atomics", own, 4);
    cluster.sync();

#define SIGNALLING ".shared::cluster.mbarrier::complete_tx::bytes"
    asm volatile("st.async" SIGNALLING ".v2.b32 [%0], {%2, %3}, [%1];"
                 "red.async.relaxed.cluster" SIGNALLING ".add.u32 [%0+8], %2, [%1];"
                 "red.async.relaxed.cluster" SIGNALLING ".min.s32 [%0+12], %3, [%1];"
                 ::"r"(in_block(own, next)), "r"(in_block(&barrier, next)), "r"(rank), "r"(thread) : "memory");
    await(&barrier, 512, 0);
    note(rows++, "bits st.async and red.async", own, 4);
    asm volatile("fence.proxy.async;" ::: "memory");
    cluster.sync();

    if (thread == 0) {
        asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%2], 256, [%1];"
                     "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32 [%0+256], [%2], 128, [%1];"
                     ::"r"(in_block(cells, next)), "r"(in_block(&barrier, next)), "r"(in_block(others, rank)) : "memory");
    }
    if (thread == 0 && rank == 1) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0+384], [%2], 64, [%1], 13;"
                     ::"r"(in_block(cells, rank)), "r"(in_block(&barrier, rank)), "l"(source) : "memory");
    }
    await(&barrier, rank == 1 ? 384 : 448, 1);
    note(rows++, "bits bulk copies and multicast", own, 4);
    cluster.sync();
}

__global__ void whole_grid(Row* rows, unsigned* cells) {
    const cg::grid_group grid = cg::this_grid();
    cells[grid.thread_rank()] = drawn(9, grid.thread_rank());
    grid.sync();
    note(rows, "bits a barrier of the grid", cells + grid.size() - 1 - grid.thread_rank(), 1);
}

int main() {
    unsigned* words = drawn_words(Bits, 0, 720);
    registers<<<dim3(4, 6, 2), 1>>>(words);
    print("bits registers with no cluster", words, 720);
    cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {2, 2, 2};
    const cudaLaunchConfig_t config = {dim3(4, 6, 2), 1, 0, nullptr, &attribute, 1};
    need(cudaLaunchKernelEx(&config, registers, words), "a launch in clusters");
    print("bits registers", words, 720);

    Row* rows = blank_rows(4);
    neighbours<<<8, 32>>>(rows, drawn_words(Bits, 1, 16));
    print(rows, 4);
    void* arguments[] = {&(rows = blank_rows(1)), &words};
    need(cudaLaunchCooperativeKernel(whole_grid, 4, 64, arguments), "a cooperative launch");
    print(rows, 1);
}
