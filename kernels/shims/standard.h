// The part of the C headers that device code uses, for NVRTC, which has none of them.
// The types are those of 64-bit Linux, so that overloads resolve as they do under nvcc.
#pragma once

// Under NVRTC libcu++ declares the same names, and a typedef can only be repeated exactly.
#ifdef REDUCE_BESIDE_LIBCUDACXX
#define REDUCE_LONG long long
#else
#define REDUCE_LONG long
#endif

#define REDUCE_TYPES                                                                       \
    typedef signed char int8_t;                                                            \
    typedef short int16_t;                                                                 \
    typedef int int32_t;                                                                   \
    typedef REDUCE_LONG int64_t, intptr_t, intmax_t;                                       \
    typedef unsigned char uint8_t;                                                         \
    typedef unsigned short uint16_t;                                                       \
    typedef unsigned uint32_t;                                                             \
    typedef unsigned REDUCE_LONG uint64_t, uintptr_t, uintmax_t;                           \
    typedef long ptrdiff_t;                                                                \
    typedef unsigned long size_t;
REDUCE_TYPES
namespace std {
REDUCE_TYPES
using ::abs, ::fabs, ::sqrt, ::exp, ::log, ::pow, ::sin, ::cos, ::tanh, ::floor, ::ceil, ::fma;
using ::fmin, ::fmax, ::isnan, ::isinf, ::isfinite, ::printf, ::memcpy, ::memset;
}
#undef REDUCE_TYPES

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 18446744073709551615ul
#define LLONG_MAX 9223372036854775807ll
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ull
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define UINT32_C(n) n##u
#define INT64_C(n) n##l
#define UINT64_C(n) n##ul

#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
