// The arithmetic of FRI: many columns become one over an extension, which is then halved.
#pragma once

#include "ff/fields/extension.cuh"
#include "ff/runtime/columns.cuh"
#include "ff/runtime/launch.cuh"

FF_NAMESPACE_BEGIN
namespace fri {

// The points shift * root^i.
template <typename F>
struct Coset {
    F shift;
    F root;

    FF_HD_INLINE F point(int index) const { return shift * power(root, u64(index)); }
    FF_HD_INLINE Coset squared() const { return {square(shift), square(root)}; }
};

// With f(x) = even(x^2) + x * odd(x^2), this is even + challenge * odd at x^2.
template <typename E>
FF_HD_INLINE E fold_pair(const E& at_x, const E& at_minus_x, const typename E::Base& x,
                         const E& challenge) {
    const E doubled = (at_x + at_minus_x) * x + (at_x - at_minus_x) * challenge;
    return doubled * twice(x).inverse();
}

namespace kernels {

template <typename Config, typename E>
FF_KERNEL(Config) void combine(ColumnsView<const typename E::Base> columns, E challenge,
                               E* FF_RESTRICT out) {
    FF_GRID_STRIDE(Config, row, columns.height) {
        E total = E::zero();
        for (int index = columns.width - 1; index >= 0; --index) {
            total = total * challenge + E::lift(columns.at(row, index));
        }
        out[row] = total;
    }
}

template <typename Config, typename E>
FF_KERNEL(Config) void fold(const E* FF_RESTRICT values, Coset<typename E::Base> coset,
                            E challenge, Span<E> out) {
    FF_GRID_STRIDE(Config, i, out.size) {
        out[i] = fold_pair(values[i], values[i + out.size], coset.point(i), challenge);
    }
}

}  // namespace kernels

// The sum of challenge^i * column i.
template <typename Config = DefaultConfig, typename E>
Buffer<E> combine(const Columns<typename E::Base>& columns, const E& challenge,
                  const Stream& stream) {
    Buffer<E> out(columns.height());
    kernels::combine<Config><<<blocks_for<Config>(out.size()), Config::kThreads, 0, stream>>>(
        columns.view(), challenge, out.data());
    FF_CHECK_LAUNCH();
    return out;
}

// The result lies on coset.squared(), and has half the degree.
template <typename Config = DefaultConfig, typename E>
Buffer<E> fold(const Buffer<E>& values, const Coset<typename E::Base>& coset, const E& challenge,
               const Stream& stream) {
    FF_REQUIRE(values.size() >= 2 && is_power_of_two(values.size()));
    Buffer<E> out(values.size() / 2);
    kernels::fold<Config><<<blocks_for<Config>(out.size()), Config::kThreads, 0, stream>>>(
        values.data(), coset, challenge, out.span());
    FF_CHECK_LAUNCH();
    return out;
}

}  // namespace fri
FF_NAMESPACE_END
