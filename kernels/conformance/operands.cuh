// The operands of each case, made with integer instructions alone.
//
// Cases 0 to 255 pair each of a type's sixteen chief edge values with each other. The next 128 lie
// on or beside any edge value, and the last 128 are random. SEED decides all but the pairs.
#pragma once

#ifndef SEED
#define SEED 1
#endif

using u64 = unsigned long long;

enum class Class { None, Integer, Count, Float };

struct Type {
    Class kind;
    int bits = 0, lanes = 1, fraction_bits = 0;
};

constexpr int kChiefEdges = 16, kPairs = kChiefEdges * kChiefEdges, kFirstRandom = kPairs + 128;

__constant__ unsigned kCounts[kChiefEdges] = {0,  1,  7,  8,  15, 16,  17,  31,
                                              32, 33, 63, 64, 65, 255, 256, ~0u};

// Where narrower integers end, and where floats start to round.
__constant__ long long kIntegerLimits[] = {
    127,     128,      255,         256,           257,       -128,      -129,
    2049,    2051,     32767,       32768,         65519,     65520,     65535,
    -32768,  -32769,   1 << 23,     (1 << 24) - 1, 0x1000001, 0x1000003, 0x7fffffff,
    1ll << 31, -(1ll << 31), 0xffffffff, (1ll << 53) + 1, (1ll << 53) + 3, 0x7fffffbfffffffff};

// Ties, and the limits of every integer type and narrower float.
__constant__ double kFloatLimits[] = {
    -0.5,     1.5,      -1.5,     2.5,      2,        3,        127.5,   128,     -128.5,  255.5,
    256,      448,      464,      480,      57344,    61440,    32767.5, 32768,   -32768.5,
    65504,    65520,    65535.5,  0x1p31,   -0x1p31,  0x1p32,   0x1p63,  -0x1p63, 0x1p64,
    0x1p-6,   0x1p-10,  0x1p-14,  0x1p-17,  0x1p-24,  0x1p-25,  0x1p-63, 0x1p-126, 0x1p-127,
    0x1p-134, 0x1p-149, 0x1p-150, 0x1p126,  0x1p127,  0x1p128,  0x1.ffffffp127, 0x1.ffffffp-127,
    0x1.fffffep-127, 0x1.ffep127, 3.141592653589793};

__device__ u64 scramble(u64 x) {
    for (int round = 0; round < 2; ++round) x = (x ^ x >> 29) * 0x9e3779b97f4a7c15ull + SEED;
    return x ^ x >> 32;
}

__device__ int edge_count(Type type) {
    if (type.kind == Class::Count) return kChiefEdges;
    return kChiefEdges + (type.kind == Class::Float ? sizeof kFloatLimits : sizeof kIntegerLimits) / 8;
}

__device__ u64 integer_edge(int bits, int index) {
    if (index >= kChiefEdges) return kIntegerLimits[index - kChiefEdges];
    const u64 sign = 1ull << (bits - 1), half = 1ull << bits / 2, stripes = ~0ull / 3;
    const u64 edges[] = {0,        1,        2,        3,    7,        ~0ull,   ~1ull,    sign,
                         sign - 1, sign - 2, sign + 1, half, half - 1, half / 2, stripes, ~stripes};
    return edges[index];
}

struct Format {
    int fraction_bits, bias;
    u64 sign, least_normal, infinity, one;

    __device__ explicit Format(Type type)
        : fraction_bits(type.fraction_bits), bias((1 << (type.bits - fraction_bits - 2)) - 1),
          sign(1ull << (type.bits - 1)), least_normal(1ull << fraction_bits),
          infinity(sign - least_normal), one(u64(bias) << fraction_bits) {}

    // Rounds toward zero.
    __device__ u64 compose(bool negative, int exponent, u64 fraction) const {
        const int field = exponent + bias;
        u64 magnitude = u64(field) << fraction_bits | fraction;
        if (field > 2 * bias) magnitude = infinity - 1;
        if (field < 1) magnitude = (least_normal | fraction) >> min(1 - field, 63);
        return (negative ? sign : 0) | magnitude;
    }

    __device__ u64 edge(int index) const {
        if (index >= kChiefEdges) {
            const u64 wide = __double_as_longlong(kFloatLimits[index - kChiefEdges]);
            return compose(wide >> 63, int(wide >> 52 & 0x7ff) - 1023, wide << 12 >> (64 - fraction_bits));
        }
        const u64 quiet_nan = infinity | least_normal / 2 | 1, signalling_nan = infinity | least_normal / 4;
        const u64 edges[] = {0,            sign,
                             one,          sign | one,
                             infinity,     sign | infinity,
                             quiet_nan,    sign | signalling_nan,
                             1,            sign | (least_normal - 1),
                             least_normal, one - least_normal,
                             infinity - 1, sign | (infinity - 1),
                             one + 1,      one - 1};
        return edges[index];
    }

    // Uniform bits would seldom give operands of like size, ties or results near underflow.
    __device__ u64 random(u64 bits, unsigned shape) const {
        const int spread = shape >> 8 & 0xff;
        u64 fraction = bits & (least_normal - 1);
        if (shape & 8) fraction &= ~0ull << (shape >> 16) % fraction_bits;
        switch (shape & 7) {
        case 0: return bits;
        case 1: return compose(bits >> 63, spread % 66, fraction);
        case 2: return compose(bits >> 63, spread % 8 - 3 - bias, fraction);
        case 3: return compose(bits >> 63, spread % 44 - 27, fraction);
        default: return compose(bits >> 63, spread % 7 - 3, fraction);
        }
    }
};

__device__ u64 edge(Type type, int index) {
    if (type.kind == Class::Count) return kCounts[index];
    return type.kind == Class::Float ? Format(type).edge(index) : integer_edge(type.bits, index);
}

__device__ u64 lane_of(Type type, int position, bool alone, int index) {
    const u64 bits = scramble(u64(SEED) << 32 | index << 2 | position);
    const unsigned shape = scramble(bits);
    if (index < kPairs) {
        const int pick = position == 0 ? index : position == 1 ? index / kChiefEdges : shape >> 1;
        return edge(type, pick % (alone ? edge_count(type) : kChiefEdges));
    }
    if (index < kFirstRandom) return edge(type, shape % edge_count(type)) + bits % 3 - 1;
    if (type.kind == Class::Count) return shape % 72;
    if (type.kind == Class::Float) return Format(type).random(bits, shape);
    return shape & 1 ? bits : (long long)bits >> (64 - type.bits + (shape >> 1) % type.bits);
}

// The operand at `position` in case `index`. One that is `alone` goes through all edge values.
__device__ __noinline__ u64 operand(Type type, int position, bool alone, int index) {
    u64 packed = 0;
    for (int lane = 0; lane < type.lanes; ++lane) {
        const u64 bits = lane_of(type, position, alone, index ^ (lane * 37));
        packed |= (bits & ~0ull >> (64 - type.bits)) << lane * type.bits;
    }
    return packed;
}
