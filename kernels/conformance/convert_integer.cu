// Conversions to integers. Bytes sit in wider registers, whose other bits count in a result only.
#include "table.cuh"

#define TO_EACH_INTEGER(before, from, FROM)                                           \
    OP1(before ".u8" from, I16, FROM) OP1(before ".s8" from, I16, FROM)               \
    TO_EACH_REGISTER(before, from, FROM)

#define TO_EACH_REGISTER(before, from, FROM)                                          \
    OP1(before ".u16" from, I16, FROM) OP1(before ".s16" from, I16, FROM)             \
    OP1(before ".u32" from, I32, FROM) OP1(before ".s32" from, I32, FROM)             \
    OP1(before ".u64" from, I64, FROM) OP1(before ".s64" from, I64, FROM)

#define FROM_INTEGER(from, FROM) TO_EACH_INTEGER("cvt", from, FROM)

#define SATURATING(to, TO) OP1("cvt.sat" to ".s64", TO, I64) OP1("cvt.sat" to ".u64", TO, I64)

#define PACK(to) OP3("cvt.pack.sat" to ".s32.b32", I32, I32, I32, I32)

__device__ void fill(Table table, int row) {
    FROM_INTEGER(".u8", I16) FROM_INTEGER(".s8", I16) EACH_INTEGER(FROM_INTEGER, "")
    OP1("cvt.s8.s32", I32, I32) OP1("cvt.u8.s32", I32, I32) OP1("cvt.s16.u32", I32, I32)
    OP1("cvt.u16.s8", I32, I32) OP1("cvt.s32.s8", I32, I32) OP1("cvt.s64.s16", I64, I64)

    SATURATING(".u8", I16) SATURATING(".s8", I16) SATURATING(".u16", I16) SATURATING(".s16", I16)
    SATURATING(".u32", I32) SATURATING(".s32", I32)
    OP1("cvt.sat.u64.s64", I64, I64) OP1("cvt.sat.s64.u64", I64, I64) OP1("cvt.sat.u64.s16", I64, I16)
    OP1("cvt.sat.u32.s32", I32, I32) OP1("cvt.sat.s32.u32", I32, I32) OP1("cvt.sat.s16.s32", I16, I32)
    OP1("cvt.sat.u8.s32", I32, I32) OP1("cvt.sat.s8.s32", I32, I32) OP1("cvt.sat.u8.s8", I16, I16)
    BINARY("cvt.pack.sat.u16.s32", I32) BINARY("cvt.pack.sat.s16.s32", I32)
    PACK(".u8") PACK(".s8") PACK(".u4") PACK(".s4") PACK(".u2") PACK(".s2")

    EACH_ROUNDING(TO_EACH_INTEGER, "cvt", "i", ".f16", F16)
    EACH_ROUNDING(TO_EACH_REGISTER, "cvt", "i", ".bf16", BF16)
    EACH_ROUNDING(TO_EACH_INTEGER, "cvt", "i", ".f32", F32)
    EACH_ROUNDING(TO_EACH_REGISTER, "cvt", "i.ftz", ".f32", F32)
    EACH_ROUNDING(TO_EACH_INTEGER, "cvt", "i", ".f64", F64)
    TO_EACH_INTEGER("cvt.rni.sat", ".f32", F32)
}
