// 128-bit integers: modular powers, a signed quotient, and a permuted congruential generator.

using u64 = unsigned long long;
using u128 = unsigned __int128;

__device__ u64 power(u64 base, unsigned exponent, u64 modulus) {
    u64 result = 1;
    for (; exponent != 0; exponent /= 2) {
        if (exponent % 2) result = u128(result) * base % modulus;
        base = u128(base) * base % modulus;
    }
    return result;
}

__device__ u64 draw(u128& state) {
    state = state * (u128(0x2360ed051fc65da4ull) << 64 | 0x4385df649fccf645ull) + 1;
    const u64 folded = u64(state >> 64) ^ u64(state);
    const unsigned turn = state >> 122;
    return folded >> turn | folded << (-turn & 63);
}

__global__ void compute(const u64* seeds, u64* powers, long long* quotients) {
    u128 state = seeds[threadIdx.x];
    draw(state);
    const u64 base = draw(state), modulus = draw(state) | 1;
    powers[threadIdx.x] = power(base, 5 + threadIdx.x, modulus);
    const __int128 product = __int128(static_cast<long long>(base)) * -1000003;
    quotients[threadIdx.x] = product / (__int128(modulus >> 20) + 1) + __clzll(base);
}
