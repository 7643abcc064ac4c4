// The number-theoretic transform of every column of a matrix, in place and in natural order.
//
// The first stages run in shared memory, a tile to a block. Each later one is a launch.
#pragma once

#include "ff/poly/vector.cuh"
#include "ff/runtime/columns.cuh"

FF_NAMESPACE_BEGIN
namespace ntt {

enum class Direction { Forward, Inverse };

// The powers of a root of unity, and of its inverse.
template <typename F>
class Domain {
public:
    Domain(int log_size, const Stream& stream) : log_size_(log_size) {
        FF_REQUIRE(log_size >= 1 && log_size <= F::kTwoAdicity);
        forward_ = vector::powers(F::one(), root(), size() / 2, stream);
        inverse_ = vector::powers(F::one(), root().inverse(), size() / 2, stream);
    }

    int log_size() const { return log_size_; }
    int size() const { return 1 << log_size_; }
    F root() const { return root_of_unity<F>(log_size_); }

    const F* twiddles(Direction direction) const {
        return direction == Direction::Forward ? forward_.data() : inverse_.data();
    }

private:
    int log_size_;
    Buffer<F> forward_;
    Buffer<F> inverse_;
};

namespace kernels {

// Butterfly `index` of the stage that joins halves of 2^stage elements.
template <typename F>
FF_DEVICE_INLINE void butterfly(F* values, int index, int stage, const F* FF_RESTRICT twiddles,
                                int log_size) {
    const int half = 1 << stage;
    const int within = index & (half - 1);
    const int low = 2 * (index - within) + within;
    const F even = values[low];
    const F odd = values[low + half] * twiddles[within << (log_size - 1 - stage)];
    values[low] = even + odd;
    values[low + half] = even - odd;
}

template <typename Config, typename F>
FF_KERNEL(Config) void reorder(ColumnsView<F> columns, int log_size) {
    F* column = columns.column(blockIdx.y);
    FF_GRID_STRIDE(Config, i, columns.height) {
        const int partner = reverse_bits(i, log_size);
        if (i < partner) {
            const F kept = column[i];
            column[i] = column[partner];
            column[partner] = kept;
        }
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void first_stages(ColumnsView<F> columns, const F* FF_RESTRICT twiddles,
                                    int stages, int log_size) {
    __shared__ F tile[2 * Config::kThreads];
    const int size = 1 << stages;
    F* part = columns.column(blockIdx.y) + blockIdx.x * size;
    for (int i = threadIdx.x; i < size; i += Config::kThreads) {
        tile[i] = part[i];
    }
    __syncthreads();
    for (int stage = 0; stage < stages; ++stage) {
        if (threadIdx.x < size / 2) {
            butterfly(tile, threadIdx.x, stage, twiddles, log_size);
        }
        __syncthreads();
    }
    for (int i = threadIdx.x; i < size; i += Config::kThreads) {
        part[i] = tile[i];
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void one_stage(ColumnsView<F> columns, const F* FF_RESTRICT twiddles, int stage,
                                 int log_size) {
    FF_GRID_STRIDE(Config, i, columns.height / 2) {
        butterfly(columns.column(blockIdx.y), i, stage, twiddles, log_size);
    }
}

// Row i is multiplied by factor * ratio^i.
template <typename Config, typename F>
FF_KERNEL(Config) void scale_rows(ColumnsView<F> columns, F factor, F ratio) {
    FF_GRID_STRIDE(Config, row, columns.height) {
        const F scale = factor * power(ratio, u64(row));
        for (int index = 0; index < columns.width; ++index) {
            columns.at(row, index) *= scale;
        }
    }
}

}  // namespace kernels

template <typename Config = DefaultConfig, typename F>
void scale_rows(Columns<F>& columns, F factor, F ratio, const Stream& stream) {
    const int blocks = blocks_for<Config>(columns.height());
    kernels::scale_rows<Config><<<blocks, Config::kThreads, 0, stream>>>(columns.span(), factor,
                                                                        ratio);
    FF_CHECK_LAUNCH();
}

template <typename Config = DefaultConfig, typename F>
void transform(Columns<F>& columns, const Domain<F>& domain, Direction direction,
               const Stream& stream) {
    FF_REQUIRE(columns.height() == domain.size());
    constexpr int kTileStages = floor_log2(2 * Config::kThreads);
    const int log_size = domain.log_size();
    const int stages = log_size < kTileStages ? log_size : kTileStages;
    const F* twiddles = domain.twiddles(direction);
    const dim3 strided(blocks_for<Config>(domain.size() / 2), columns.width());
    const dim3 tiled(domain.size() >> stages, columns.width());

    kernels::reorder<Config><<<strided, Config::kThreads, 0, stream>>>(columns.span(), log_size);
    kernels::first_stages<Config><<<tiled, Config::kThreads, 0, stream>>>(columns.span(), twiddles,
                                                                         stages, log_size);
    for (int stage = stages; stage < log_size; ++stage) {
        kernels::one_stage<Config><<<strided, Config::kThreads, 0, stream>>>(
            columns.span(), twiddles, stage, log_size);
    }
    FF_CHECK_LAUNCH();
    if (direction == Direction::Inverse) {
        scale_rows<Config>(columns, F::from(domain.size()).inverse(), F::one(), stream);
    }
}

// From coefficients to values on shift * domain, which may be larger than they are many.
template <typename Config = DefaultConfig, typename F>
Columns<F> evaluate_on_coset(const Columns<F>& coefficients, const Domain<F>& domain, F shift,
                             const Stream& stream) {
    FF_REQUIRE(coefficients.height() <= domain.size());
    Columns<F> values = coefficients.resized(domain.size(), stream);
    scale_rows<Config>(values, F::one(), shift, stream);
    transform<Config>(values, domain, Direction::Forward, stream);
    return values;
}

}  // namespace ntt
FF_NAMESPACE_END
