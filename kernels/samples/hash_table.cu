// Counting keys in an open-addressed table. Which slot a key gets depends on the schedule, so the
// table is emptied once it has been read.

using Key = unsigned long long;
constexpr Key kEmpty = 0;
constexpr unsigned kSlots = 128;

__device__ unsigned home(Key key) { return (key * 0x9e3779b97f4a7c15ull) >> 57; }

__global__ void insert(const Key* keys, Key* slots, unsigned* counts) {
    const Key key = keys[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned slot = home(key);; slot = (slot + 1) % kSlots) {
        const Key found = atomicCAS(&slots[slot], kEmpty, key);
        if (found == kEmpty || found == key) {
            atomicAdd(&counts[slot], 1);
            return;
        }
    }
}

__global__ void look_up(const Key* slots, const unsigned* counts, unsigned* answers) {
    const Key key = Key(threadIdx.x + 1);
    unsigned slot = home(key);
    while (slots[slot] != key && slots[slot] != kEmpty) slot = (slot + 1) % kSlots;
    answers[threadIdx.x] = slots[slot] == key ? counts[slot] : 0;
}

__global__ void clear(Key* slots, unsigned* counts) {
    slots[threadIdx.x] = kEmpty;
    counts[threadIdx.x] = 0;
}
