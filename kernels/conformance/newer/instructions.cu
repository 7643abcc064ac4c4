// Instructions that Hopper has, and that only a ptxas newer than CUDA 13.0's can assemble.
using u64 = unsigned long long;

// The first threads take operands that are dense, sparse or zero.
__global__ void carryless(const u64* operands, u64* products)
{
    const unsigned t = threadIdx.x;
    const u64 edges[] = {0, 1, 3, 1ull << 31, 1ull << 32, 1ull << 63, ~0ull >> 1, ~0ull};
    const u64 a = t < 64 ? edges[t % 8] : operands[3 * t];
    const u64 b = t < 128 ? edges[t / 8 % 8] : operands[3 * t + 1], c = operands[3 * t + 2];
    asm("clmad.lo.u64 %0, %1, %2, %3;" : "=l"(products[2 * t]) : "l"(a), "l"(b), "l"(c));
    asm("clmad.hi.u64 %0, %1, %2, %3;" : "=l"(products[2 * t + 1]) : "l"(a), "l"(b), "l"(c));
}

// A block for each count of bytes that a copy may ignore on the left, and on the right.
__global__ void edged_copy(const unsigned char* from, unsigned char* copied)
{
    constexpr unsigned size = 64;
    __shared__ alignas(16) unsigned char tile[size];
    __shared__ u64 full;
    const unsigned t = threadIdx.x, left = blockIdx.x % 16, right = blockIdx.x / 16;
    const unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&full);
    if (t == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(size) : "memory");
        asm volatile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [%0], [%1], %2, %3, %4, [%5];"
                     ::"r"(to), "l"(from + size * blockIdx.x), "r"(size), "r"(left), "r"(right), "r"(barrier) : "memory");
    }
    __syncthreads();
    for (unsigned is_full = 0; !is_full;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_full) : "r"(barrier) : "memory");
    if (t >= left && t < size - right) copied[size * blockIdx.x + t] = tile[t];
}
