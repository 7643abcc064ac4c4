// Multi-scalar multiplication by Pippenger's buckets, for the short inputs of a verifier.
#pragma once

#include "ff/curves/weierstrass.cuh"
#include "ff/runtime/buffer.cuh"
#include "ff/runtime/launch.cuh"

FF_NAMESPACE_BEGIN
namespace msm {

// One thread for each bucket of a window.
template <int WindowBits>
struct Windows : LaunchConfig<1 << WindowBits> {
    static constexpr int kBits = WindowBits;
    static constexpr int kBuckets = 1 << WindowBits;
};

// Block w leaves in sums[w] the sum of digit_w(scalar) * point over all terms.
template <typename Config, typename Curve, typename Integer>
FF_KERNEL(Config) void sum_windows(const Affine<Curve>* FF_RESTRICT points,
                                   const Integer* FF_RESTRICT scalars, int count,
                                   Jacobian<Curve>* FF_RESTRICT sums) {
    using Point = Jacobian<Curve>;
    __shared__ Point buckets[Config::kBuckets];

    const u32 digit = threadIdx.x;
    Point bucket = Point::zero();
    for (int i = 0; i < count; ++i) {
        if (digit != 0 && scalars[i].window(blockIdx.x * Config::kBits, Config::kBits) == digit) {
            bucket = bucket + points[i];
        }
    }
    buckets[digit] = bucket;
    __syncthreads();

    // Bucket d joins the running sum with d steps to go, and so counts d times.
    if (digit == 0) {
        Point running = Point::zero(), total = Point::zero();
        FF_NO_UNROLL
        for (int d = Config::kBuckets - 1; d > 0; --d) {
            running = running + buckets[d];
            total = total + running;
        }
        sums[blockIdx.x] = total;
    }
}

// Only the low `scalar_bits` of each scalar may be set.
template <typename Config = Windows<3>, typename Curve, typename Integer>
Jacobian<Curve> multiply(const Buffer<Affine<Curve>>& points, const Buffer<Integer>& scalars,
                         int scalar_bits, const Stream& stream) {
    FF_REQUIRE(points.size() == scalars.size());
    const int windows = divide_up(scalar_bits, Config::kBits);
    Buffer<Jacobian<Curve>> sums(windows);
    sum_windows<Config><<<windows, Config::kThreads, 0, stream>>>(
        points.data(), scalars.data(), points.size(), sums.data());
    FF_CHECK_LAUNCH();

    const std::vector<Jacobian<Curve>> by_window = sums.download(stream);
    Jacobian<Curve> total = Jacobian<Curve>::zero();
    for (int w = windows - 1; w >= 0; --w) {
        for (int bit = 0; bit < Config::kBits; ++bit) {
            total = total.doubled();
        }
        total = total + by_window[w];
    }
    return total;
}

}  // namespace msm
FF_NAMESPACE_END
