// One pass of a block-wide radix sort of weighted keys, with statistics of each tile.
// One barrier is missing.
#include <cstdint>

namespace radix {

constexpr int kThreads = 64;
constexpr int kItems = 2;
constexpr int kTile = kThreads * kItems;
constexpr int kBits = 3;
constexpr int kBuckets = 1 << kBits;
constexpr int kWarps = kThreads / 32;
constexpr unsigned kAllLanes = 0xffffffffu;

struct Record {
    uint32_t key;
    uint32_t weight;
};

struct Summary {
    uint32_t smallest;
    uint32_t largest;
    uint32_t weight;
    uint32_t checksum;
};

struct Smaller {
    __device__ uint32_t operator()(uint32_t a, uint32_t b) const { return a < b ? a : b; }
};

struct Larger {
    __device__ uint32_t operator()(uint32_t a, uint32_t b) const { return a < b ? b : a; }
};

struct Sum {
    __device__ uint32_t operator()(uint32_t a, uint32_t b) const { return a + b; }
};

struct Mix {
    __device__ uint32_t operator()(uint32_t a, uint32_t b) const { return a ^ b; }
};

__device__ inline int lane() { return threadIdx.x % 32; }

__device__ inline int warp() { return threadIdx.x / 32; }

__device__ inline uint32_t digit_of(uint32_t key, int shift) {
    return (key >> shift) & (kBuckets - 1);
}

__device__ inline uint32_t scramble(uint32_t value) {
    value ^= value >> 15;
    value *= 0x2c1b3c6du;
    value ^= value >> 12;
    return value;
}

template <typename Op>
__device__ uint32_t across_warp(uint32_t value, Op op) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) {
        value = op(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
}

template <typename Op>
__device__ uint32_t across_block(uint32_t value, uint32_t* scratch, Op op) {
    value = across_warp(value, op);
    if (lane() == 0) {
        scratch[warp()] = value;
    }
    __syncthreads();
    uint32_t all = scratch[0];
    for (int other = 1; other < kWarps; ++other) {
        all = op(all, scratch[other]);
    }
    __syncthreads();
    return all;
}

// How many threads before this one have the flag, and how many have it in all.
__device__ uint32_t rank_among(bool flag, uint32_t* scratch, uint32_t& total) {
    const unsigned votes = __ballot_sync(kAllLanes, flag);
    if (lane() == 0) {
        scratch[warp()] = __popc(votes);
    }
    __syncthreads();
    uint32_t rank = __popc(votes & ((1u << lane()) - 1));
    total = 0;
    for (int other = 0; other < kWarps; ++other) {
        if (other < warp()) {
            rank += scratch[other];
        }
        total += scratch[other];
    }
    __syncthreads();
    return rank;
}

__device__ void load_tile(const uint32_t* keys, const uint32_t* weights, int count,
                          Record (&mine)[kItems]) {
    for (int item = 0; item < kItems; ++item) {
        const int at = blockIdx.x * kTile + item * kThreads + threadIdx.x;
        if (at < count) {
            mine[item].key = keys[at];
            mine[item].weight = weights[at];
        } else {
            mine[item].key = 0xffffffffu;
            mine[item].weight = 0;
        }
    }
}

__device__ Summary summarise(const Record (&mine)[kItems], uint32_t* scratch) {
    Summary own = {0xffffffffu, 0, 0, 0};
    for (int item = 0; item < kItems; ++item) {
        if (mine[item].weight == 0) {
            continue;
        }
        own.smallest = Smaller{}(own.smallest, mine[item].key);
        own.largest = Larger{}(own.largest, mine[item].key);
        own.weight += mine[item].weight;
        own.checksum ^= scramble(mine[item].key);
    }
    Summary all;
    all.smallest = across_block(own.smallest, scratch, Smaller{});
    all.largest = across_block(own.largest, scratch, Larger{});
    all.weight = across_block(own.weight, scratch, Sum{});
    all.checksum = across_block(own.checksum, scratch, Mix{});
    return all;
}

__device__ void store_tile(const Record* staged, int count, uint32_t* keys, uint32_t* weights) {
    for (int item = 0; item < kItems; ++item) {
        const int slot = item * kThreads + threadIdx.x;
        const int at = blockIdx.x * kTile + slot;
        if (at < count) {
            keys[at] = staged[slot].key;
            weights[at] = staged[slot].weight;
        }
    }
}

__global__ __launch_bounds__(kThreads) void sort_tiles(
    const uint32_t* keys, const uint32_t* weights, int count, int shift, uint32_t* sorted_keys,
    uint32_t* sorted_weights, uint32_t* histogram, Summary* summaries) {
    __shared__ uint32_t scratch[kWarps];
    __shared__ uint32_t bucket_size[kBuckets];
    __shared__ uint32_t bucket_start[kBuckets];
    __shared__ Record staged[kTile];

    Record mine[kItems];
    load_tile(keys, weights, count, mine);

    if (threadIdx.x < kBuckets) {
        bucket_size[threadIdx.x] = 0;
        bucket_start[threadIdx.x] = 0;
    }
    __syncthreads();

    const Summary summary = summarise(mine, scratch);
    if (threadIdx.x == 0) {
        summaries[blockIdx.x] = summary;
    }

    uint32_t ranks[kItems] = {};
    for (uint32_t bucket = 0; bucket < kBuckets; ++bucket) {
        uint32_t seen = 0;
        for (int item = 0; item < kItems; ++item) {
            const bool belongs = digit_of(mine[item].key, shift) == bucket;
            uint32_t total;
            const uint32_t rank = rank_among(belongs, scratch, total);
            if (belongs) {
                ranks[item] = seen + rank;
            }
            seen += total;
        }
        if (threadIdx.x == 0) {
            bucket_size[bucket] = seen;
        }
    }
    __syncthreads();

    if (threadIdx.x < kBuckets) {
        uint32_t start = 0;
        for (unsigned bucket = 0; bucket < threadIdx.x; ++bucket) {
            start += bucket_size[bucket];
        }
        bucket_start[threadIdx.x] = start;
        atomicAdd(&histogram[threadIdx.x], bucket_size[threadIdx.x]);
    }

    for (int item = 0; item < kItems; ++item) {
        const uint32_t bucket = digit_of(mine[item].key, shift);
        staged[bucket_start[bucket] + ranks[item]] = mine[item];
    }
    __syncthreads();

    store_tile(staged, count, sorted_keys, sorted_weights);
}

}  // namespace radix
