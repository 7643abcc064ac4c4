// Lookups by logarithmic derivatives: every query is in the table exactly when, for a random
// challenge, the sum of 1 / (challenge - query) is the sum of count / (challenge - entry).
#pragma once

#include "ff/poly/vector.cuh"

FF_NAMESPACE_BEGIN
namespace lookup {
namespace kernels {

// The table is the range from 0 to counts.size. Queries outside it are not counted.
template <typename Config, typename F>
FF_KERNEL(Config) void count_queries(Span<const F> queries, Span<u32> counts) {
    FF_GRID_STRIDE(Config, i, queries.size) {
        const u64 value = queries[i].value();
        if (value < u64(counts.size)) {
            atomicAdd(&counts[int(value)], 1u);
        }
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void query_terms(Span<const F> queries, F challenge, F* FF_RESTRICT terms) {
    FF_GRID_STRIDE(Config, i, queries.size) {
        terms[i] = (challenge - queries[i]).inverse();
    }
}

template <typename Config, typename F>
FF_KERNEL(Config) void table_terms(Span<const u32> counts, F challenge, F* FF_RESTRICT terms) {
    FF_GRID_STRIDE(Config, i, counts.size) {
        terms[i] = F::from(counts[i]) * (F::from(i) - challenge).inverse();
    }
}

}  // namespace kernels

// The running sum over the queries and then the table. It ends in zero if all are in range.
template <typename Config = DefaultConfig, typename F>
Buffer<F> range_check(const Buffer<F>& queries, int limit, const F& challenge,
                      const Stream& stream) {
    Buffer<u32> counts = Buffer<u32>::zeros(limit, stream);
    Buffer<F> terms(queries.size() + limit);
    const int blocks = blocks_for<Config>(queries.size());
    kernels::count_queries<Config><<<blocks, Config::kThreads, 0, stream>>>(queries.view(),
                                                                           counts.span());
    kernels::query_terms<Config><<<blocks, Config::kThreads, 0, stream>>>(queries.view(), challenge,
                                                                         terms.data());
    kernels::table_terms<Config><<<blocks_for<Config>(limit), Config::kThreads, 0, stream>>>(
        counts.view(), challenge, terms.data() + queries.size());
    FF_CHECK_LAUNCH();
    vector::inclusive_scan<Config>(terms, Sum{}, stream);
    stream.wait();
    return terms;
}

}  // namespace lookup
FF_NAMESPACE_END
