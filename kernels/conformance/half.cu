// Exact arithmetic in f16 and bf16, single and packed.
#include "table.cuh"

#define ARITHMETIC(type, T)                                                          \
    BINARY("add.rn" type, T) BINARY("sub.rn" type, T) BINARY("mul.rn" type, T) TERNARY("fma.rn" type, T)

#define EXTREMES(type, T) BINARY("min" type, T) BINARY("max" type, T)

#define EVERYTHING(flush, type, T)                                                   \
    ARITHMETIC(flush type, T) TERNARY("fma.rn" flush ".relu" type, T)                \
    BINARY("add" flush type, T) BINARY("mul" flush type, T)                          \
    UNARY("abs" flush type, T) UNARY("neg" flush type, T)                            \
    EXTREMES(flush type, T) EXTREMES(flush ".NaN" type, T)                           \
    EXTREMES(flush ".xorsign.abs" type, T) EXTREMES(flush ".NaN.xorsign.abs" type, T)

#define HALF(type, T)                                                                \
    EVERYTHING("", type, T) EVERYTHING(".ftz", type, T)                              \
    ARITHMETIC(".sat" type, T) ARITHMETIC(".ftz.sat" type, T)

__device__ void fill(Table table, int row) {
    HALF(".f16", F16) HALF(".f16x2", F16X2)
    EVERYTHING("", ".bf16", BF16) EVERYTHING("", ".bf16x2", BF16X2)
}
