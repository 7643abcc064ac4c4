// Bucket numbers for 16-bit keys, two keys per register: (9 * key + 1) % 1000.
// Only the first key of each pair is needed.
#include <cstdint>

__device__ inline uint32_t pack(uint16_t low, uint16_t high)
{
    uint32_t pair;
    asm("mov.b32 %0, {%1, %2};" : "=r"(pair) : "h"(low), "h"(high));
    return pair;
}

__device__ inline uint16_t low_half(uint32_t pair)
{
    uint16_t low;
    asm("{ .reg .b16 rest; mov.b32 {%0, rest}, %1; }" : "=h"(low) : "r"(pair));
    return low;
}

__device__ inline uint32_t add_pairs(uint32_t a, uint32_t b)
{
    uint32_t sum;
    asm("add.s16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    return sum;
}

__global__ void buckets(unsigned first_key, unsigned *out)
{
    const unsigned key = first_key + threadIdx.x * 4;
#pragma unroll
    for (unsigned p = 0; p < 2; ++p) {
        uint32_t scaled = pack(uint16_t((key + 2 * p) * 9), uint16_t((key + 2 * p + 1) * 9));
        uint32_t biased = add_pairs(scaled, 0x00010001u);
        out[threadIdx.x * 2 + p] = low_half(biased) % 1000;
    }
}
