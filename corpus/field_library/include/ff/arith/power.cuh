// What every field gets from its +, - and *.
#pragma once

#include "ff/arith/limbs.cuh"

FF_NAMESPACE_BEGIN

template <typename F>
FF_HD_INLINE F square(const F& value) {
    return value * value;
}

template <typename F>
FF_HD_INLINE F twice(const F& value) {
    return value + value;
}

template <typename F>
FF_HD F power(F base, u64 exponent) {
    F result = F::one();
    for (; exponent != 0; exponent >>= 1) {
        if (exponent & 1) {
            result *= base;
        }
        base = square(base);
    }
    return result;
}

template <typename F, int N>
FF_HD F power(const F& base, const Limbs<N>& exponent) {
    F result = F::one();
    FF_NO_UNROLL
    for (int bit = exponent.bit_length() - 1; bit >= 0; --bit) {
        result = square(result);
        if (exponent.bit(bit)) {
            result *= base;
        }
    }
    return result;
}

// For an exponent that is known at compile time, as an S-box's is.
template <unsigned Exponent, typename F>
FF_HD_INLINE F fixed_power(const F& base) {
    if constexpr (Exponent == 0) {
        return F::one();
    } else if constexpr (Exponent == 1) {
        return base;
    } else if constexpr (Exponent % 2 == 0) {
        return square(fixed_power<Exponent / 2>(base));
    } else {
        return base * fixed_power<Exponent - 1>(base);
    }
}

// An element of order 2^log_order, for a field of one word.
template <typename F>
FF_HD F root_of_unity(int log_order) {
    return power(F::generator(), (u64(F::kModulus) - 1) >> log_order);
}

// Montgomery's trick: one inversion for `Count` elements. A zero stays zero.
template <int Count, typename F>
FF_HD void invert_together(F (&values)[Count]) {
    F before[Count];
    F running = F::one();
    FF_UNROLL
    for (int i = 0; i < Count; ++i) {
        before[i] = running;
        if (!values[i].is_zero()) {
            running *= values[i];
        }
    }
    running = running.inverse();
    FF_UNROLL
    for (int i = Count - 1; i >= 0; --i) {
        if (!values[i].is_zero()) {
            const F inverse = running * before[i];
            running *= values[i];
            values[i] = inverse;
        }
    }
}

struct Sum {
    template <typename F>
    static FF_HD_INLINE F identity() {
        return F::zero();
    }

    template <typename F>
    FF_HD_INLINE F operator()(const F& a, const F& b) const {
        return a + b;
    }
};

struct Product {
    template <typename F>
    static FF_HD_INLINE F identity() {
        return F::one();
    }

    template <typename F>
    FF_HD_INLINE F operator()(const F& a, const F& b) const {
        return a * b;
    }
};

struct Difference {
    template <typename F>
    FF_HD_INLINE F operator()(const F& a, const F& b) const {
        return a - b;
    }
};

FF_NAMESPACE_END
