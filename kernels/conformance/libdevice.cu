// The maths library, which the front end expands into long runs of PTX.
#include "table.cuh"

__device__ float as_F32(u64 bits) { return __uint_as_float(bits); }
__device__ double as_F64(u64 bits) { return __longlong_as_double(bits); }
__device__ int as_COUNT(u64 bits) { return bits; }
__device__ u64 bits_of(float value) { return __float_as_uint(value); }
__device__ u64 bits_of(double value) { return __double_as_longlong(value); }
__device__ u64 bits_of(int value) { return unsigned(value); }
__device__ u64 bits_of(long long value) { return value; }

#define CALL1(name, D, A) ANY_ROW(#name, result = bits_of(name(as_##A(in.a))), D, A, NONE, NONE, NONE)
#define CALL2(name, D, A, B) \
    ANY_ROW(#name, result = bits_of(name(as_##A(in.a), as_##B(in.b))), D, A, B, NONE, NONE)

#define OF_ONE(name) CALL1(name##f, F32, F32) CALL1(name, F64, F64)
#define OF_TWO(name) CALL2(name##f, F32, F32, F32) CALL2(name, F64, F64, F64)

__device__ void fill(Table table, int row) {
    OF_ONE(exp) OF_ONE(exp2) OF_ONE(exp10) OF_ONE(expm1)
    OF_ONE(log) OF_ONE(log2) OF_ONE(log10) OF_ONE(log1p) OF_TWO(pow)
    OF_ONE(sin) OF_ONE(cos) OF_ONE(tan) OF_ONE(sinpi) OF_ONE(cospi)
    OF_ONE(asin) OF_ONE(acos) OF_ONE(atan) OF_TWO(atan2)
    OF_ONE(sinh) OF_ONE(cosh) OF_ONE(tanh) OF_ONE(asinh) OF_ONE(acosh) OF_ONE(atanh)
    OF_ONE(sqrt) OF_ONE(rsqrt) OF_ONE(cbrt) OF_ONE(rcbrt) OF_TWO(hypot)
    OF_ONE(erf) OF_ONE(erfc) OF_ONE(erfinv) OF_ONE(normcdf) OF_ONE(tgamma)

    OF_ONE(round) OF_ONE(logb) OF_TWO(fmod) OF_TWO(remainder) OF_TWO(fdim) OF_TWO(nextafter)
    CALL2(ldexpf, F32, F32, COUNT) CALL2(ldexp, F64, F64, COUNT)
    CALL1(ilogbf, I32, F32) CALL1(ilogb, I32, F64) CALL1(llroundf, I64, F32) CALL1(llround, I64, F64)
}
