// Build options, and the specifiers that the whole library is written in.
#pragma once

#include <cstddef>
#include <cstdint>

#define FF_VERSION_MAJOR 0
#define FF_VERSION_MINOR 4

#ifndef FF_BLOCK_THREADS
#error "FF_BLOCK_THREADS is not set; link to the CMake target `ff`"
#endif

#ifndef FF_INLINE_PTX
#define FF_INLINE_PTX 1
#endif

#if defined(__CUDACC__)
#define FF_HOST __host__
#define FF_DEVICE __device__
#define FF_INLINE __forceinline__
#define FF_NOINLINE __noinline__
#else
#define FF_HOST
#define FF_DEVICE
#define FF_INLINE inline
#define FF_NOINLINE
#endif

#define FF_HD FF_HOST FF_DEVICE
#define FF_HD_INLINE FF_HD FF_INLINE
#define FF_DEVICE_INLINE FF_DEVICE FF_INLINE
#define FF_KERNEL(Config) __global__ __launch_bounds__(Config::kThreads)
#define FF_RESTRICT __restrict__

#if defined(__CUDA_ARCH__)
#define FF_UNROLL _Pragma("unroll")
#define FF_NO_UNROLL _Pragma("unroll 1")
#else
#define FF_UNROLL
#define FF_NO_UNROLL
#endif

#if defined(__CUDA_ARCH__) && FF_INLINE_PTX
#define FF_USE_PTX 1
#else
#define FF_USE_PTX 0
#endif

#define FF_NAMESPACE_BEGIN namespace ff {
#define FF_NAMESPACE_END }

// The compound assignments, given +, - and *.
#define FF_COMPOUND_OPERATORS(Type)                                                  \
    FF_HD_INLINE Type& operator+=(const Type& other) { return *this = *this + other; } \
    FF_HD_INLINE Type& operator-=(const Type& other) { return *this = *this - other; } \
    FF_HD_INLINE Type& operator*=(const Type& other) { return *this = *this * other; } \
    FF_HD_INLINE bool operator!=(const Type& other) const { return !(*this == other); }

FF_NAMESPACE_BEGIN

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr int kWarpSize = 32;
constexpr u32 kAllLanes = 0xffffffffu;

template <typename T>
FF_HD constexpr T divide_up(T value, T step) {
    return (value + step - 1) / step;
}

template <typename T>
FF_HD constexpr T round_up(T value, T step) {
    return divide_up(value, step) * step;
}

FF_HD constexpr bool is_power_of_two(u64 value) {
    return value != 0 && (value & (value - 1)) == 0;
}

FF_HD constexpr int floor_log2(u64 value) {
    int bits = 0;
    while (value >>= 1) {
        ++bits;
    }
    return bits;
}

// The low `bits` bits of `value`, in the opposite order.
FF_HD_INLINE u32 reverse_bits(u32 value, int bits) {
#if defined(__CUDA_ARCH__)
    return bits == 0 ? 0 : __brev(value) >> (32 - bits);
#else
    u32 reversed = 0;
    for (int bit = 0; bit < bits; ++bit) {
        reversed = reversed << 1 | (value >> bit & 1);
    }
    return reversed;
#endif
}

FF_NAMESPACE_END
