// Prime fields of several limbs, in Montgomery form. The modulus must leave its top bit clear.
#pragma once

#include "ff/fields/small_prime.cuh"

FF_NAMESPACE_BEGIN

template <typename Parameters>
class alignas(16) Montgomery {
public:
    using Integer = Limbs<Parameters::kLimbs>;

    Montgomery() = default;

    static FF_HD_INLINE Montgomery from_raw(const Integer& raw) {
        Montgomery element;
        element.raw_ = raw;
        return element;
    }

    // For an integer under the modulus.
    static FF_HD_INLINE Montgomery from(const Integer& value) {
        return from_raw(value) * from_raw(Parameters::r_squared());
    }

    static FF_HD_INLINE Montgomery from(u64 value) { return from(Integer::from(value)); }
    static FF_HD_INLINE Montgomery zero() { return from_raw(Integer{}); }
    static FF_HD_INLINE Montgomery one() { return from_raw(Parameters::r()); }

    FF_HD_INLINE Integer integer() const { return (*this * from_raw(Integer::from(1))).raw_; }

    // The low 64 bits.
    FF_HD_INLINE u64 value() const {
        const Integer whole = integer();
        return ptx::join(whole[0], whole[1]);
    }

    FF_HD_INLINE bool is_zero() const { return raw_.is_zero(); }
    FF_HD_INLINE bool operator==(const Montgomery& other) const { return raw_ == other.raw_; }

    FF_HD_INLINE Montgomery operator+(const Montgomery& other) const {
        Integer sum;
        limbs::add(sum, raw_, other.raw_);
        return reduced_once(sum);
    }

    FF_HD_INLINE Montgomery operator-(const Montgomery& other) const {
        Integer difference, lifted;
        const u32 borrow = limbs::subtract(difference, raw_, other.raw_);
        limbs::add(lifted, difference, Parameters::modulus());
        return from_raw(limbs::select(borrow != 0, lifted, difference));
    }

    FF_HD_INLINE Montgomery operator-() const { return zero() - *this; }

    // Operand scanning, with a step of reduction after each row. Kept out of line: a point
    // addition has sixteen of these.
    FF_HD FF_NOINLINE Montgomery operator*(const Montgomery& other) const {
        constexpr u32 factor = 0 - detail::inverse_modulo_word(Parameters::modulus().word[0]);
        const Integer modulus = Parameters::modulus();
        Integer total{};
        FF_UNROLL
        for (int i = 0; i < Integer::kCount; ++i) {
            const u32 from_row = limbs::accumulate_row(total, raw_, other.raw_[i]);
            const u32 from_modulus = limbs::accumulate_row(total, modulus, total[0] * factor);
            limbs::shift_in(total, from_row + from_modulus);
        }
        return reduced_once(total);
    }

    FF_COMPOUND_OPERATORS(Montgomery)

    FF_HD Montgomery inverse() const {
        Integer exponent;
        limbs::subtract(exponent, Parameters::modulus(), Integer::from(2));
        return power(*this, exponent);
    }

private:
    // For a value under twice the modulus.
    static FF_HD_INLINE Montgomery reduced_once(const Integer& value) {
        Integer lowered;
        const u32 borrow = limbs::subtract(lowered, value, Parameters::modulus());
        return from_raw(limbs::select(borrow != 0, value, lowered));
    }

    Integer raw_;
};

FF_NAMESPACE_END
