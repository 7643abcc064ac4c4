// A stable radix sort of one tile, four bits a pass. Lanes with equal digits find each other
// with a match.

constexpr int kWarps = 4, kKeys = 32 * kWarps, kDigits = 16;

__global__ void sort_pairs(unsigned short* keys, unsigned char* origins) {
    __shared__ unsigned short moved_keys[kKeys];
    __shared__ unsigned char moved_origins[kKeys];
    __shared__ int starts[kDigits][kWarps];
    const int t = threadIdx.x, lane = t % 32, warp = t / 32;
    unsigned short key = keys[t];
    unsigned char origin = t;
    for (int shift = 0; shift < 16; shift += 4) {
        if (t < kDigits * kWarps) starts[t / kWarps][t % kWarps] = 0;
        __syncthreads();
        const int digit = (key >> shift) % kDigits;
        const unsigned peers = __match_any_sync(0xffffffff, digit);
        const int rank = __popc(peers & ((1u << lane) - 1));
        if (rank == 0) starts[digit][warp] = __popc(peers);
        __syncthreads();
        if (t == 0) {
            int next = 0;
            for (auto& of_digit : starts) {
                for (int& start : of_digit) {
                    const int count = start;
                    start = next;
                    next += count;
                }
            }
        }
        __syncthreads();
        const int to = starts[digit][warp] + rank;
        moved_keys[to] = key;
        moved_origins[to] = origin;
        __syncthreads();  // scattered
        key = moved_keys[t];
        origin = moved_origins[t];
    }
    keys[t] = key;
    origins[t] = origin;
}
