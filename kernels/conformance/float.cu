// Exact arithmetic in f32 and f64, in every rounding mode.
#include "table.cuh"

#define SUMS_AND_PRODUCTS(type, T)                                                        \
    EACH_ROUNDING(BINARY, "add", type, T) BINARY("add" type, T)                           \
    EACH_ROUNDING(BINARY, "sub", type, T) BINARY("sub" type, T)                           \
    EACH_ROUNDING(BINARY, "mul", type, T) BINARY("mul" type, T)                           \
    EACH_ROUNDING(TERNARY, "fma", type, T) TERNARY("mad.rn" type, T)

// The product less its own rounding: all that is left is what a separate multiply would lose.
#define CANCELLATION(name, type, T) ROW2("mul.rn" type " d, a, b; neg" type " d, d; " name type " d, a, b, d;", T, T, T)

#define EVERYTHING(type, T)                                                               \
    SUMS_AND_PRODUCTS(type, T) EACH_ROUNDING(CANCELLATION, "fma", "", type, T)            \
    EACH_ROUNDING(BINARY, "div", type, T) EACH_ROUNDING(UNARY, "rcp", type, T)            \
    EACH_ROUNDING(UNARY, "sqrt", type, T)                                                 \
    UNARY("abs" type, T) UNARY("neg" type, T) BINARY("min" type, T) BINARY("max" type, T)

#define EXTREMES(variant) BINARY("min" variant ".f32", F32) BINARY("max" variant ".f32", F32)

__device__ void fill(Table table, int row) {
    EVERYTHING(".f32", F32) EVERYTHING(".ftz.f32", F32) EVERYTHING(".f64", F64)
    SUMS_AND_PRODUCTS(".sat.f32", F32) SUMS_AND_PRODUCTS(".ftz.sat.f32", F32)
    BINARY("copysign.f32", F32) BINARY("copysign.f64", F64)
    EXTREMES(".NaN") EXTREMES(".ftz.NaN") EXTREMES(".xorsign.abs") EXTREMES(".ftz.NaN.xorsign.abs")

    // Literals, in each notation.
    ROW1("add.rn.f32 d, a, 0f3FC00000;", F32, F32) ROW1("mul.rn.f32 d, a, 0.1;", F32, F32)
    ROW1("add.rn.f64 d, a, 0dBFF8000000000000;", F64, F64) ROW1("mul.rn.f64 d, a, -1.5e-3;", F64, F64)
}
