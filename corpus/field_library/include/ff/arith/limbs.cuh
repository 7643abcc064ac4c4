// Unsigned integers of a fixed number of 32-bit limbs, least significant first.
#pragma once

#include "ff/arith/ptx.cuh"

FF_NAMESPACE_BEGIN

template <int N>
struct Limbs {
    static constexpr int kCount = N;
    static constexpr int kBits = 32 * N;

    u32 word[N];

    static FF_HD_INLINE Limbs from(u64 value) {
        Limbs result{};
        result.word[0] = u32(value);
        if constexpr (N > 1) {
            result.word[1] = u32(value >> 32);
        }
        return result;
    }

    FF_HD_INLINE u32& operator[](int index) { return word[index]; }
    FF_HD_INLINE u32 operator[](int index) const { return word[index]; }

    FF_HD_INLINE bool is_zero() const {
        u32 any = 0;
        FF_UNROLL
        for (int i = 0; i < N; ++i) {
            any |= word[i];
        }
        return any == 0;
    }

    FF_HD_INLINE bool bit(int index) const {
        return word[index / 32] >> (index % 32) & 1;
    }

    // `count` bits from `first` on, for fewer than 32. Bits past the end are zero.
    FF_HD_INLINE u32 window(int first, int count) const {
        const int index = first / 32;
        const u32 low = index < N ? word[index] : 0;
        const u32 high = index + 1 < N ? word[index + 1] : 0;
        return ptx::funnel_right(low, high, first % 32) & ((1u << count) - 1);
    }

    FF_HD_INLINE int bit_length() const {
        for (int i = N - 1; i >= 0; --i) {
            if (word[i] != 0) {
                return 32 * i + floor_log2(word[i]) + 1;
            }
        }
        return 0;
    }

    FF_HD_INLINE bool operator==(const Limbs& other) const {
        u32 differences = 0;
        FF_UNROLL
        for (int i = 0; i < N; ++i) {
            differences |= word[i] ^ other.word[i];
        }
        return differences == 0;
    }
};

namespace limbs {

// Returns the carry out of the top limb.
template <int N>
FF_HD_INLINE u32 add(Limbs<N>& sum, const Limbs<N>& a, const Limbs<N>& b) {
    u32 carry = 0;
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        sum[i] = ptx::add_carry(a[i], b[i], carry);
    }
    return carry;
}

// Returns 1 if b is the greater.
template <int N>
FF_HD_INLINE u32 subtract(Limbs<N>& difference, const Limbs<N>& a, const Limbs<N>& b) {
    u32 borrow = 0;
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        difference[i] = ptx::sub_borrow(a[i], b[i], borrow);
    }
    return borrow;
}

// Without a branch, so that a warp stays together.
template <int N>
FF_HD_INLINE Limbs<N> select(bool condition, const Limbs<N>& yes, const Limbs<N>& no) {
    Limbs<N> chosen;
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        chosen[i] = condition ? yes[i] : no[i];
    }
    return chosen;
}

// accumulator += a * factor. Returns the word that does not fit.
template <int N>
FF_HD_INLINE u32 accumulate_row(Limbs<N>& accumulator, const Limbs<N>& a, u32 factor) {
    u32 carry = 0;
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        accumulator[i] = ptx::multiply_add(a[i], factor, accumulator[i], carry);
    }
    return carry;
}

// Drops the lowest limb, and takes `top` in above the highest.
template <int N>
FF_HD_INLINE void shift_in(Limbs<N>& value, u32 top) {
    FF_UNROLL
    for (int i = 0; i + 1 < N; ++i) {
        value[i] = value[i + 1];
    }
    value[N - 1] = top;
}

template <int N>
FF_HD_INLINE Limbs<2 * N> multiply(const Limbs<N>& a, const Limbs<N>& b) {
    Limbs<2 * N> product;
    Limbs<N> upper{};
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        const u32 top = accumulate_row(upper, a, b[i]);
        product[i] = upper[0];
        shift_in(upper, top);
    }
    FF_UNROLL
    for (int i = 0; i < N; ++i) {
        product[N + i] = upper[i];
    }
    return product;
}

}  // namespace limbs
FF_NAMESPACE_END
