// What atomics store and return. Each thread has a cell to itself, so no order matters.
#include "table.cuh"

#define IN_GLOBAL "cvta.to.global.u64 w, in_global; "
#define IN_SHARED "cvta.to.shared.u64 w, in_shared; "
#define GENERIC_GLOBAL "mov.b64 w, in_global; "
#define GENERIC_SHARED "mov.b64 w, in_shared; "

// The cell starts as `a`. The result is what it becomes, provided that `atom` returned `a`.
#define UPDATE(place, space, how, operands, bits, T)                                        \
    ROW3(place "st" space bits " [w], a; atom" space how " d, [w], " operands "; xor" bits  \
               " a, a, d; ld" space bits " d, [w]; xor" bits " d, d, a;", T, T, T, T)

#define ATOM(place, space, how, bits, T) UPDATE(place, space, how, "b", bits, T)

#define RED(place, space, how, bits, T) \
    ROW2(place "st" space bits " [w], a; red" space how " [w], b; ld" space bits " d, [w];", T, T, T)

#define INTEGERS(form, place, space, width, T)                                                     \
    form(place, space, ".add.u" width, ".b" width, T) form(place, space, ".and.b" width, ".b" width, T) \
    form(place, space, ".or.b" width, ".b" width, T) form(place, space, ".xor.b" width, ".b" width, T)  \
    form(place, space, ".min.u" width, ".b" width, T) form(place, space, ".min.s" width, ".b" width, T) \
    form(place, space, ".max.u" width, ".b" width, T) form(place, space, ".max.s" width, ".b" width, T)

#define FLOATS(form, place, space)                                                                 \
    form(place, space, ".add.f32", ".b32", F32) form(place, space, ".add.f64", ".b64", F64)        \
    form(place, space, ".add.noftz.f16", ".b16", F16) form(place, space, ".add.noftz.f16x2", ".b32", F16X2) \
    form(place, space, ".add.noftz.bf16", ".b16", BF16) form(place, space, ".add.noftz.bf16x2", ".b32", BF16X2)

#define ARITHMETIC(form, place, space)                                                             \
    INTEGERS(form, place, space, "32", I32) INTEGERS(form, place, space, "64", I64)                \
    form(place, space, ".add.s32", ".b32", I32) form(place, space, ".inc.u32", ".b32", I32)        \
    form(place, space, ".dec.u32", ".b32", I32) FLOATS(form, place, space)

#define EVERYTHING(place, space)                                                                   \
    ARITHMETIC(ATOM, place, space) ARITHMETIC(RED, place, space)                                   \
    ATOM(place, space, ".exch.b32", ".b32", I32) ATOM(place, space, ".exch.b64", ".b64", I64)      \
    UPDATE(place, space, ".cas.b16", "b, c", ".b16", I16)                                          \
    UPDATE(place, space, ".cas.b32", "b, c", ".b32", I32)                                          \
    UPDATE(place, space, ".cas.b64", "b, c", ".b64", I64)

#define ORDERED(order) ATOM(GENERIC_GLOBAL, "", order ".add.u32", ".b32", I32)

#define VECTOR(how, part, bits, T)                                                                 \
    ROW2(IN_GLOBAL ".reg " part " u, v; mov" bits " {u, v}, b; st.global" bits " [w], a; "         \
         "atom.global" how " {u, v}, [w], {u, v}; mov" bits " d, {u, v}; xor" bits " a, a, d; "    \
         "ld.global" bits " d, [w]; xor" bits " d, d, a;", T, T, T)

__device__ void fill(Table table, int row) {
    EVERYTHING(IN_GLOBAL, ".global") EVERYTHING(IN_SHARED, ".shared")
    FLOATS(ATOM, GENERIC_GLOBAL, "") FLOATS(ATOM, GENERIC_SHARED, "")
    ORDERED(".relaxed.cta") ORDERED(".acquire.gpu") ORDERED(".release.sys") ORDERED(".acq_rel.gpu")
    VECTOR(".add.v2.f32", ".b32", ".b64", F32X2) VECTOR(".add.noftz.v2.f16", ".b16", ".b32", F16X2)
    VECTOR(".min.noftz.v2.f16", ".b16", ".b32", F16X2) VECTOR(".max.noftz.v2.bf16", ".b16", ".b32", BF16X2)
}
