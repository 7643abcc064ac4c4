// The field of order 2^31 - 1, where reduction is a shift and an addition.
#pragma once

#include "ff/arith/power.cuh"

FF_NAMESPACE_BEGIN

class Mersenne31 {
public:
    static constexpr u32 kModulus = (1u << 31) - 1;
    static constexpr int kTwoAdicity = 1;

    Mersenne31() = default;

    static FF_HD_INLINE Mersenne31 from(u64 value) { return canonical(u32(value % kModulus)); }
    static FF_HD_INLINE Mersenne31 zero() { return canonical(0); }
    static FF_HD_INLINE Mersenne31 one() { return canonical(1); }
    static FF_HD_INLINE Mersenne31 generator() { return canonical(7); }

    FF_HD_INLINE u64 value() const { return value_; }
    FF_HD_INLINE bool is_zero() const { return value_ == 0; }
    FF_HD_INLINE bool operator==(const Mersenne31& other) const { return value_ == other.value_; }

    FF_HD_INLINE Mersenne31 operator+(const Mersenne31& other) const {
        return folded(value_ + other.value_);
    }

    FF_HD_INLINE Mersenne31 operator-(const Mersenne31& other) const {
        return folded(value_ + (kModulus - other.value_));
    }

    FF_HD_INLINE Mersenne31 operator-() const { return zero() - *this; }

    FF_HD_INLINE Mersenne31 operator*(const Mersenne31& other) const {
        const ptx::Wide product = ptx::mul_wide(value_, other.value_);
        return folded((product.low & kModulus) + ptx::funnel_right(product.low, product.high, 31));
    }

    FF_COMPOUND_OPERATORS(Mersenne31)

    FF_HD Mersenne31 inverse() const { return power(*this, u64(kModulus - 2)); }

private:
    static FF_HD_INLINE Mersenne31 canonical(u32 value) {
        Mersenne31 element;
        element.value_ = value;
        return element;
    }

    // For a value under twice the modulus.
    static FF_HD_INLINE Mersenne31 folded(u32 value) {
        return canonical(ptx::smaller(value, value - kModulus));
    }

    u32 value_;
};

FF_NAMESPACE_END
