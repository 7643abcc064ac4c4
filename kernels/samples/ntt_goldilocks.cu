// A number-theoretic transform modulo 2^64 - 2^32 + 1, with its carries in inline PTX.

using u64 = unsigned long long;
constexpr u64 kPrime = 0xffffffff00000001ull;
constexpr int kLog = 6, kSize = 1 << kLog;

__device__ __forceinline__ u64 subtract(u64 a, u64 b) {
    u64 difference;
    unsigned borrow;
    asm("sub.cc.u64 %0, %2, %3; subc.u32 %1, 0, 0;" : "=l"(difference), "=r"(borrow) : "l"(a), "l"(b));
    return difference - borrow;  // adding the prime is subtracting 2^32 - 1
}

__device__ __forceinline__ u64 add(u64 a, u64 b) { return subtract(a, kPrime - b); }

__device__ __forceinline__ u64 multiply(u64 a, u64 b) {
    unsigned w0, w1, w2, w3;
    asm("{\n"
        ".reg .u32 a0, a1, b0, b1;\n"
        "mov.b64 {a0, a1}, %4;\n"
        "mov.b64 {b0, b1}, %5;\n"
        "mul.lo.u32 %0, a0, b0;\n"
        "mul.hi.u32 %1, a0, b0;\n"
        "mad.lo.cc.u32 %1, a0, b1, %1;\n"
        "madc.hi.u32 %2, a0, b1, 0;\n"
        "mad.lo.cc.u32 %1, a1, b0, %1;\n"
        "madc.hi.cc.u32 %2, a1, b0, %2;\n"
        "addc.u32 %3, 0, 0;\n"
        "mad.lo.cc.u32 %2, a1, b1, %2;\n"
        "madc.hi.u32 %3, a1, b1, %3;\n"
        "}"
        : "=r"(w0), "=r"(w1), "=r"(w2), "=r"(w3)
        : "l"(a), "l"(b));
    u64 low = u64(w1) << 32 | w0;
    if (low >= kPrime) low -= kPrime;
    // 2^64 is 2^32 - 1, and 2^96 is -1.
    return add(subtract(low, w3), u64(w2) * 0xffffffffu);
}

__device__ u64 power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent != 0; exponent >>= 1, base = multiply(base, base)) {
        if (exponent & 1) result = multiply(result, base);
    }
    return result;
}

__global__ void transform(u64* values) {
    __shared__ u64 tile[kSize], roots[kSize / 2];
    const unsigned t = threadIdx.x;
    values += blockIdx.x * kSize;
    roots[t] = power(8, t);  // 8 has order 64
    for (unsigned i = t; i < kSize; i += kSize / 2) tile[__brev(i) >> (32 - kLog)] = values[i];
    for (int stage = 0; stage < kLog; ++stage) {
        __syncthreads();  // between stages
        const unsigned half = 1u << stage, k = t & (half - 1), low = 2 * (t - k) + k;
        const u64 even = tile[low], odd = multiply(tile[low + half], roots[k << (kLog - 1 - stage)]);
        tile[low] = add(even, odd);
        tile[low + half] = subtract(even, odd);
    }
    __syncthreads();
    for (unsigned i = t; i < kSize; i += kSize / 2) values[i] = tile[i];
}
