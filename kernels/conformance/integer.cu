// Integer arithmetic: sums, products, quotients, extremes and dot products.
#include "table.cuh"

#define WIDENING(sign, bits, NARROW, WIDE)                \
    OP2("mul.wide." sign bits, WIDE, NARROW, NARROW)      \
    OP3("mad.wide." sign bits, WIDE, NARROW, NARROW, WIDE)

#define OF_24_BITS(type)                                                  \
    BINARY("mul24.lo" type, I32) BINARY("mul24.hi" type, I32)             \
    TERNARY("mad24.lo" type, I32) TERNARY("mad24.hi" type, I32)

#define DOT_PRODUCTS(types)                               \
    OP3("dp4a" types, I32, I8X4, I8X4, I32)               \
    OP3("dp2a.lo" types, I32, I16X2, I8X4, I32)           \
    OP3("dp2a.hi" types, I32, I16X2, I8X4, I32)

__device__ void fill(Table table, int row) {
    EACH_INTEGER(BINARY, "add") EACH_INTEGER(BINARY, "sub")
    BINARY("add.sat.s32", I32) BINARY("sub.sat.s32", I32)
    UNARY("neg.s16", I16) UNARY("neg.s32", I32) UNARY("neg.s64", I64)
    UNARY("abs.s16", I16) UNARY("abs.s32", I32) UNARY("abs.s64", I64)
    EACH_INTEGER(TERNARY, "sad")

    EACH_INTEGER(BINARY, "mul.lo") EACH_INTEGER(BINARY, "mul.hi")
    EACH_INTEGER(TERNARY, "mad.lo") EACH_INTEGER(TERNARY, "mad.hi")
    TERNARY("mad.hi.sat.s32", I32)
    WIDENING("u", "16", I16, I32) WIDENING("s", "16", I16, I32)
    WIDENING("u", "32", I32, I64) WIDENING("s", "32", I32, I64)
    OF_24_BITS(".u32") OF_24_BITS(".s32") TERNARY("mad24.hi.sat.s32", I32)
    EACH_INTEGER(BINARY, "div") EACH_INTEGER(BINARY, "rem")

    EACH_INTEGER(BINARY, "min") EACH_INTEGER(BINARY, "max")
    BINARY("min.relu.s32", I32) BINARY("max.relu.s32", I32)

    BINARY("add.u16x2", I16X2) BINARY("add.s16x2", I16X2)
    BINARY("min.u16x2", I16X2) BINARY("min.s16x2", I16X2) BINARY("min.relu.s16x2", I16X2)
    BINARY("max.u16x2", I16X2) BINARY("max.s16x2", I16X2) BINARY("max.relu.s16x2", I16X2)
    DOT_PRODUCTS(".u32.u32") DOT_PRODUCTS(".u32.s32") DOT_PRODUCTS(".s32.u32") DOT_PRODUCTS(".s32.s32")

    // Literals, in each notation.
    ROW1("add.s16 d, a, -3;", I16, I16) ROW1("add.s32 d, a, 0x7fffffff;", I32, I32)
    ROW1("add.u32 d, a, 017;", I32, I32) ROW1("add.u32 d, a, 0b101U;", I32, I32)
    ROW1("add.s64 d, a, -9223372036854775808;", I64, I64) ROW1("mul.wide.s32 d, a, -4;", I64, I32)
    ROW1("mul.wide.u32 d, a, -858993459;", I64, I32) ROW1("mul.wide.u16 d, a, -21845;", I32, I16)
}
