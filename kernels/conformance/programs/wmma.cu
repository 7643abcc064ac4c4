// `wmma`. PTX calls its fragments opaque, but programs look into them, so their layout is held too.
#include "rows.cuh"

constexpr int kTileWords = 2048;

#define LOAD(part, form, N, stride)                                                                   \
    ANY_ROW(WORDS, "bits", "load." part form, "wmma.load." part ".sync.aligned" form " " R##N(d) ",[%1]" stride ";", \
            Bits, Bits, Bits, Bits, source, 0ull)
#define LOADS(part, form, N) LOAD(part, ".row" form, N, ",32") LOAD(part, ".col" form, N, "")
#define STORE(form, N)                                                                                \
    ANY_ROW(WORDS, "bits", "store" form, "bar.warp.sync -1; wmma.store.d.sync.aligned" form " [%1]," R##N(a) ";" \
            "bar.warp.sync -1; ld.v4.b32 " R4(d) ",[%2]; ld.v4.b32 " UPPER(d) ",[%2+16]; bar.warp.sync -1;", \
            Bits, Bits, Bits, Bits, tile, tile + threadIdx.x * 8)
// Some fragments hold each element twice, so the factors come from memory.
#define PRODUCT(la, lb, shape, in, types, ND, NA, NB, NC, A, C)                                       \
    for (int i = 0; i < 16; ++i) tile[threadIdx.x * 16 + i] = word(A, row, threadIdx.x * 16 + i);     \
    ANY_ROW(WORDS, "bits", "mma" la lb shape types,                                                   \
            "bar.warp.sync -1; wmma.load.a.sync.aligned" la shape in " " R##NA(a) ",[%1];"            \
            "wmma.load.b.sync.aligned" lb shape in " " R##NB(b) ",[%1+1024];"                         \
            "wmma.mma.sync.aligned" la lb shape types " " R##ND(d) "," R##NA(a) "," R##NB(b) "," R##NC(c) ";" \
            "bar.warp.sync -1;", Bits, Bits, C, Bits, tile, 0ull)

#define SHAPE(shape, WIDE_A, WIDE_B, BYTE_A, BYTE_B)                                                  \
    LOADS("a", shape ".f16", 8) LOADS("b", shape ".f16", 8)                                           \
    LOADS("a", shape ".bf16", WIDE_A) LOADS("b", shape ".bf16", WIDE_B)                               \
    LOADS("a", shape ".s8", BYTE_A) LOADS("b", shape ".u8", BYTE_B)                                   \
    LOADS("c", shape ".f16", 4) LOADS("c", shape ".f32", 8) LOADS("c", shape ".s32", 8)               \
    STORE(".row" shape ".f32", 8) STORE(".col" shape ".f16", 4) STORE(".col" shape ".s32", 8)         \
    PRODUCT(".row", ".col", shape, ".f16", ".f32.f32", 8, 8, 8, 8, FewF16, FewF32)                    \
    PRODUCT(".col", ".row", shape, ".f16", ".f16.f16", 4, 8, 8, 4, FewF16, FewF16)                    \
    PRODUCT(".row", ".row", shape, ".f16", ".f32.f16", 8, 8, 8, 4, FewF16, FewF16)                    \
    PRODUCT(".col", ".col", shape, ".bf16", ".f32.bf16.bf16.f32", 8, WIDE_A, WIDE_B, 8, FewBF16, FewF32) \
    PRODUCT(".row", ".row", shape, ".s8", ".s32.s8.s8.s32.satfinite", 8, BYTE_A, BYTE_B, 8, Bits, NearLimits)

__global__ void conform(Row* rows, const unsigned* source) {
    __shared__ alignas(32) unsigned tile[512];
    int row = 0;
    SHAPE(".m16n16k16", 4, 4, 2, 2) SHAPE(".m32n8k16", 8, 2, 4, 1) SHAPE(".m8n32k16", 2, 8, 1, 4)
    LOADS("a", ".m16n16k8.tf32", 4) LOADS("b", ".m16n16k8.tf32", 4) LOADS("c", ".m16n16k8.f32", 8)
    PRODUCT(".row", ".row", ".m16n16k8", ".tf32", ".f32.tf32.tf32.f32", 8, 4, 4, 8, FewTF32, FewF32)
    LOAD("a", ".row.m8n8k32.s4", 1, ",64") LOAD("b", ".col.m8n8k32.u4", 1, "") LOADS("c", ".m8n8k32.s32", 2)
    PRODUCT(".row", ".col", ".m8n8k32", ".s4", ".s32.s4.s4.s32", 2, 1, 1, 2, Bits, Bits)
    LOAD("a", ".row.m8n8k128.b1", 1, ",256") LOAD("b", ".col.m8n8k128.b1", 1, "")
    ANY_ROW(WORDS, "bits", "mma.and.popc",
            "wmma.mma.and.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32 {d0,d1},{a0},{b0},{c0,c1};",
            Bits, Bits, Bits, Bits, 0ull, 0ull)
    ANY_ROW(DOUBLES, "bits", "load.f64",
            "wmma.load.a.sync.aligned.col.m8n8k4.f64 {D0},[%1]; wmma.load.b.sync.aligned.row.m8n8k4.f64 {D1},[%1];"
            "wmma.load.c.sync.aligned.col.m8n8k4.f64 {D2,D3},[%1];", Bits, Bits, Bits, Bits, source, 0ull)
    ANY_ROW(DOUBLES, "bits", "mma.f64",
            "wmma.mma.sync.aligned.row.col.m8n8k4.rp.f64.f64.f64.f64 {D0,D1},{A0},{B0},{C0,C1};",
            AnyF64, AnyF64, AnyF64, Bits, 0ull, 0ull)
}

int main() {
    Row* rows = blank_rows();
    conform<<<1, 32>>>(rows, drawn_words(Bits, 1000, kTileWords));
    print(rows);
}
