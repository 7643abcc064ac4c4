// Exchanges, sums and scans within a warp, for any type that is made of whole words.
// All 32 lanes must call each of these.
#pragma once

#include <cstring>

#include "ff/arith/power.cuh"

FF_NAMESPACE_BEGIN
namespace warp {

struct Butterfly {
    int mask;
    FF_DEVICE_INLINE u32 operator()(u32 word) const {
        return __shfl_xor_sync(kAllLanes, word, mask);
    }
};

struct FromBelow {
    int distance;
    FF_DEVICE_INLINE u32 operator()(u32 word) const {
        return __shfl_up_sync(kAllLanes, word, distance);
    }
};

template <typename T, typename Pattern>
FF_DEVICE_INLINE T exchange(T value, Pattern pattern) {
    static_assert(sizeof(T) % sizeof(u32) == 0, "shuffles move whole words");
    constexpr int kWords = sizeof(T) / sizeof(u32);
    u32 words[kWords];
    memcpy(words, &value, sizeof(T));
    FF_UNROLL
    for (int i = 0; i < kWords; ++i) {
        words[i] = pattern(words[i]);
    }
    memcpy(&value, words, sizeof(T));
    return value;
}

// Every lane gets the result.
template <typename T, typename Op>
FF_DEVICE_INLINE T reduce(T value, Op op) {
    FF_UNROLL
    for (int mask = kWarpSize / 2; mask > 0; mask /= 2) {
        value = op(value, exchange(value, Butterfly{mask}));
    }
    return value;
}

template <typename T, typename Op>
FF_DEVICE_INLINE T inclusive_scan(T value, Op op) {
    const int lane = ptx::lane_id();
    FF_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        const T below = exchange(value, FromBelow{distance});
        if (lane >= distance) {
            value = op(below, value);
        }
    }
    return value;
}

}  // namespace warp
FF_NAMESPACE_END
