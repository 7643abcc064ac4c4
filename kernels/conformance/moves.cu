// Loads that extend, stores that truncate, vectors, and moves that pack and unpack.
#include "table.cuh"

#define LOAD(cell, type, offset, D) ROW1("st.b64 [" cell "], a; ld" type " d, [" cell "+" offset "];", D, I64)

#define STORE(cell, type, offset, T) \
    ROW2("st.b64 [" cell "], a; st" type " [" cell "+" offset "], b; ld.b64 d, [" cell "];", I64, I64, T)

#define ACCESSES(cell)                                                                              \
    LOAD(cell, ".u8", "1", I16) LOAD(cell, ".s8", "0", I16) LOAD(cell, ".s8", "7", I32)             \
    LOAD(cell, ".s8", "3", I64) LOAD(cell, ".b8", "1", I32) LOAD(cell, ".u16", "2", I32)            \
    LOAD(cell, ".s16", "6", I32) LOAD(cell, ".s16", "0", I64) LOAD(cell, ".u32", "4", I64)          \
    LOAD(cell, ".s32", "0", I64) LOAD(cell, ".volatile.f32", "4", I32)                              \
    STORE(cell, ".u8", "3", I16) STORE(cell, ".s8", "0", I64) STORE(cell, ".u16", "6", I32)         \
    STORE(cell, ".u32", "4", I64) STORE(cell, ".volatile.f32", "0", F32)                            \
    ROW2("st.v4.b32 [" cell "], {a, b, b, a}; ld.v2.b64 {w, d}, [" cell "];", I64, I32, I32)        \
    ROW2("st.v4.u8 [" cell "], {a, b, b, a}; ld.b32 d, [" cell "];", I32, I16, I16)                 \
    ROW1("st.b32 [" cell "], a; ld.v2.s16 {x, y}, [" cell "]; mov.b64 d, {y, x};", I64, I32)        \
    ROW1("isspacep.global d, " cell ";", PRED, NONE) ROW1("isspacep.shared d, " cell ";", PRED, NONE) \
    ROW1("isspacep.local d, " cell ";", PRED, NONE) ROW1("isspacep.const d, " cell ";", PRED, NONE)

__device__ void fill(Table table, int row) {
    ACCESSES("in_global") ACCESSES("in_shared")
    ROW2("mov.b32 d, {a, b};", I32, I16, I16) ROW2("mov.b64 d, {a, b};", I64, I32, I32)
    ROW4("mov.b64 d, {a, b, c, e};", I64, I16, I16, I16, I16)
    ROW1("mov.b32 {_, d}, a;", I16, I32) ROW1("mov.b64 {d, _}, a;", I32, I64)
    ROW1(".reg .b16 s, t, u, v; mov.b64 {s, t, u, v}, a; mov.b64 d, {v, s, u, t};", I64, I64)
    ROW1(".reg .b8 s, t, u, v; mov.b32 {s, t, u, v}, a; mov.b32 d, {v, s, u, t};", I32, I32)
    UNARY("mov.pred", PRED) UNARY("mov.f32", F32) UNARY("mov.f64", F64)
    ROW3("mov.b32 d, a; @c mov.b32 d, b; @!c not.b32 d, d;", I32, I32, I32, PRED)
}
