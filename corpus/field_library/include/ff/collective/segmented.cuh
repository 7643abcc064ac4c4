// Sums over runs of equal keys, across a block. Keys must be sorted.
#pragma once

#include "ff/arith/power.cuh"

FF_NAMESPACE_BEGIN
namespace segmented {
namespace detail {

// Leaves in totals[t] the fold of the run of equal keys, as far as t.
template <int Threads, typename Key, typename T, typename Op>
FF_DEVICE_INLINE void scan_in_place(const Key* FF_RESTRICT keys, T* FF_RESTRICT totals, Op op) {
    const int t = threadIdx.x;
    const Key mine = keys[t];
    FF_UNROLL
    for (int reach = 1; reach < Threads; reach *= 2) {
        T left = Op::template identity<T>();
        if (t >= reach && keys[t - reach] == mine) {
            left = totals[t - reach];
        }
        __syncthreads();
        totals[t] = op(totals[t], left);
        __syncthreads();
    }
}

}  // namespace detail

template <typename Config, typename Key, typename T>
class BlockFold {
public:
    FF_DEVICE_INLINE BlockFold(Key* keys, T* totals) : keys_(keys), totals_(totals) {}

    // Calls emit(key, total) in the last thread of each run.
    template <typename Op, typename Emit>
    FF_DEVICE_INLINE void operator()(Key key, const T& term, Op op, Emit emit) {
        keys_[threadIdx.x] = key;
        totals_[threadIdx.x] = term;
        __syncthreads();
        detail::scan_in_place<Config::kThreads>(keys_, totals_, op);
        if (ends_run()) {
            emit(key, totals_[threadIdx.x]);
        }
        __syncthreads();
    }

private:
    FF_DEVICE_INLINE bool ends_run() const {
        const int t = threadIdx.x;
        return t == Config::kThreads - 1 || keys_[t + 1] != keys_[t];
    }

    Key* keys_;
    T* totals_;
};

}  // namespace segmented
FF_NAMESPACE_END
