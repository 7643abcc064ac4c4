// The prover's side of the sum-check protocol, for a product of multilinear polynomials.
// Each is a column of its values on the Boolean cube, with the first variable as the top bit.
#pragma once

#include <array>

#include "ff/collective/block.cuh"
#include "ff/runtime/columns.cuh"
#include "ff/runtime/launch.cuh"

FF_NAMESPACE_BEGIN
namespace sumcheck {

// A round's polynomial, by its values at 0, 1, ..., Degree.
template <typename F, int Degree>
struct Round {
    F at[Degree + 1];

    static FF_HD_INLINE Round zero() {
        Round round;
        FF_UNROLL
        for (int point = 0; point <= Degree; ++point) {
            round.at[point] = F::zero();
        }
        return round;
    }

    FF_HD_INLINE Round operator+(const Round& other) const {
        Round sum;
        FF_UNROLL
        for (int point = 0; point <= Degree; ++point) {
            sum.at[point] = at[point] + other.at[point];
        }
        return sum;
    }

    // By Lagrange's formula.
    FF_HD F evaluate(const F& x) const {
        F total = F::zero();
        for (int point = 0; point <= Degree; ++point) {
            F above = at[point], below = F::one();
            for (int other = 0; other <= Degree; ++other) {
                if (other != point) {
                    above *= x - F::from(other);
                    below *= F::from(point) - F::from(other);
                }
            }
            total += above * below.inverse();
        }
        return total;
    }
};

namespace kernels {

template <typename Config, int Degree, typename F>
FF_KERNEL(Config) void round(ColumnsView<const F> factors, int half,
                             Round<F, Degree>* FF_RESTRICT of_block) {
    using Collective = BlockCollective<Config, Round<F, Degree>>;
    __shared__ typename Collective::Storage storage;
    Round<F, Degree> sum = Round<F, Degree>::zero();
    FF_GRID_STRIDE(Config, i, half) {
        Round<F, Degree> term;
        FF_UNROLL
        for (int factor = 0; factor < Degree; ++factor) {
            F value = factors.at(i, factor);
            const F slope = factors.at(i + half, factor) - value;
            FF_UNROLL
            for (int point = 0; point <= Degree; ++point) {
                term.at[point] = factor == 0 ? value : term.at[point] * value;
                value += slope;
            }
        }
        sum = sum + term;
    }
    sum = Collective(storage).reduce(sum, Sum{});
    if (threadIdx.x == 0) {
        of_block[blockIdx.x] = sum;
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void bind(ColumnsView<F> factors, int half, F challenge) {
    F* column = factors.column(blockIdx.y);
    FF_GRID_STRIDE(Config, i, half) {
        column[i] += challenge * (column[i + half] - column[i]);
    }
}

}  // namespace kernels

template <typename F, int Degree, typename Config = DefaultConfig>
class Prover {
public:
    Prover(Columns<F> factors, const Stream& stream)
        : factors_(std::move(factors)), half_(factors_.height() / 2), stream_(stream) {
        FF_REQUIRE(factors_.width() == Degree && is_power_of_two(factors_.height()));
    }

    bool is_done() const { return half_ == 0; }

    Round<F, Degree> next_round() const {
        FF_REQUIRE(!is_done());
        Buffer<Round<F, Degree>> of_block(blocks_for<Config>(half_));
        kernels::round<Config><<<of_block.size(), Config::kThreads, 0, stream_>>>(
            factors_.view(), half_, of_block.data());
        FF_CHECK_LAUNCH();
        Round<F, Degree> sum = Round<F, Degree>::zero();
        for (const Round<F, Degree>& part : of_block.download(stream_)) {
            sum = sum + part;
        }
        return sum;
    }

    void bind(const F& challenge) {
        FF_REQUIRE(!is_done());
        const dim3 grid(blocks_for<Config>(half_), Degree);
        kernels::bind<Config><<<grid, Config::kThreads, 0, stream_>>>(factors_.span(), half_,
                                                                     challenge);
        FF_CHECK_LAUNCH();
        half_ /= 2;
    }

    // The value of each factor at the challenges.
    std::array<F, Degree> openings() const {
        FF_REQUIRE(is_done());
        std::array<F, Degree> values;
        for (int factor = 0; factor < Degree; ++factor) {
            values[factor] = factors_[factor].download(stream_).front();
        }
        return values;
    }

private:
    Columns<F> factors_;
    int half_;
    const Stream& stream_;
};

}  // namespace sumcheck
FF_NAMESPACE_END
