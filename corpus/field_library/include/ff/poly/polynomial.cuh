// Polynomials by their coefficients, lowest first.
#pragma once

#include "ff/poly/ntt.cuh"

FF_NAMESPACE_BEGIN
namespace polynomial {

// A run of coefficients as a step of Horner's rule: carry -> carry * scale + offset.
// Steps compose associatively, so a scan can do the rule in parallel.
template <typename F>
struct Step {
    F scale;
    F offset;
};

struct Compose {
    template <typename S>
    static FF_HD_INLINE S identity() {
        using F = decltype(S::scale);
        return {F::one(), F::zero()};
    }

    template <typename F>
    FF_HD_INLINE Step<F> operator()(const Step<F>& first, const Step<F>& then) const {
        return {first.scale * then.scale, first.offset * then.scale + then.offset};
    }
};

namespace kernels {

// Synthetic division by x - point, in one block. The last carry is the remainder.
template <typename Config, typename F>
FF_KERNEL(Config) void divide_by_linear(Span<const F> dividend, F point, F* FF_RESTRICT quotient,
                                        F* FF_RESTRICT remainder) {
    using Collective = BlockCollective<Config, Step<F>>;
    __shared__ typename Collective::Storage storage;
    F carry = F::zero();
    for (int top = dividend.size - 1; top >= 0; top -= Config::kThreads) {
        const int degree = top - int(threadIdx.x);
        const Step<F> mine =
            degree >= 0 ? Step<F>{point, dividend[degree]} : Compose::identity<Step<F>>();
        Step<F> of_tile;
        const Step<F> so_far = Collective(storage).inclusive_scan(mine, Compose{}, of_tile);
        const F value = carry * so_far.scale + so_far.offset;
        if (degree > 0) {
            quotient[degree - 1] = value;
        } else if (degree == 0) {
            *remainder = value;
        }
        carry = carry * of_tile.scale + of_tile.offset;
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void differentiate(const F* FF_RESTRICT coefficients, Span<F> out) {
    FF_GRID_STRIDE(Config, i, out.size) {
        out[i] = coefficients[i + 1] * F::from(i + 1);
    }
}

}  // namespace kernels

template <typename F>
struct Opening {
    Buffer<F> quotient;
    F value;
};

// p(point), and the quotient (p(x) - p(point)) / (x - point) that proves it.
template <typename Config = DefaultConfig, typename F>
Opening<F> open(const Buffer<F>& coefficients, const F& point, const Stream& stream) {
    FF_REQUIRE(coefficients.size() >= 2);
    Buffer<F> quotient(coefficients.size() - 1), remainder(1);
    kernels::divide_by_linear<Config><<<1, Config::kThreads, 0, stream>>>(
        coefficients.view(), point, quotient.data(), remainder.data());
    FF_CHECK_LAUNCH();
    return {std::move(quotient), remainder.download(stream).front()};
}

template <typename Config = DefaultConfig, typename F>
Buffer<F> derivative(const Buffer<F>& coefficients, const Stream& stream) {
    FF_REQUIRE(coefficients.size() >= 2);
    Buffer<F> out(coefficients.size() - 1);
    kernels::differentiate<Config><<<blocks_for<Config>(out.size()), Config::kThreads, 0, stream>>>(
        coefficients.data(), out.span());
    FF_CHECK_LAUNCH();
    return out;
}

// Through the transform, over the smallest domain that holds the product.
template <typename Config = DefaultConfig, typename F>
Buffer<F> multiply(const Buffer<F>& a, const Buffer<F>& b, const Stream& stream) {
    FF_REQUIRE(a.size() >= 1 && b.size() >= 1);
    const int size = a.size() + b.size() - 1;
    const ntt::Domain<F> domain(floor_log2(size - 1) + 1, stream);

    std::vector<Buffer<F>> padded;
    padded.push_back(a.resized(domain.size(), stream));
    padded.push_back(b.resized(domain.size(), stream));
    Columns<F> factors(std::move(padded), stream);
    ntt::transform<Config>(factors, domain, ntt::Direction::Forward, stream);

    std::vector<Buffer<F>> pointwise;
    pointwise.push_back(vector::zip<Config>(factors[0], factors[1], Product{}, stream));
    Columns<F> product(std::move(pointwise), stream);
    ntt::transform<Config>(product, domain, ntt::Direction::Inverse, stream);
    return product[0].resized(size, stream);
}

}  // namespace polynomial
FF_NAMESPACE_END
