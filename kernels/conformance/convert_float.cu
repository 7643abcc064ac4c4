// Conversions to floats of every width.
#include "table.cuh"

#define ROUNDED(types, TO, FROM) EACH_ROUNDING(OP1, "cvt", types, TO, FROM)

#define FROM_EACH_INTEGER(to, TO)                                 \
    ROUNDED(to ".u16", TO, I16) ROUNDED(to ".s16", TO, I16)       \
    ROUNDED(to ".u32", TO, I32) ROUNDED(to ".s32", TO, I32)       \
    ROUNDED(to ".u64", TO, I64) ROUNDED(to ".s64", TO, I64)

#define FROM_BYTES(to, TO) OP1("cvt.rn" to ".u8", TO, I16) OP1("cvt.rn" to ".s8", TO, I16)

#define TO_WHOLE(types, T) EACH_ROUNDING(UNARY, "cvt", "i" types, T)

#define NARROWED(how)                                                                   \
    OP1("cvt" how ".f16.f32", F16, F32) OP2("cvt" how ".f16x2.f32", F16X2, F32, F32)    \
    OP1("cvt" how ".bf16.f32", BF16, F32) OP2("cvt" how ".bf16x2.f32", BF16X2, F32, F32)

#define EIGHT_BITS(relu, type, T)                                                       \
    OP2("cvt.rn.satfinite" relu type ".f32", T, F32, F32)                               \
    OP1("cvt.rn.satfinite" relu type ".f16x2", T, F16X2) OP1("cvt.rn" relu ".f16x2" type, F16X2, T)

#define TENSOR_FLOAT(how) UNARY("cvt" how ".tf32.f32", F32)

__device__ void fill(Table table, int row) {
    FROM_EACH_INTEGER(".f16", F16) FROM_EACH_INTEGER(".bf16", BF16)
    FROM_EACH_INTEGER(".f32", F32) FROM_EACH_INTEGER(".f64", F64)
    FROM_BYTES(".f16", F16) FROM_BYTES(".f32", F32) FROM_BYTES(".f64", F64)
    OP1("cvt.rn.sat.f32.s32", F32, I32) OP1("cvt.rn.ftz.f32.u32", F32, I32)

    OP1("cvt.f32.f16", F32, F16) OP1("cvt.f32.bf16", F32, BF16) OP1("cvt.ftz.f32.bf16", F32, BF16)
    OP1("cvt.f64.f16", F64, F16) OP1("cvt.f64.bf16", F64, BF16) OP1("cvt.sat.f32.f16", F32, F16)
    OP1("cvt.f64.f32", F64, F32) OP1("cvt.ftz.f64.f32", F64, F32) OP1("cvt.sat.f64.f32", F64, F32)

    ROUNDED(".f32.f64", F32, F64) ROUNDED(".ftz.f32.f64", F32, F64) ROUNDED(".sat.f32.f64", F32, F64)
    ROUNDED(".f16.f64", F16, F64) ROUNDED(".bf16.f64", BF16, F64)
    ROUNDED(".f16.f32", F16, F32) ROUNDED(".ftz.f16.f32", F16, F32) ROUNDED(".sat.f16.f32", F16, F32)
    ROUNDED(".bf16.f32", BF16, F32) ROUNDED(".bf16.f16", BF16, F16) ROUNDED(".f16.bf16", F16, BF16)
    OP2("cvt.rn.f16x2.f32", F16X2, F32, F32) OP2("cvt.rz.f16x2.f32", F16X2, F32, F32)
    OP2("cvt.rn.bf16x2.f32", BF16X2, F32, F32) OP2("cvt.rz.bf16x2.f32", BF16X2, F32, F32)
    NARROWED(".rn.relu") NARROWED(".rz.relu") NARROWED(".rn.satfinite") NARROWED(".rz.relu.satfinite")

    TO_WHOLE(".f16.f16", F16) TO_WHOLE(".bf16.bf16", BF16) TO_WHOLE(".f64.f64", F64)
    TO_WHOLE(".f32.f32", F32) TO_WHOLE(".ftz.f32.f32", F32) TO_WHOLE(".sat.f32.f32", F32)
    UNARY("cvt.ftz.f32.f32", F32) UNARY("cvt.sat.f32.f32", F32) UNARY("cvt.ftz.sat.f32.f32", F32)
    UNARY("cvt.sat.f64.f64", F64) UNARY("cvt.sat.f16.f16", F16)

    EIGHT_BITS("", ".e4m3x2", E4M3X2) EIGHT_BITS(".relu", ".e4m3x2", E4M3X2)
    EIGHT_BITS("", ".e5m2x2", E5M2X2) EIGHT_BITS(".relu", ".e5m2x2", E5M2X2)
    TENSOR_FLOAT(".rna") TENSOR_FLOAT(".rna.satfinite") TENSOR_FLOAT(".rn") TENSOR_FLOAT(".rz")
    TENSOR_FLOAT(".rn.relu") TENSOR_FLOAT(".rz.relu")
}
