// Building blocks for scripts/generate-kernels. Each function is defined for all operands.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>

typedef signed char s8;
typedef unsigned char u8;
typedef short s16;
typedef unsigned short u16;
typedef int s32;
typedef unsigned u32;
typedef long long s64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define PURE __device__ __forceinline__

template <typename T>
PURE T divisor(T b) { return b == 0 || (T(-1) < 0 && b == T(-1)) ? T(3) : b; }
template <typename T>
PURE T quotient(T a, T b) { return a / divisor(b); }
template <typename T>
PURE T remainder_of(T a, T b) { return a % divisor(b); }
template <typename T>
PURE T least(T a, T b) { return a < b ? a : b; }
template <typename T>
PURE T most(T a, T b) { return a > b ? a : b; }

// The bits of a NaN, and the sign of a zero from fmin or fmax, are the compiler's to choose.
PURE u32 bits(f32 x) { return x != x || x == 0 ? 0 : __float_as_uint(x); }
PURE u64 bits(f64 x) { return x != x || x == 0 ? 0 : __double_as_longlong(x); }

// Inline PTX, which reaches ptxas as it is written. Each kind has a letter for its result and
// operands.
#define TYPE_h u16
#define TYPE_r u32
#define TYPE_l u64
#define TYPE_f f32
#define TYPE_d f64
#define PTX1(text, R, A, a) \
    ([](TYPE_##A x) { TYPE_##R r; asm(text : "=" #R(r) : #A(x)); return r; }(a))
#define PTX2(text, R, A, B, a, b) \
    ([](TYPE_##A x, TYPE_##B y) { TYPE_##R r; asm(text : "=" #R(r) : #A(x), #B(y)); return r; }(a, b))
#define PTX3(text, R, A, B, C, a, b, c)                         \
    ([](TYPE_##A x, TYPE_##B y, TYPE_##C z) {                   \
        TYPE_##R r;                                             \
        asm(text : "=" #R(r) : #A(x), #B(y), #C(z));            \
        return r;                                               \
    }(a, b, c))

// Two finite halves of moderate size, from any bits.
PURE u32 halves(u32 x) { return x & 0xcfffcfff; }
PURE u32 brain_halves(u32 x) { return (x & 0x83ff83ff) | 0x3c003c00; }

__constant__ u32 constant_table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 0xffffffff, 0x8000, 0x80, 77, 0x80000000, 12345678, 0, 255};
__device__ s16 global_table[16] = {-3, 1, -4, 1, -5, 9, -32768, 6, 32767, 3, 5, -8, 9, 7, -9, 3};

__device__ __noinline__ u32 called(u32 a, s16 b) { return a % 7 ? a * b + 1 : a >> 3; }
__device__ __noinline__ u32 other_called(u32 a, s16 b) { return a ^ u32(b) << 5; }
__device__ __noinline__ u64 recursive(u64 a, u32 n) { return n < 2 ? a + n : recursive(a * 3, n - 1) ^ recursive(a >> 1, n - 2); }

// `place` may point to global, shared or local memory.
template <typename T>
__device__ __noinline__ T exchanged(T* place, T with) {
    T old = *place;
    *place = with;
    return old;
}

extern __shared__ uint4 spare[];

// A minimum or maximum, combined with which operand was chosen.
#define WITH(name, function)                                  \
    PURE u32 name(s32 a, s32 b) {                             \
        bool is_first;                                        \
        u32 result = function##_s32(a, b, &is_first);         \
        return is_first ? result : result + 9;                \
    }                                                         \
    PURE u32 name(u32 a, u32 b) {                             \
        bool is_first;                                        \
        u32 result = function##_u32(a, b, &is_first);         \
        return is_first ? result : result + 9;                \
    }                                                         \
    PURE u32 name(s32 a, u32 b) { return name(a, s32(b)); }   \
    PURE u32 packed_##name(u32 a, u32 b) {                    \
        bool high, low;                                       \
        u32 result = function##_s16x2(a, b, &high, &low);     \
        return (high ? result : ~result) + low;               \
    }
WITH(with_least, __vibmin)
WITH(with_most, __vibmax)

#define LANES(which)                                          \
    PURE u32 lanes_##which() {                                \
        u32 mask;                                             \
        asm("mov.u32 %0, %%lanemask_" #which ";" : "=r"(mask)); \
        return mask;                                          \
    }
LANES(lt) LANES(le) LANES(gt) LANES(ge) LANES(eq)

PURE u32 bit_tests(u32 flags, u32 x) {
#pragma unroll
    for (int bit = 1; bit < 14; ++bit)
        if (flags & 1 << bit) x = x * 3 + bit;
    return x;
}

PURE u32 half_tests(u32 a, u32 b) {
    __half2 x = (__half2&)a, y = (__half2&)b;
    return __hblt2(x, y) ? 3 : __hge(x.x, y.y) ? 5 : __hbneu2(x, y) + __hgt(x.y, y.x);
}

template <typename T>
PURE u32 all_alike(T value) {
    int are_alike;
    return __match_all_sync(~0u, value, &are_alike) + are_alike * 7;
}
