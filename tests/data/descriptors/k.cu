// Reads a texture and a tensor, writes a surface, and then has a signed overflow that changes the optimised result.
struct alignas(64) Map { char bytes[128]; };

__global__ void k(const __grid_constant__ Map map, const Map* stored, cudaTextureObject_t image,
                  cudaSurfaceObject_t canvas) {
    __shared__ alignas(128) int tiles[2][32];
    __shared__ long full;
    const unsigned to = __cvta_generic_to_shared(tiles), barrier = __cvta_generic_to_shared(&full);
#define LOAD(to, map) "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [" to "], [" map ", {4, 1}], [%1];"
    asm volatile("{ .reg .pred p; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 64;" LOAD("%0", "%2") LOAD("%0+128", "%3")
                 "again: mbarrier.try_wait.parity.shared.b64 p, [%1], 0; @!p bra again; }"
                 ::"r"(to), "r"(barrier), "l"(&map), "l"(stored) : "memory");
    const int sum = tiles[0][4] + tiles[1][1] + int(tex2D<float>(image, 2, 1.5f)) + __clusterSizeInBlocks();
    const int most = 2147483647 - 41 + sum;
    surf2Dwrite(most + 1 > most ? -1 : sum, canvas, 4 * blockIdx.x, 1);
}
