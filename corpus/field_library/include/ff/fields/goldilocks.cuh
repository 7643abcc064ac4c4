// The field of order 2^64 - 2^32 + 1, in which 2^64 = 2^32 - 1 and 2^96 = -1.
#pragma once

#include "ff/arith/power.cuh"

FF_NAMESPACE_BEGIN

class Goldilocks {
public:
    static constexpr u64 kModulus = 0xffffffff00000001ull;
    static constexpr int kTwoAdicity = 32;

    Goldilocks() = default;

    static FF_HD_INLINE Goldilocks from(u64 value) {
        Goldilocks element;
        element.value_ = value >= kModulus ? value - kModulus : value;
        return element;
    }

    static FF_HD_INLINE Goldilocks zero() { return from(0); }
    static FF_HD_INLINE Goldilocks one() { return from(1); }
    static FF_HD_INLINE Goldilocks generator() { return from(7); }

    FF_HD_INLINE u64 value() const { return value_; }
    FF_HD_INLINE bool is_zero() const { return value_ == 0; }
    FF_HD_INLINE bool operator==(const Goldilocks& other) const { return value_ == other.value_; }

    FF_HD_INLINE Goldilocks operator+(const Goldilocks& other) const {
        return from(add_folding(value_, other.value_));
    }

    FF_HD_INLINE Goldilocks operator-(const Goldilocks& other) const {
        return from(subtract_folding(value_, other.value_));
    }

    FF_HD_INLINE Goldilocks operator-() const { return zero() - *this; }

    FF_HD_INLINE Goldilocks operator*(const Goldilocks& other) const {
        const u64 low = value_ * other.value_;
        const ptx::Wide high = ptx::split(ptx::mul_high(value_, other.value_));
        return from(add_folding(subtract_folding(low, high.high), high.low * kEpsilon));
    }

    FF_COMPOUND_OPERATORS(Goldilocks)

    FF_HD Goldilocks inverse() const { return power(*this, kModulus - 2); }

private:
    // What a carry out of 64 bits is worth.
    static constexpr u64 kEpsilon = 0xffffffffull;

    static FF_HD_INLINE u64 add_folding(u64 a, u64 b) {
#if FF_USE_PTX
        u64 sum, carry;
        asm("add.cc.u64 %0, %2, %3;\n\t"
            "addc.u64 %1, 0, 0;"
            : "=l"(sum), "=l"(carry)
            : "l"(a), "l"(b));
        return sum + carry * kEpsilon;
#else
        const u64 sum = a + b;
        return sum < a ? sum + kEpsilon : sum;
#endif
    }

    static FF_HD_INLINE u64 subtract_folding(u64 a, u64 b) {
#if FF_USE_PTX
        u64 difference, mask;
        asm("sub.cc.u64 %0, %2, %3;\n\t"
            "subc.u64 %1, 0, 0;"
            : "=l"(difference), "=l"(mask)
            : "l"(a), "l"(b));
        return difference - (mask & kEpsilon);
#else
        return a < b ? a - b - kEpsilon : a - b;
#endif
    }

    u64 value_;
};

FF_NAMESPACE_END
