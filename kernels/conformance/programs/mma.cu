// A warp's matrix instructions: products, dense and sparse, and moves of 8 by 8 matrices.
#include "rows.cuh"

#define PRODUCT(check, name, more, d, a, b, c, A, B, C, E) \
    ANY_ROW(WORDS, check, name more, name " " d "," a "," b "," c more ";", A, B, C, E, 0ull, 0ull)
#define DENSE(check, form, D, NA, NB, A, B, C) \
    PRODUCT(check, "mma.sync.aligned." form, "", R##D(d), R##NA(a), R##NB(b), R##D(c), A, B, C, Bits)
#define EXACT(form, D, NA, NB, A, B, C) DENSE("bits", form, D, NA, NB, A, B, C)
#define SPARSE(form, selector, D, NA, A, B, C, E)                                                     \
    PRODUCT("bits", "mma.sp::ordered_metadata.sync.aligned." form, ", e, " #selector, R##D(d), R##NA(a), \
            R##NA(b), R##D(c), A, B, C, E)
#define WHOLE(shape, types, D, NA, NB)                                                                \
    EXACT(shape ".row.col.s32." types ".s32", D, NA, NB, Bits, Bits, NearLimits)                      \
    EXACT(shape ".row.col.satfinite.s32." types ".s32", D, NA, NB, Bits, Bits, NearLimits)
#define SINGLE_BITS(shape, D, NA, NB)                                                                 \
    EXACT(shape ".row.col.s32.b1.b1.s32.and.popc", D, NA, NB, Bits, Bits, Bits)                       \
    EXACT(shape ".row.col.s32.b1.b1.s32.xor.popc", D, NA, NB, Bits, Bits, Bits)
#define QUARTERS(layouts)                                                                             \
    EXACT("m8n8k4" layouts ".f32.f16.f16.f32", 8, 2, 2, FewF16, FewF16, FewF32)                       \
    EXACT("m8n8k4" layouts ".f16.f16.f16.f16", 4, 2, 2, FewF16, FewF16, FewF16)
#define DOUBLES(form, ND, NA, NB)                                                                     \
    ANY_ROW(DOUBLES, "bits", form, "mma.sync.aligned." form " " R##ND(D) "," R##NA(A) "," R##NB(B) "," R##ND(C) ";", \
            AnyF64, AnyF64, AnyF64, Bits, 0ull, 0ull)

#define IN_TILE(text) ANY_ROW(WORDS, "bits", text, text, Bits, Bits, Bits, Bits, tile + 4 * (threadIdx.x * 11 % 32), 0ull)
#define LOAD(form, N) IN_TILE("ldmatrix.sync.aligned.m8n8" form ".b16 " R##N(d) ",[%1];")
#define STORE(form, N)                                                                                \
    IN_TILE("bar.warp.sync -1; stmatrix.sync.aligned.m8n8" form ".b16 [%1]," R##N(a) "; bar.warp.sync -1;" \
            "ld.v4.b32 " R4(d) ",[%1];")

__global__ void conform(Row* rows) {
    int row = 0;
    EXACT("m16n8k8.row.col.f32.f16.f16.f32", 4, 2, 1, FewF16, FewF16, FewF32)
    EXACT("m16n8k8.row.col.f16.f16.f16.f16", 2, 2, 1, FewF16, FewF16, FewF16)
    EXACT("m16n8k16.row.col.f32.f16.f16.f32", 4, 4, 2, FewF16, FewF16, FewF32)
    EXACT("m16n8k16.row.col.f16.f16.f16.f16", 2, 4, 2, FewF16, FewF16, FewF16)
    EXACT("m16n8k8.row.col.f32.bf16.bf16.f32", 4, 2, 1, FewBF16, FewBF16, FewF32)
    EXACT("m16n8k16.row.col.f32.bf16.bf16.f32", 4, 4, 2, FewBF16, FewBF16, FewF32)
    EXACT("m16n8k4.row.col.f32.tf32.tf32.f32", 4, 2, 1, FewTF32, FewTF32, FewF32)
    EXACT("m16n8k8.row.col.f32.tf32.tf32.f32", 4, 4, 2, FewTF32, FewTF32, FewF32)
    EXACT("m16n8k32.row.col.f32.e4m3.e5m2.f32", 4, 4, 2, FewE4M3, FewE5M2, FewF32)
    EXACT("m16n8k32.row.col.f16.e5m2.e4m3.f16", 2, 4, 2, FewE5M2, FewE4M3, FewF16)
    EXACT("m16n8k16.row.col.f32.e4m3.e4m3.f32", 4, 2, 1, FewE4M3, FewE4M3, FewF32)
    QUARTERS(".row.col") QUARTERS(".row.row") QUARTERS(".col.row") QUARTERS(".col.col")

    DENSE("f32 1e-6", "m16n8k16.row.col.f32.f16.f16.f32", 4, 4, 2, AnyF16, AnyF16, AnyF32)
    DENSE("f16 2e-3", "m16n8k16.row.col.f16.f16.f16.f16", 2, 4, 2, AnyF16, AnyF16, AnyF16)
    DENSE("f32 1e-6", "m16n8k16.row.col.f32.bf16.bf16.f32", 4, 4, 2, AnyBF16, AnyBF16, AnyF32)
    DENSE("f32 1e-6", "m16n8k8.row.col.f32.tf32.tf32.f32", 4, 4, 2, AnyF32, AnyF32, AnyF32)
    DENSE("f32 1e-6", "m16n8k32.row.col.f32.e4m3.e4m3.f32", 4, 4, 2, AnyE4M3, AnyE4M3, AnyF32)

    DOUBLES("m8n8k4.row.col.f64.f64.f64.f64", 2, 1, 1) DOUBLES("m8n8k4.row.col.rz.f64.f64.f64.f64", 2, 1, 1)
    DOUBLES("m8n8k4.row.col.rm.f64.f64.f64.f64", 2, 1, 1) DOUBLES("m8n8k4.row.col.rp.f64.f64.f64.f64", 2, 1, 1)
    DOUBLES("m16n8k4.row.col.f64.f64.f64.f64", 4, 2, 1) DOUBLES("m16n8k8.row.col.f64.f64.f64.f64", 4, 4, 2)
    DOUBLES("m16n8k16.row.col.f64.f64.f64.f64", 4, 8, 4)

    WHOLE("m8n8k16", "s8.u8", 2, 1, 1) WHOLE("m16n8k16", "u8.s8", 4, 2, 1) WHOLE("m16n8k32", "s8.s8", 4, 4, 2)
    WHOLE("m16n8k32", "u8.u8", 4, 4, 2) WHOLE("m8n8k32", "s4.u4", 2, 1, 1) WHOLE("m16n8k32", "u4.s4", 4, 2, 1)
    WHOLE("m16n8k64", "s4.s4", 4, 4, 2)
    SINGLE_BITS("m8n8k128", 2, 1, 1) SINGLE_BITS("m16n8k128", 4, 2, 1) SINGLE_BITS("m16n8k256", 4, 4, 2)

    SPARSE("m16n8k16.row.col.f32.f16.f16.f32", 0, 4, 2, FewF16, FewF16, FewF32, Pairs)
    SPARSE("m16n8k16.row.col.f16.f16.f16.f16", 3, 2, 2, FewF16, FewF16, FewF16, Pairs)
    SPARSE("m16n8k32.row.col.f32.f16.f16.f32", 0, 4, 4, FewF16, FewF16, FewF32, Pairs)
    SPARSE("m16n8k32.row.col.f32.bf16.bf16.f32", 1, 4, 4, FewBF16, FewBF16, FewF32, Pairs)
    SPARSE("m16n8k8.row.col.f32.tf32.tf32.f32", 2, 4, 2, FewTF32, FewTF32, FewF32, Halves)
    SPARSE("m16n8k16.row.col.f32.tf32.tf32.f32", 1, 4, 4, FewTF32, FewTF32, FewF32, Halves)
    SPARSE("m16n8k64.row.col.f32.e4m3.e5m2.f32", 0, 4, 4, FewE4M3, FewE5M2, FewF32, Pairs)
    SPARSE("m16n8k32.row.col.s32.s8.u8.s32", 1, 4, 2, Bits, Bits, Bits, Pairs)
    SPARSE("m16n8k64.row.col.s32.u8.s8.s32", 0, 4, 4, Bits, Bits, Bits, Pairs)
    SPARSE("m16n8k64.row.col.s32.s4.u4.s32", 1, 4, 2, Bits, Bits, Bits, Pairs)
    SPARSE("m16n8k128.row.col.s32.u4.s4.s32", 0, 4, 4, Bits, Bits, Bits, Pairs)

    __shared__ alignas(16) unsigned tile[128];
    for (int i = threadIdx.x; i < 128; i += 32) tile[i] = drawn(1000, i);
    __syncwarp();
    LOAD(".x1", 1) LOAD(".x2", 2) LOAD(".x4", 4) LOAD(".x1.trans", 1) LOAD(".x2.trans", 2) LOAD(".x4.trans", 4)
    STORE(".x1", 1) STORE(".x2", 2) STORE(".x4", 4) STORE(".x1.trans", 1) STORE(".x2.trans", 2) STORE(".x4.trans", 4)
    IN_TILE("movmatrix.sync.aligned.m8n8.trans.b16 d0, a0;")
}

int main() {
    Row* rows = blank_rows();
    conform<<<1, 32>>>(rows);
    print(rows);
}
