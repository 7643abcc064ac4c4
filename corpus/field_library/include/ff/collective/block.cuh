// Sums and scans across a block. Every thread of the block must call each of these, and the
// storage is free again on return.
#pragma once

#include "ff/collective/warp.cuh"

FF_NAMESPACE_BEGIN

template <typename Config, typename T>
class BlockCollective {
public:
    static_assert(Config::kThreads % kWarpSize == 0, "collectives need whole warps");

    struct Storage {
        T of_warp[Config::kWarps];
    };

    FF_DEVICE_INLINE explicit BlockCollective(Storage& storage)
        : storage_(storage), warp_(threadIdx.x / kWarpSize), lane_(threadIdx.x % kWarpSize) {}

    // Every thread gets the result.
    template <typename Op>
    FF_DEVICE T reduce(T value, Op op) {
        publish(warp::reduce(value, op));
        const T total = of_first_warps(Config::kWarps, op);
        __syncthreads();
        return total;
    }

    template <typename Op>
    FF_DEVICE T inclusive_scan(T value, Op op, T& total) {
        value = warp::inclusive_scan(value, op);
        publish(value);
        value = op(of_first_warps(warp_, op), value);
        total = of_first_warps(Config::kWarps, op);
        __syncthreads();
        return value;
    }

private:
    FF_DEVICE_INLINE void publish(const T& of_last_lane) {
        if (lane_ == kWarpSize - 1) {
            storage_.of_warp[warp_] = of_last_lane;
        }
        __syncthreads();
    }

    template <typename Op>
    FF_DEVICE_INLINE T of_first_warps(int count, Op op) const {
        T total = Op::template identity<T>();
        for (int w = 0; w < count; ++w) {
            total = op(total, storage_.of_warp[w]);
        }
        return total;
    }

    Storage& storage_;
    int warp_;
    int lane_;
};

FF_NAMESPACE_END
