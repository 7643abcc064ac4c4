// Operations on whole vectors of field elements.
#pragma once

#include "ff/collective/block.cuh"
#include "ff/runtime/buffer.cuh"
#include "ff/runtime/launch.cuh"

FF_NAMESPACE_BEGIN
namespace vector {
namespace kernels {

template <typename Config, typename F, typename Op>
FF_KERNEL(Config) void zip(Span<const F> a, Span<const F> b, Span<F> out, Op op) {
    FF_GRID_STRIDE(Config, i, out.size) {
        out[i] = op(a[i], b[i]);
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void powers(F first, F ratio, Span<F> out) {
    const F stride = power(ratio, u64(Config::total_threads()));
    F value = first * power(ratio, u64(Config::global_thread()));
    FF_GRID_STRIDE(Config, i, out.size) {
        out[i] = value;
        value *= stride;
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void invert(Span<F> values) {
    const int first = blockIdx.x * Config::kTile + threadIdx.x;
    F mine[Config::kItemsPerThread];
    FF_UNROLL
    for (int item = 0; item < Config::kItemsPerThread; ++item) {
        const int at = first + item * Config::kThreads;
        mine[item] = values.holds(at) ? values[at] : F::zero();
    }
    invert_together(mine);
    FF_UNROLL
    for (int item = 0; item < Config::kItemsPerThread; ++item) {
        const int at = first + item * Config::kThreads;
        if (values.holds(at)) {
            values[at] = mine[item];
        }
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void partial_dots(Span<const F> a, Span<const F> b, F* FF_RESTRICT of_block) {
    using Collective = BlockCollective<Config, F>;
    __shared__ typename Collective::Storage storage;
    F sum = F::zero();
    FF_GRID_STRIDE(Config, i, a.size) {
        sum += a[i] * b[i];
    }
    sum = Collective(storage).reduce(sum, Sum{});
    if (threadIdx.x == 0) {
        of_block[blockIdx.x] = sum;
    }
}

// One block walks the whole vector, and carries its total from tile to tile.
template <typename Config, typename F, typename Op>
FF_KERNEL(Config) void scan(Span<F> values, Op op) {
    using Collective = BlockCollective<Config, F>;
    __shared__ typename Collective::Storage storage;
    const F identity = Op::template identity<F>();
    F carried = identity;
    for (int base = 0; base < values.size; base += Config::kThreads) {
        const int at = base + threadIdx.x;
        F total;
        const F mine = values.holds(at) ? values[at] : identity;
        const F scanned = Collective(storage).inclusive_scan(mine, op, total);
        if (values.holds(at)) {
            values[at] = op(carried, scanned);
        }
        carried = op(carried, total);
    }
}

}  // namespace kernels

template <typename Config = DefaultConfig, typename F, typename Op>
Buffer<F> zip(const Buffer<F>& a, const Buffer<F>& b, Op op, const Stream& stream) {
    FF_REQUIRE(a.size() == b.size());
    Buffer<F> out(a.size());
    kernels::zip<Config><<<blocks_for<Config>(a.size()), Config::kThreads, 0, stream>>>(
        a.view(), b.view(), out.span(), op);
    FF_CHECK_LAUNCH();
    return out;
}

// first, first * ratio, first * ratio^2 and so on.
template <typename Config = DefaultConfig, typename F>
Buffer<F> powers(F first, F ratio, int count, const Stream& stream) {
    Buffer<F> out(count);
    kernels::powers<Config><<<blocks_for<Config>(count), Config::kThreads, 0, stream>>>(
        first, ratio, out.span());
    FF_CHECK_LAUNCH();
    return out;
}

template <typename Config = LaunchConfig<kWarpSize, 4>, typename F>
void invert(Buffer<F>& values, const Stream& stream) {
    FF_REQUIRE(values.size() > 0);
    kernels::invert<Config><<<Config::tiles(values.size()), Config::kThreads, 0, stream>>>(
        values.span());
    FF_CHECK_LAUNCH();
}

template <typename Config = DefaultConfig, typename F>
F dot(const Buffer<F>& a, const Buffer<F>& b, const Stream& stream) {
    FF_REQUIRE(a.size() == b.size());
    Buffer<F> of_block(blocks_for<Config>(a.size()));
    kernels::partial_dots<Config><<<of_block.size(), Config::kThreads, 0, stream>>>(
        a.view(), b.view(), of_block.data());
    FF_CHECK_LAUNCH();
    F sum = F::zero();
    for (const F& part : of_block.download(stream)) {
        sum += part;
    }
    return sum;
}

// With Product, this is the grand product of a permutation argument.
template <typename Config = DefaultConfig, typename F, typename Op>
void inclusive_scan(Buffer<F>& values, Op op, const Stream& stream) {
    kernels::scan<Config><<<1, Config::kThreads, 0, stream>>>(values.span(), op);
    FF_CHECK_LAUNCH();
}

}  // namespace vector
FF_NAMESPACE_END
