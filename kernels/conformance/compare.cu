// Comparisons, selections and the classification of floats.
#include "table.cuh"

#define TEST(name, T) OP2(name, PRED, T, T)
#define EQUALITIES(type, T) TEST("setp.eq" type, T) TEST("setp.ne" type, T)
#define ORDERS(type, T) \
    TEST("setp.lt" type, T) TEST("setp.le" type, T) TEST("setp.gt" type, T) TEST("setp.ge" type, T)
#define INTEGERS(type, T) EQUALITIES(type, T) ORDERS(type, T)
#define FLOATS(type, T) \
    INTEGERS(type, T) INTEGERS("u" type, T) TEST("setp.num" type, T) TEST("setp.nan" type, T)

#define BOTH_PREDICATES(name, third, T)                                                    \
    ROW3(name " p|q, a, b" third "; selp.b32 x, 1, 0, p; selp.b32 y, 2, 0, q; or.b32 d, x, y;", \
         I32, T, T, PRED)

#define JOINED(join)                                                                       \
    OP3("setp.lt" join ".s32", PRED, I32, I32, PRED) OP3("setp.geu" join ".f32", PRED, F32, F32, PRED) \
    ROW3("setp.gt" join ".u64 d, a, b, !c;", PRED, I64, I64, PRED)                         \
    BOTH_PREDICATES("setp.le" join ".s32", ", c", I32)                                     \
    OP3("set.lt" join ".u32.f64", I32, F64, F64, PRED)

#define SETS(how, type, T) \
    OP2("set" how ".u32" type, I32, T, T) OP2("set" how ".s32" type, I32, T, T) OP2("set" how ".f32" type, F32, T, T)

#define HALF_SETS(type, T, PAIR)                                                                  \
    BINARY("set.lt" type type, T) OP2("set.neu.u16" type, I16, T, T) OP2("set.ge.s32" type, I32, T, T) \
    OP2("set.gt" type ".f32", T, F32, F32) OP2("set.le" type ".s32", T, I32, I32)                 \
    BINARY("set.leu" type "x2" type "x2", PAIR) OP2("set.eq.u32" type "x2", I32, PAIR, PAIR)      \
    BOTH_PREDICATES("setp.lt" type "x2", "", PAIR) BOTH_PREDICATES("setp.equ" type "x2", "", PAIR)

#define SELECT(type, T)                                                           \
    OP3("selp" type, T, T, T, PRED) OP3("slct" type ".s32", T, T, T, I32)         \
    OP3("slct" type ".f32", T, T, T, F32) OP3("slct.ftz" type ".f32", T, T, T, F32)

#define CLASS(name) OP1("testp" name ".f32", PRED, F32) OP1("testp" name ".f64", PRED, F64)

__device__ void fill(Table table, int row) {
    EQUALITIES(".b16", I16) EQUALITIES(".b32", I32) EQUALITIES(".b64", I64)
    EACH_INTEGER(INTEGERS, "")
    TEST("setp.lo.u32", I32) TEST("setp.ls.u32", I32) TEST("setp.hi.u64", I64) TEST("setp.hs.u16", I16)
    FLOATS(".f16", F16) FLOATS(".ftz.f16", F16) FLOATS(".bf16", BF16)
    FLOATS(".f32", F32) FLOATS(".ftz.f32", F32) FLOATS(".f64", F64)
    BOTH_PREDICATES("setp.lt.f32", "", F32) JOINED(".and") JOINED(".or") JOINED(".xor")

    SETS(".lt", ".s16", I16) SETS(".ge", ".u32", I32) SETS(".ne", ".b64", I64)
    SETS(".gtu", ".f32", F32) SETS(".eq.ftz", ".f32", F32) SETS(".le", ".f64", F64)
    HALF_SETS(".f16", F16, F16X2) HALF_SETS(".bf16", BF16, BF16X2)

    SELECT(".b16", I16) SELECT(".s32", I32) SELECT(".u64", I64) SELECT(".f32", F32) SELECT(".f64", F64)
    CLASS(".finite") CLASS(".infinite") CLASS(".number")
    CLASS(".notanumber") CLASS(".normal") CLASS(".subnormal")
}
