// Curves y^2 = x^3 + b, in affine and in Jacobian coordinates.
#pragma once

#include "ff/fields/bn254.cuh"

FF_NAMESPACE_BEGIN

// (0, 0) is on no such curve, and stands for the point at infinity.
template <typename Curve>
struct Affine {
    using F = typename Curve::Base;

    F x;
    F y;

    static FF_HD_INLINE Affine infinity() { return {F::zero(), F::zero()}; }
    static FF_HD_INLINE Affine generator() { return {F::from(Curve::kX), F::from(Curve::kY)}; }

    FF_HD_INLINE bool is_infinity() const { return x.is_zero() && y.is_zero(); }
    FF_HD_INLINE Affine operator-() const { return {x, -y}; }

    FF_HD bool is_on_curve() const {
        return is_infinity() || square(y) == square(x) * x + F::from(Curve::kB);
    }
};

// (x, y, z) stands for (x / z^2, y / z^3).
template <typename Curve>
struct Jacobian {
    using F = typename Curve::Base;

    F x;
    F y;
    F z;

    static FF_HD_INLINE Jacobian zero() { return {F::one(), F::one(), F::zero()}; }

    static FF_HD_INLINE Jacobian from(const Affine<Curve>& point) {
        return point.is_infinity() ? zero() : Jacobian{point.x, point.y, F::one()};
    }

    FF_HD_INLINE bool is_zero() const { return z.is_zero(); }
    FF_HD_INLINE Jacobian operator-() const { return {x, -y, z}; }

    FF_HD Affine<Curve> affine() const {
        if (is_zero()) {
            return Affine<Curve>::infinity();
        }
        const F inverse = z.inverse();
        const F inverse_squared = square(inverse);
        return {x * inverse_squared, y * inverse_squared * inverse};
    }

    // Of the affine x.
    FF_HD u64 value() const { return affine().x.value(); }

    FF_HD bool operator==(const Jacobian& other) const {
        if (is_zero() || other.is_zero()) {
            return is_zero() == other.is_zero();
        }
        const F ours = square(z), theirs = square(other.z);
        return x * theirs == other.x * ours && y * theirs * other.z == other.y * ours * z;
    }

    FF_HD Jacobian doubled() const {
        const F xx = square(x);
        const F yy = square(y);
        const F s = twice(twice(x * yy));
        const F slope = twice(xx) + xx;
        Jacobian result;
        result.x = square(slope) - twice(s);
        result.y = slope * (s - result.x) - twice(twice(twice(square(yy))));
        result.z = twice(y * z);
        return result;
    }

    FF_HD Jacobian operator+(const Jacobian& other) const {
        if (is_zero()) {
            return other;
        }
        if (other.is_zero()) {
            return *this;
        }
        const F ours = square(z), theirs = square(other.z);
        const F u = x * theirs;
        const F s = y * theirs * other.z;
        return chord(u, s, other.x * ours - u, other.y * ours * z - s, z * other.z);
    }

    // Cheaper than the general sum, because the other z is one.
    FF_HD Jacobian operator+(const Affine<Curve>& other) const {
        if (is_zero()) {
            return from(other);
        }
        if (other.is_infinity()) {
            return *this;
        }
        const F zz = square(z);
        return chord(x, y, other.x * zz - x, other.y * zz * z - y, z);
    }

    template <int N>
    FF_HD Jacobian times(const Limbs<N>& scalar) const {
        Jacobian result = zero();
        FF_NO_UNROLL
        for (int bit = scalar.bit_length() - 1; bit >= 0; --bit) {
            result = result.doubled();
            if (scalar.bit(bit)) {
                result = result + *this;
            }
        }
        return result;
    }

private:
    // The sum of (u, s) and (u + run, s + rise), both over the denominator `scale`.
    FF_HD Jacobian chord(const F& u, const F& s, const F& run, const F& rise,
                         const F& scale) const {
        if (run.is_zero()) {
            return rise.is_zero() ? doubled() : zero();
        }
        const F run_squared = square(run);
        const F run_cubed = run_squared * run;
        const F v = u * run_squared;
        Jacobian result;
        result.x = square(rise) - run_cubed - twice(v);
        result.y = rise * (v - result.x) - s * run_cubed;
        result.z = scale * run;
        return result;
    }
};

namespace bn254 {

struct G1 {
    using Base = bn254::Base;
    using Scalar = bn254::Scalar;
    static constexpr u64 kB = 3;
    static constexpr u64 kX = 1;
    static constexpr u64 kY = 2;
};

}  // namespace bn254
FF_NAMESPACE_END
