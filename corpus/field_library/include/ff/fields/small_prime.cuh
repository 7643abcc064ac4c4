// Prime fields under 2^31, in Montgomery form with R = 2^32.
#pragma once

#include "ff/arith/power.cuh"

FF_NAMESPACE_BEGIN
namespace detail {

// Newton's iteration doubles the number of right bits in each step.
FF_HD constexpr u32 inverse_modulo_word(u32 odd) {
    u32 inverse = 1;
    for (int step = 0; step < 5; ++step) {
        inverse *= 2 - odd * inverse;
    }
    return inverse;
}

}  // namespace detail

template <typename Parameters>
class SmallPrime {
public:
    static constexpr u32 kModulus = Parameters::kModulus;
    static constexpr int kTwoAdicity = Parameters::kTwoAdicity;
    static_assert(kModulus % 2 == 1 && kModulus < 1u << 31, "a sum of two must fit in a word");

    SmallPrime() = default;

    static FF_HD_INLINE SmallPrime from_raw(u32 raw) {
        SmallPrime element;
        element.raw_ = raw;
        return element;
    }

    static FF_HD_INLINE SmallPrime from(u64 value) {
        return from_raw(u32(value % kModulus)) * from_raw(kRSquared);
    }

    static FF_HD_INLINE SmallPrime zero() { return from_raw(0); }
    static FF_HD_INLINE SmallPrime one() { return from_raw(kR); }
    static FF_HD_INLINE SmallPrime generator() { return from(Parameters::kGenerator); }

    FF_HD_INLINE u32 raw() const { return raw_; }
    FF_HD_INLINE u64 value() const { return reduce({raw_, 0}); }
    FF_HD_INLINE bool is_zero() const { return raw_ == 0; }
    FF_HD_INLINE bool operator==(const SmallPrime& other) const { return raw_ == other.raw_; }

    FF_HD_INLINE SmallPrime operator+(const SmallPrime& other) const {
        const u32 sum = raw_ + other.raw_;
        return from_raw(ptx::smaller(sum, sum - kModulus));
    }

    FF_HD_INLINE SmallPrime operator-(const SmallPrime& other) const {
        const u32 difference = raw_ - other.raw_;
        return from_raw(ptx::smaller(difference, difference + kModulus));
    }

    FF_HD_INLINE SmallPrime operator-() const { return zero() - *this; }

    FF_HD_INLINE SmallPrime operator*(const SmallPrime& other) const {
        return from_raw(reduce(ptx::mul_wide(raw_, other.raw_)));
    }

    FF_COMPOUND_OPERATORS(SmallPrime)

    FF_HD_INLINE SmallPrime halved() const {
        return from_raw((raw_ & 1 ? raw_ + kModulus : raw_) >> 1);
    }

    FF_HD SmallPrime inverse() const { return power(*this, u64(kModulus - 2)); }

private:
    static constexpr u32 kInverse = detail::inverse_modulo_word(kModulus);
    static constexpr u32 kR = u32((u64(1) << 32) % kModulus);
    static constexpr u32 kRSquared = u32(u64(kR) * kR % kModulus);

    // wide / R, for a value under kModulus * R.
    static FF_HD_INLINE u32 reduce(ptx::Wide wide) {
        const u32 quotient = wide.low * kInverse;
        const u32 difference = wide.high - ptx::mul_high(quotient, kModulus);
        return ptx::smaller(difference, difference + kModulus);
    }

    u32 raw_;
};

struct BabyBearParameters {
    static constexpr u32 kModulus = 15 * (1u << 27) + 1;
    static constexpr u32 kGenerator = 31;
    static constexpr int kTwoAdicity = 27;
};

struct KoalaBearParameters {
    static constexpr u32 kModulus = 127 * (1u << 24) + 1;
    static constexpr u32 kGenerator = 3;
    static constexpr int kTwoAdicity = 24;
};

using BabyBear = SmallPrime<BabyBearParameters>;
using KoalaBear = SmallPrime<KoalaBearParameters>;

FF_NAMESPACE_END
