// The video instructions: scalar, and on two or four lanes.
#include "table.cuh"

#define EACH_SIGN(form, name, after, T)                                             \
    form(name ".u32.u32.u32" after, T) form(name ".s32.s32.s32" after, T)           \
    form(name ".u32.s32.u32" after, T) form(name ".s32.u32.s32" after, T)

#define SCALAR(name)                                                                \
    EACH_SIGN(BINARY, name, "", I32) EACH_SIGN(BINARY, name, ".sat", I32)           \
    TERNARY(name ".u32.u32.u32.add", I32) TERNARY(name ".s32.s32.s32.add", I32)

#define LANES(name, T)                                                              \
    TERNARY(name ".u32.u32.u32", T) TERNARY(name ".s32.s32.s32", T)                 \
    EACH_SIGN(TERNARY, name, ".sat", T)                                             \
    TERNARY(name ".u32.u32.u32.add", T) TERNARY(name ".s32.s32.s32.add", T)

#define SIMD(name) LANES(name "2", I16X2) LANES(name "4", I8X4)

#define COMPARE(how)                                                                \
    BINARY("vset" how, I32) TERNARY("vset2" how, I16X2) TERNARY("vset4" how, I8X4)

#define SHIFTS(name, mode)                                                          \
    OP2(name ".u32.u32.u32" mode, I32, I32, COUNT) OP2(name ".s32.s32.u32" mode, I32, I32, COUNT)

#define PARTS(name, a, b) ROW2(name " d, a" a ", b" b ";", I32, I32, I32)
#define MIXED(name, a, b, T) ROW3(name " d, a" a ", b" b ", c;", T, T, T, T)
#define MERGED(name, part, T) ROW3(name " d" part ", a, b, c;", T, T, T, T)
#define PRODUCT(form, a, b, c) ROW3("vmad" form " d, " a ", " b ", " c ";", I32, I32, I32, I32)
#define PRODUCTS(types)                                                             \
    PRODUCT(types, "a", "b", "c") PRODUCT(types ".sat", "a.h1", "b.b2", "c")        \
    PRODUCT(types ".po.shr7", "a.h0", "b.h1", "c") PRODUCT(types ".sat.shr15", "-a.h0", "b.h0", "c") \
    PRODUCT(types ".sat", "a.b1", "b.h1", "-c") PRODUCT(types ".sat.shr15", "a", "b", "c")

__device__ void fill(Table table, int row) {
    SCALAR("vadd") SCALAR("vsub") SCALAR("vabsdiff") SCALAR("vmin") SCALAR("vmax")
    SIMD("vadd") SIMD("vsub") SIMD("vabsdiff") SIMD("vmin") SIMD("vmax") SIMD("vavrg")
    COMPARE(".u32.u32.eq") COMPARE(".u32.u32.ne") COMPARE(".u32.u32.lt") COMPARE(".u32.u32.ge")
    COMPARE(".s32.s32.le") COMPARE(".s32.s32.gt") COMPARE(".s32.u32.lt")
    TERNARY("vset2.s32.s32.lt.add", I16X2) TERNARY("vset4.u32.u32.gt.add", I8X4)
    SHIFTS("vshl", ".clamp") SHIFTS("vshl", ".wrap") SHIFTS("vshr", ".clamp") SHIFTS("vshr", ".wrap")

    PARTS("vadd.s32.u32.s32.sat", ".b0", ".h1") PARTS("vsub.s32.s32.u32", ".b3", "")
    PARTS("vmax.s32.s32.s32", ".h0", ".b2") PARTS("vset.s32.u32.lt", ".b1", ".b1")
    MIXED("vabsdiff.u32.u32.u32.add", ".b1", ".b2", I32) MIXED("vadd.s32.s32.s32.min", ".h0", ".h1", I32)
    TERNARY("vmin.u32.u32.u32.max", I32) TERNARY("vmax.s32.s32.s32.min", I32)
    TERNARY("vadd.s32.s32.s32.max", I32) TERNARY("vsub.u32.u32.u32.min", I32)
    MIXED("vadd2.s32.s32.u32.sat", ".h02", ".h31", I16X2) MIXED("vmin2.u32.u32.u32", ".h11", "", I16X2)
    MIXED("vsub4.s32.s32.s32.sat", ".b0426", ".b7711", I8X4) MIXED("vset4.u32.u32.ge", "", ".b0123", I8X4)

    MERGED("vadd.u32.u32.u32", ".h0", I32) MERGED("vsub.s32.s32.s32", ".b2", I32) MERGED("vset.u32.u32.lt", ".b1", I32)
    MERGED("vadd2.s32.s32.s32.sat", ".h0", I16X2) MERGED("vmax4.u32.u32.u32", ".b31", I8X4)
    MERGED("vabsdiff4.u32.u32.u32.add", ".b210", I8X4) MERGED("vset2.s32.s32.lt.add", ".h1", I16X2)
    PRODUCTS(".u32.u32.u32") PRODUCTS(".s32.s32.s32") PRODUCTS(".s32.u32.s32")
}
