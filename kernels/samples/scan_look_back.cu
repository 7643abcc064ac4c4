// A single-pass scan with decoupled look-back. Tiles are handed out by a ticket, so a block only
// ever waits for blocks that have started.

constexpr int kTile = 64;
enum State : unsigned { kPending, kAggregate, kPrefix };

__device__ void publish(unsigned* state, unsigned value) {
    asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(state), "r"(value) : "memory");
}

__device__ unsigned await(const unsigned* state) {
    unsigned seen;
    do {
        asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(state) : "memory");
    } while (seen == kPending);
    return seen;
}

__global__ void scan(const unsigned* items, unsigned* sums, unsigned* tickets, unsigned* states,
                     unsigned* aggregates, unsigned* prefixes) {
    __shared__ unsigned tile, before, local[kTile];
    const int t = threadIdx.x;
    if (t == 0) tile = atomicAdd(tickets, 1);
    __syncthreads();
    unsigned mine = items[tile * kTile + t];
    for (int reach = 1; reach < kTile; reach *= 2) {
        local[t] = mine;
        __syncthreads();
        if (t >= reach) mine += local[t - reach];
        __syncthreads();
    }
    if (t == kTile - 1) {
        aggregates[tile] = mine;
        publish(&states[tile], kAggregate);
        unsigned sum = 0;
        for (int other = int(tile) - 1; other >= 0; --other) {
            if (await(&states[other]) == kPrefix) {
                sum += prefixes[other];
                break;
            }
            sum += aggregates[other];
        }
        prefixes[tile] = sum + mine;
        publish(&states[tile], kPrefix);
        before = sum;
    }
    __syncthreads();
    sums[tile * kTile + t] = before + mine;
}
