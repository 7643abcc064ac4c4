// One warp produces and another consumes, through a buffer that two named barriers guard.

enum Barrier { kFull = 1, kEmpty = 2 };

template <Barrier barrier>
__device__ __forceinline__ void arrive() {
    asm volatile("bar.arrive %0, 64;" ::"n"(int(barrier)) : "memory");
}

template <Barrier barrier>
__device__ __forceinline__ void wait() {
    asm volatile("bar.sync %0, 64;" ::"n"(int(barrier)) : "memory");
}

__global__ void pipeline(const unsigned* items, int rounds, unsigned* digests) {
    __shared__ unsigned stage[32];
    const int lane = threadIdx.x % 32;
    if (threadIdx.x < 32) {
        for (int round = 0; round < rounds; ++round) {
            const unsigned item = items[round * 32 + lane];
            if (round > 0) wait<kEmpty>();
            stage[lane] = item * 2654435761u;
            arrive<kFull>();
        }
    } else {
        unsigned digest = 0;
        for (int round = 0; round < rounds; ++round) {
            wait<kFull>();
            digest = __funnelshift_l(digest, digest, 5) ^ stage[31 - lane];
            if (round + 1 < rounds) arrive<kEmpty>();
        }
        digests[lane] = digest;
    }
}
