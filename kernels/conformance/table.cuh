// A family's results are a table: one row for each piece of PTX, and one thread for each case.
//
// A row names the types of its result `d` and of its operands `a`, `b`, `c` and `e`. Its text may
// use the scratch registers `p`, `q` (predicates), `x`, `y` (32 bits) and `w` (64 bits), and the
// generic addresses of sixteen bytes of its own, `in_global` and `in_shared`.
#pragma once
#include "operands.cuh"

constexpr int kCases = 512, kBlock = 128, kOperands = 4, kLabelBytes = 320;

struct Table {
    char* labels;
    u64 *operands, *results;
    ulonglong2* cells;
};

struct Operands {
    u64 a, b, c, e;
};

__device__ __forceinline__ int this_case() { return blockIdx.x * kBlock + threadIdx.x; }

__device__ __noinline__ Operands draw(Type a, Type b, Type c, Type e) {
    const auto one = [&](Type type, int position) {
        return type.kind == Class::None ? 0 : operand(type, position, b.kind == Class::None, this_case());
    };
    return {one(a, 0), one(b, 1), one(c, 2), one(e, 3)};
}

__device__ __noinline__ void note(Table table, int row, const char* label, Operands in, u64 result) {
    const int at = row * kCases + this_case();
    table.results[at] = result;
    reinterpret_cast<Operands*>(table.operands)[at] = in;
    if (this_case() != 0) return;
    for (int i = 0; label[i] != 0; ++i) table.labels[row * kLabelBytes + i] = label[i];
}

// Each type is the width of its register, and how its values are drawn.
#define TYPE_NONE 64, Class::None
#define TYPE_PRED 1, Class::Integer, 8
#define TYPE_COUNT 32, Class::Count, 32
#define TYPE_I16 16, Class::Integer, 16
#define TYPE_I32 32, Class::Integer, 32
#define TYPE_I64 64, Class::Integer, 64
#define TYPE_I8X4 32, Class::Integer, 8, 4
#define TYPE_I16X2 32, Class::Integer, 16, 2
#define TYPE_E4M3X2 16, Class::Float, 8, 2, 3
#define TYPE_E5M2X2 16, Class::Float, 8, 2, 2
#define TYPE_F16 16, Class::Float, 16, 1, 10
#define TYPE_F16X2 32, Class::Float, 16, 2, 10
#define TYPE_BF16 16, Class::Float, 16, 1, 7
#define TYPE_BF16X2 32, Class::Float, 16, 2, 7
#define TYPE_F32 32, Class::Float, 32, 1, 23
#define TYPE_F32X2 64, Class::Float, 32, 2, 23
#define TYPE_F64 64, Class::Float, 64, 1, 52

#define APPLY(macro, ...) macro(__VA_ARGS__)
#define DRAWN(width, ...) (Type{__VA_ARGS__})
#define READ(name, from, width, ...) READ_##width(name, from)
#define DECLARE_RESULT(width, ...) DECLARE_##width("d")
#define WRITE_RESULT(width, ...) WRITE_##width

#define DECLARE_1(name) ".reg .pred " name ";"
#define DECLARE_16(name) ".reg .b16 " name ";"
#define DECLARE_32(name) ".reg .b32 " name ";"
#define DECLARE_64(name) ".reg .b64 " name ";"
#define READ_1(name, from) DECLARE_1(name) "and.b64 w, " from ", 1; setp.ne.b64 " name ", w, 0;"
#define READ_16(name, from) DECLARE_16(name) "cvt.u16.u64 " name ", " from ";"
#define READ_32(name, from) DECLARE_32(name) "cvt.u32.u64 " name ", " from ";"
#define READ_64(name, from) DECLARE_64(name) "mov.b64 " name ", " from ";"
#define WRITE_1 "selp.u64 %0, 1, 0, d;"
#define WRITE_16 "cvt.u64.u16 %0, d;"
#define WRITE_32 "cvt.u64.u32 %0, d;"
#define WRITE_64 "mov.b64 %0, d;"

// Draws `in`, runs `statement` to set `result`, and notes both.
#define ANY_ROW(text, statement, D, A, B, C, E)                                       \
    {                                                                                 \
        const Operands in = draw(APPLY(DRAWN, TYPE_##A), APPLY(DRAWN, TYPE_##B),      \
                                 APPLY(DRAWN, TYPE_##C), APPLY(DRAWN, TYPE_##E));     \
        u64 result;                                                                   \
        statement;                                                                    \
        static_assert(sizeof(#D #A #B #C #E text) + 6 < kLabelBytes);                 \
        note(table, row++, #D " " #A " " #B " " #C " " #E ": " text, in, result);     \
    }

#define RUN_PTX(text, D, A, B, C, E)                                                           \
    asm volatile("{ .reg .pred p, q; .reg .b32 x, y; .reg .b64 w, in_global, in_shared;"       \
                 "mov.b64 in_global, %5; mov.b64 in_shared, %6;"                               \
                 APPLY(READ, "a", "%1", TYPE_##A) APPLY(READ, "b", "%2", TYPE_##B)             \
                 APPLY(READ, "c", "%3", TYPE_##C) APPLY(READ, "e", "%4", TYPE_##E)             \
                 APPLY(DECLARE_RESULT, TYPE_##D) "\n" text "\n" APPLY(WRITE_RESULT, TYPE_##D) "}" \
                 : "=l"(result)                                                                \
                 : "l"(in.a), "l"(in.b), "l"(in.c), "l"(in.e), "l"(table.cells + this_case()), \
                   "l"(shared_cells + threadIdx.x)                                             \
                 : "memory")

#define ROW4(text, D, A, B, C, E) ANY_ROW(text, RUN_PTX(text, D, A, B, C, E), D, A, B, C, E)
#define ROW3(text, D, A, B, C) ROW4(text, D, A, B, C, NONE)
#define ROW2(text, D, A, B) ROW3(text, D, A, B, NONE)
#define ROW1(text, D, A) ROW2(text, D, A, NONE)

// One instruction, by its name.
#define OP1(name, D, A) ROW1(name " d, a;", D, A)
#define OP2(name, D, A, B) ROW2(name " d, a, b;", D, A, B)
#define OP3(name, D, A, B, C) ROW3(name " d, a, b, c;", D, A, B, C)

// One instruction whose operands and result are all of one type.
#define UNARY(name, T) OP1(name, T, T)
#define BINARY(name, T) OP2(name, T, T, T)
#define TERNARY(name, T) OP3(name, T, T, T, T)

// `form(before "rn" after, ...)`, and so on for each rounding mode.
#define EACH_ROUNDING(form, before, after, ...)                                     \
    form(before ".rn" after, __VA_ARGS__) form(before ".rz" after, __VA_ARGS__)     \
    form(before ".rm" after, __VA_ARGS__) form(before ".rp" after, __VA_ARGS__)

#define EACH_INTEGER(form, name)                                                    \
    form(name ".u16", I16) form(name ".s16", I16) form(name ".u32", I32)            \
    form(name ".s32", I32) form(name ".u64", I64) form(name ".s64", I64)

__shared__ ulonglong2 shared_cells[kBlock];

// Each family defines this, and counts its rows in `row`.
__device__ void fill(Table table, int row);

__global__ void __launch_bounds__(kBlock) conform(Table table) { fill(table, 0); }
