// The products of a warpgroup, with each layout of their factors in shared memory.
#include "rows.cuh"

constexpr int kTileWords = 4096;
enum Swizzle : u64 { None, By128, By64, By32 };

__shared__ alignas(1024) unsigned tile[kTileWords];

__device__ __noinline__ u64 described(int start, u64 leading, u64 stride, Swizzle swizzle, u64 base = 0) {
    const u64 address = __cvta_generic_to_shared(tile) + start;
    return (address & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base << 49 | u64(swizzle) << 62;
}

__device__ __noinline__ void refill(Draw how) {
    __syncthreads();
    for (int i = threadIdx.x; i < kTileWords; i += 128) tile[i] = word(how, 1000 + how, i);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
}

#define PRODUCT(check, form, operands, A, C, E, a, b)                                                 \
    ANY_ROW(WORDS, check, form " " operands " " #a " " #b,                                            \
            "wgmma.fence.sync.aligned; wgmma.mma_async" form " " operands ";"                         \
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;", A, A, C, E, described a, described b)
#define PLAIN (0, 128, 256, None)
#define OTHER (4096, 256, 512, None)
#define DENSE(check, form, operands, A, C) PRODUCT(check, ".sync.aligned" form, operands, A, C, Bits, PLAIN, OTHER)
#define SPARSE(form, operands, A, C, E, b) PRODUCT("bits", ".sp.sync.aligned" form, operands, A, C, E, PLAIN, b)
#define LAID_OUT(transposed, a, b)                                                                    \
    PRODUCT("bits", ".sync.aligned.m64n16k16.f32.f16.f16", R8(d) ",%1,%2,1,1,1," transposed, FewF16, FewF32, Bits, a, b)
#define BOTH_WAYS(a, b) LAID_OUT("0,0", a, b) LAID_OUT("1,1", a, b)

__global__ void conform(Row* rows) {
    int row = 0;
    refill(FewF16);
    BOTH_WAYS(PLAIN, OTHER)
    BOTH_WAYS((0, 512, 256, By32), (8192, 1024, 512, By32))
    BOTH_WAYS((0, 1024, 512, By64), (8192 + 32, 2048, 1024, By64))
    BOTH_WAYS((0, 2048, 1024, By128), (8192 + 96, 4096, 2048, By128))
    LAID_OUT("0,0", (128, 16, 1024, By128), (8192 + 384, 16, 1024, By128))
    LAID_OUT("0,0", (128, 16, 1024, By128, 1), (8192 + 384, 16, 1024, By128, 3))
    DENSE("bits", ".m64n16k16.f32.f16.f16", R8(d) ",%1,%2,0,-1,1,0,1", FewF16, FewF32)
    DENSE("bits", ".m64n32k16.f16.f16.f16", R8(d) "," R4(a) ",%2,1,1,-1,0", FewF16, FewF16)
    SPARSE(".m64n16k32.f32.f16.f16", R8(d) ",%1,%2,e,1,1,1,1,0,0", FewF16, FewF32, Pairs, OTHER)
    SPARSE(".m64n16k32.f32.f16.f16", R8(d) ",%1,%2,e,0,1,1,1,1,1", FewF16, FewF32, Pairs, OTHER)
    SPARSE(".m64n8k32.f32.f16.f16", R4(d) "," R4(a) ",%2,e,0,1,1,1,0", FewF16, FewF32, Pairs, (0, 16, 1024, By128))
    refill(FewBF16);
    DENSE("bits", ".m64n8k16.f32.bf16.bf16", R4(d) "," R4(a) ",%2,1,1,1,1", FewBF16, FewF32)
    refill(FewTF32);
    DENSE("bits", ".m64n16k8.f32.tf32.tf32", R8(d) ",%1,%2,1,1,1", FewTF32, FewF32)
    DENSE("bits", ".m64n16k8.f32.tf32.tf32", R8(d) "," R4(a) ",%2,1,1,1", FewTF32, FewF32)
    SPARSE(".m64n16k16.f32.tf32.tf32", R8(d) ",%1,%2,e,1,1,1,1", FewTF32, FewF32, Halves, OTHER)
    refill(FewE4M3);
    DENSE("bits", ".m64n16k32.f32.e5m2.e4m3", R8(d) "," R4(a) ",%2,1,1,1", FewE5M2, FewF32)
    DENSE("bits", ".m64n16k32.f16.e4m3.e4m3", R4(d) ",%1,%2,1,1,1", FewE4M3, FewF16)
    SPARSE(".m64n16k64.f32.e4m3.e4m3", R8(d) ",%1,%2,e,0,1,1,1", FewE4M3, FewF32, Pairs, OTHER)
    refill(Bits);
    DENSE("bits", ".m64n16k32.s32.s8.u8", R8(d) ",%1,%2,1", Bits, Bits)
    DENSE("bits", ".m64n16k32.satfinite.s32.u8.s8", R8(d) "," R4(a) ",%2,1", Bits, NearLimits)
    DENSE("bits", ".m64n16k256.s32.b1.b1.and.popc", R8(d) ",%1,%2,1", Bits, Bits)
    SPARSE(".m64n16k64.s32.s8.s8", R8(d) "," R4(a) ",%2,e,0,1", Bits, Bits, Pairs, (0, 16, 512, By64))
    refill(AnyF16);
    DENSE("f32 1e-6", ".m64n16k16.f32.f16.f16", R8(d) ",%1,%2,1,1,1,0,0", AnyF16, AnyF32)
    refill(AnyE4M3);
    DENSE("f32 1e-3", ".m64n16k32.f32.e4m3.e4m3", R8(d) ",%1,%2,1,1,1", AnyE4M3, AnyF32)
}

__global__ void __maxnreg__(64) yield_registers(unsigned* out) {
    const unsigned kept = out[threadIdx.x];
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;" ::: "memory");
    out[threadIdx.x] = ~kept;
}

int main() {
    unsigned* words = drawn_words(Bits, 0, 128);
    yield_registers<<<1, 128>>>(words);
    print("bits setmaxnreg", words, 128);
    Row* rows = blank_rows();
    conform<<<1, 128>>>(rows);
    print(rows);
}
