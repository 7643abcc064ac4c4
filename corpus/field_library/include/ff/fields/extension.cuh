// Binomial extensions F[x] / (x^Degree - W), from which a prover over a small field draws its
// challenges.
#pragma once

#include "ff/fields/goldilocks.cuh"
#include "ff/fields/small_prime.cuh"

FF_NAMESPACE_BEGIN

template <typename F, int Degree, u32 W>
struct Extension {
    using Base = F;
    static constexpr int kDegree = Degree;
    static_assert((F::kModulus - 1) % Degree == 0, "x^Degree - W must split in the extension");

    F coefficient[Degree];

    static FF_HD_INLINE Extension lift(const F& base) {
        Extension element;
        element.coefficient[0] = base;
        FF_UNROLL
        for (int i = 1; i < Degree; ++i) {
            element.coefficient[i] = F::zero();
        }
        return element;
    }

    static FF_HD_INLINE Extension from(u64 value) { return lift(F::from(value)); }
    static FF_HD_INLINE Extension zero() { return lift(F::zero()); }
    static FF_HD_INLINE Extension one() { return lift(F::one()); }

    // Of the constant term.
    FF_HD_INLINE u64 value() const { return coefficient[0].value(); }
    FF_HD_INLINE bool is_zero() const { return *this == zero(); }

    FF_HD_INLINE bool operator==(const Extension& other) const {
        bool same = true;
        FF_UNROLL
        for (int i = 0; i < Degree; ++i) {
            same &= coefficient[i] == other.coefficient[i];
        }
        return same;
    }

    FF_HD_INLINE Extension operator+(const Extension& other) const { return zip(other, Sum{}); }

    FF_HD_INLINE Extension operator-(const Extension& other) const {
        return zip(other, Difference{});
    }

    FF_HD_INLINE Extension operator-() const { return zero() - *this; }

    FF_HD_INLINE Extension operator*(const F& scale) const {
        Extension scaled;
        FF_UNROLL
        for (int i = 0; i < Degree; ++i) {
            scaled.coefficient[i] = coefficient[i] * scale;
        }
        return scaled;
    }

    FF_HD Extension operator*(const Extension& other) const {
        Extension low = zero(), wrapped = zero();
        FF_UNROLL
        for (int i = 0; i < Degree; ++i) {
            FF_UNROLL
            for (int j = 0; j < Degree; ++j) {
                Extension& half = i + j < Degree ? low : wrapped;
                half.coefficient[(i + j) % Degree] += coefficient[i] * other.coefficient[j];
            }
        }
        return low + wrapped * F::from(W);
    }

    FF_COMPOUND_OPERATORS(Extension)

    // The p-th power, which only scales each coefficient.
    FF_HD Extension frobenius() const {
        const F step = power(F::from(W), u64(F::kModulus - 1) / Degree);
        Extension image;
        F scale = F::one();
        FF_UNROLL
        for (int i = 0; i < Degree; ++i) {
            image.coefficient[i] = coefficient[i] * scale;
            scale *= step;
        }
        return image;
    }

    // The product of all conjugates lies in the base field, where inversion is cheap.
    FF_HD Extension inverse() const {
        Extension conjugate = *this, others = one();
        for (int i = 1; i < Degree; ++i) {
            conjugate = conjugate.frobenius();
            others *= conjugate;
        }
        return others * (others * *this).coefficient[0].inverse();
    }

private:
    template <typename Op>
    FF_HD_INLINE Extension zip(const Extension& other, Op op) const {
        Extension result;
        FF_UNROLL
        for (int i = 0; i < Degree; ++i) {
            result.coefficient[i] = op(coefficient[i], other.coefficient[i]);
        }
        return result;
    }
};

using BabyBear4 = Extension<BabyBear, 4, 11>;
using KoalaBear4 = Extension<KoalaBear, 4, 3>;
using Goldilocks2 = Extension<Goldilocks, 2, 7>;

FF_NAMESPACE_END
