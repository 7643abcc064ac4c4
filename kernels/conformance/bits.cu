// Logic, shifts, permutations and bit fields.
#include "table.cuh"

#define EACH_WIDTH(form, name) form(name ".b16", I16) form(name ".b32", I32) form(name ".b64", I64)
#define SHIFT(name, T) OP2(name, T, T, COUNT)
#define TRUTH_TABLE(table) ROW3("lop3.b32 d, a, b, c, " table ";", I32, I32, I32, I32)
#define PERMUTE(mode) OP3("prmt.b32" mode, I32, I8X4, I8X4, I32)
#define FIND(type, T) OP1("bfind" type, I32, T) OP1("bfind.shiftamt" type, I32, T)

// PTX restricts a field's start and length to a byte.
#define EXTRACT(type, T) \
    ROW3("and.b32 x, b, 255; and.b32 y, c, 255; bfe" type " d, a, x, y;", T, T, COUNT, COUNT)
#define INSERT(type, T) \
    ROW4("and.b32 x, a, 255; and.b32 y, b, 255; bfi" type " d, c, e, x, y;", T, COUNT, COUNT, T, T)

#define LIMITED(mode)                                                                         \
    OP3("shf.l" mode ".b32", I32, I32, I32, COUNT) OP3("shf.r" mode ".b32", I32, I32, I32, COUNT) \
    BINARY("bmsk" mode ".b32", COUNT) SHIFT("szext" mode ".u32", I32) SHIFT("szext" mode ".s32", I32)

__device__ void fill(Table table, int row) {
    EACH_WIDTH(BINARY, "and") EACH_WIDTH(BINARY, "or") EACH_WIDTH(BINARY, "xor")
    EACH_WIDTH(UNARY, "not") EACH_WIDTH(UNARY, "cnot")
    BINARY("and.pred", PRED) BINARY("or.pred", PRED) BINARY("xor.pred", PRED) UNARY("not.pred", PRED)
    TRUTH_TABLE("0x80") TRUTH_TABLE("0x96") TRUTH_TABLE("0xe8") TRUTH_TABLE("0x1a") TRUTH_TABLE("0x4d")

    EACH_WIDTH(SHIFT, "shl") EACH_WIDTH(SHIFT, "shr") EACH_INTEGER(SHIFT, "shr")
    LIMITED(".clamp") LIMITED(".wrap")

    PERMUTE("") PERMUTE(".f4e") PERMUTE(".b4e") PERMUTE(".rc8")
    PERMUTE(".ecl") PERMUTE(".ecr") PERMUTE(".rc16")
    UNARY("brev.b32", I32) UNARY("brev.b64", I64)

    OP1("popc.b32", I32, I32) OP1("popc.b64", I32, I64) OP1("clz.b32", I32, I32) OP1("clz.b64", I32, I64)
    FIND(".u32", I32) FIND(".s32", I32) FIND(".u64", I64) FIND(".s64", I64)
    EXTRACT(".u32", I32) EXTRACT(".s32", I32) EXTRACT(".u64", I64) EXTRACT(".s64", I64)
    INSERT(".b32", I32) INSERT(".b64", I64)
    ROW3("and.b32 x, b, 31; rem.s32 y, c, 9; fns.b32 d, a, x, y;", I32, I32, COUNT, I32)
    ROW3("and.b32 x, b, 31; rem.s32 y, c, 33; fns.b32 d, a, x, y;", I32, I32, COUNT, I32)
}
