// Bulk copies, with and without tensor maps, and the barriers that count their bytes.
#include "rows.cuh"
#include <cuda.h>
#include <string>

constexpr int kTileWords = 1024, kTensorWords = 2048;

struct Corner {
    int at[5];
};

__shared__ alignas(1024) unsigned tile[kTileWords];
__shared__ u64 barrier;

__device__ unsigned in_shared(const void* address) { return __cvta_generic_to_shared(address); }

__device__ void begin(Draw how) {
    for (int i = 0; i < kTileWords; ++i) tile[i] = word(how, 7, i);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(in_shared(&barrier)) : "memory");
}

__device__ void await(int bytes, unsigned* out) {
    asm volatile("{ .reg .pred p; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 "again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }"
                 ::"r"(in_shared(&barrier)), "r"(bytes) : "memory");
    for (int i = 0; i < kTileWords; ++i) out[i] = tile[i];
}

#define COPY(text)                                                                                    \
    asm volatile(text ::"r"(in_shared(tile) + start), "l"(map), "r"(in_shared(&barrier)), "r"(corner.at[0]), \
                 "r"(corner.at[1]), "r"(corner.at[2]), "r"(corner.at[3]), "r"(corner.at[4]) : "memory")
#define LOAD(rank, at) COPY("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " at "], [%2];")
#define AWAIT_STORES "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"

__device__ void load_with(const CUtensorMap* map, int rank, Corner corner, int start) {
    if (rank == 1) LOAD("1d", "{%3}");
    if (rank == 2) LOAD("2d", "{%3, %4}");
    if (rank == 3) LOAD("3d", "{%3, %4, %5}");
    if (rank == 5) LOAD("5d", "{%3, %4, %5, %6, %7}");
}

__global__ void load(const __grid_constant__ CUtensorMap map, int rank, Corner corner, int start, int bytes, unsigned* out) {
    begin(Bits);
    load_with(&map, rank, corner, start);
    await(bytes, out);
}

__global__ void store(const CUtensorMap* map, Corner corner, int how, Draw values) {
    const int start = 0;
    begin(values);
#define REDUCE(name) COPY("cp.reduce.async.bulk.tensor.2d.global.shared::cta." name ".bulk_group [%1, {%3, %4}], [%0];" AWAIT_STORES)
    if (how == 0) COPY("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%3, %4}], [%0];" AWAIT_STORES);
    if (how == 1) REDUCE("add");
    if (how == 2) REDUCE("min");
    if (how == 3) REDUCE("xor");
    if (how == 4) REDUCE("inc");
}

// Makes a map on the device, as Triton does.
__global__ void build(CUtensorMap* map, const unsigned* tensor, unsigned* out) {
    __shared__ alignas(128) unsigned draft[32];
    draft[threadIdx.x] = 0;
    __syncwarp();
#define SET(field, rest) "tensormap.replace.tile." field ".shared::cta.b1024" rest ";"
    if (threadIdx.x == 0) {
        asm volatile(SET("global_address", ".b64 [%0], %1") SET("rank", ".b32 [%0], 1") SET("box_dim", ".b32 [%0], 0, 16")
                     SET("box_dim", ".b32 [%0], 1, 8") SET("global_dim", ".b32 [%0], 0, 20") SET("global_dim", ".b32 [%0], 1, 9")
                     SET("global_stride", ".b64 [%0], 0, 96") SET("element_stride", ".b32 [%0], 0, 1")
                     SET("element_stride", ".b32 [%0], 1, 1") SET("elemtype", ".b32 [%0], 7")
                     SET("interleave_layout", ".b32 [%0], 0") SET("swizzle_mode", ".b32 [%0], 2") SET("fill_mode", ".b32 [%0], 0")
                     ::"r"(in_shared(draft)), "l"(tensor) : "memory");
    }
    __syncwarp();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
                 "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map), "r"(in_shared(draft)) : "memory");
    __syncwarp();
    if (threadIdx.x != 0) return;
    begin(Bits);
    load_with(map, 2, {{8, 3}}, 0);
    await(512, out);
}

#define PLAIN(name) asm volatile("cp" name " [%0], [%1], 256;" AWAIT_STORES ::"l"(tensor + 64 * part++), "r"(in_shared(tile)) : "memory");
#define COMBINE(name) PLAIN(".reduce.async.bulk.global.shared::cta.bulk_group." name)

__global__ void flat(unsigned* tensor, unsigned* out) {
    begin(AnyF16);
    asm volatile("cp.async.bulk.prefetch.L2.global [%1], 64;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 80, [%2];"
                 ::"r"(in_shared(tile + 4)), "l"(tensor + 1500), "r"(in_shared(&barrier)) : "memory");
    await(80, out);
    int part = 0;
    PLAIN(".async.bulk.global.shared::cta.bulk_group")
    COMBINE("add.u32") COMBINE("add.u64") COMBINE("add.f32") COMBINE("add.f64") COMBINE("add.noftz.f16")
    COMBINE("add.noftz.bf16") COMBINE("min.s32") COMBINE("max.u64") COMBINE("max.f16") COMBINE("min.bf16")
    COMBINE("inc.u32") COMBINE("dec.u32") COMBINE("and.b32") COMBINE("or.b64") COMBINE("xor.b32")
}

// Steps through the phases of a barrier, and notes what each wait says.
__global__ void phases(unsigned* out) {
#define SEE(test) test "selp.u32 n, 1, 0, p; st.u32 [w], n; add.u64 w, w, 4;"
#define PARITIES SEE("mbarrier.test_wait.parity.shared.b64 p, [%1], 0;") SEE("mbarrier.test_wait.parity.shared.b64 p, [%1], 1;")
    asm volatile("{ .reg .pred p; .reg .b32 n; .reg .b64 w, s; mov.b64 w, %0; mbarrier.init.shared.b64 [%1], 4;" PARITIES
                 "mbarrier.arrive.noComplete.shared.b64 s, [%1], 2; mbarrier.pending_count.b64 n, s; st.u32 [w], n; add.u64 w, w, 4;"
                 "mbarrier.expect_tx.relaxed.cta.shared.b64 [%1], 48; mbarrier.arrive.shared.b64 _, [%1];"
                 "mbarrier.arrive_drop.shared.b64 s, [%1];" PARITIES SEE("mbarrier.test_wait.shared.b64 p, [%1], s;")
                 "mbarrier.complete_tx.relaxed.cta.shared.b64 [%1], 48;" PARITIES SEE("mbarrier.test_wait.shared.b64 p, [%1], s;")
                 "mbarrier.arrive.shared.b64 _, [%1], 3;" PARITIES "mbarrier.inval.shared.b64 [%1]; }"
                 ::"l"(out), "r"(in_shared(&barrier)) : "memory");
}

struct Shape {
    CUtensorMapDataType type;
    std::vector<cuuint64_t> size, strides;
    std::vector<cuuint32_t> box, steps = {1, 1, 1, 1, 1};
    CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
    CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
};

CUtensorMap encoded(Shape shape, void* tensor) {
    void* encode;
    need(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault), "finding the driver");
    CUtensorMap map;
    shape.strides.push_back(0);
    need(((decltype(&cuTensorMapEncodeTiled))encode)(&map, shape.type, shape.size.size(), tensor, shape.size.data(),
             shape.strides.data(), shape.box.data(), shape.steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, shape.swizzle,
             CU_TENSOR_MAP_L2_PROMOTION_NONE, shape.fill), "encoding");
    return map;
}

void loads(std::string label, Shape shape, Corner corner, int bytes, int start = 0) {
    unsigned* out = drawn_words(Bits, 0, kTileWords);
    load<<<1, 1>>>(encoded(shape, drawn_words(AnyF32, 1, kTensorWords)), shape.size.size(), corner, start, bytes, out);
    print(("bits load " + label).c_str(), out, kTileWords);
}

void stores(std::string label, Shape shape, Corner corner, int how, Draw values = Bits) {
    unsigned* tensor = drawn_words(values, 1, kTensorWords);
    store<<<1, 1>>>(on_device(std::vector<CUtensorMap>{encoded(shape, tensor)}), corner, how, values);
    print(("bits store " + label).c_str(), tensor, kTensorWords);
}

#define TYPE(name) CU_TENSOR_MAP_DATA_TYPE_##name
#define BY(bytes) {1, 1}, CU_TENSOR_MAP_SWIZZLE_##bytes
#define NANS BY(NONE), CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA

int main() {
    unsigned *tensor = drawn_words(AnyF16, 1, kTensorWords), *out = drawn_words(Bits, 0, kTileWords);
    flat<<<1, 1>>>(tensor, out);
    print("bits a flat load", out, kTileWords), print("bits flat stores", tensor, kTensorWords);
    phases<<<1, 1>>>(out);
    print("bits phases", out, 11);
    build<<<1, 32>>>(on_device(std::vector<CUtensorMap>(1)), tensor, out);
    print("bits a map made on the device", out, kTileWords);

    loads("1d", {TYPE(UINT8), {70}, {}, {96}}, {{-16}}, 96);
    loads("2d", {TYPE(UINT16), {37, 9}, {96}, {24, 8}}, {{16, -2}}, 384);
    loads("3d", {TYPE(UINT64), {5, 4, 6}, {64, 512}, {4, 3, 2}}, {{2, 2, 1}}, 192);
    loads("5d", {TYPE(INT32), {8, 3, 3, 3, 3}, {32, 96, 288, 864}, {4, 2, 2, 2, 2}}, {{4, 1, 2, 0, -1}}, 256);
    loads("in steps", {TYPE(UINT32), {16, 20, 4}, {64, 1280}, {8, 7, 4}, {1, 3, 2}}, {{4, 1, 0}}, 192);
    loads("swizzled by 32", {TYPE(FLOAT16), {64, 30}, {128}, {16, 20}, BY(32B)}, {{8, 1}}, 640);
    loads("swizzled by 64", {TYPE(FLOAT16), {64, 30}, {128}, {32, 20}, BY(64B)}, {{40, 1}}, 1280);
    loads("swizzled by 128", {TYPE(FLOAT16), {80, 30}, {160}, {64, 12}, BY(128B)}, {{8, 20}}, 1536);
    loads("off the pattern", {TYPE(FLOAT16), {80, 30}, {160}, {64, 12}, BY(128B)}, {{8, 2}}, 1536, 384);
    loads("narrower than its swizzle", {TYPE(FLOAT16), {80, 30}, {160}, {16, 12}, BY(128B)}, {{8, 2}}, 384);
    loads("f16 with NaNs", {TYPE(FLOAT16), {5, 3}, {32}, {8, 4}, NANS}, {}, 64);
    loads("bf16 with NaNs", {TYPE(BFLOAT16), {5, 3}, {32}, {8, 4}, NANS}, {}, 64);
    loads("f32 with NaNs", {TYPE(FLOAT32), {5, 3}, {32}, {8, 4}, NANS}, {}, 128);
    loads("f64 with NaNs", {TYPE(FLOAT64), {3, 3}, {32}, {4, 4}, NANS}, {}, 128);
    loads("tf32", {TYPE(TFLOAT32), {32, 60}, {128}, {32, 32}, NANS}, {{0, 29}}, 4096);

    stores("2d", {TYPE(UINT16), {37, 9}, {96}, {24, 8}}, {{16, 3}}, 0);
    stores("swizzled", {TYPE(UINT32), {40, 20}, {160}, {32, 12}, BY(128B)}, {{4, 10}}, 0);
    stores("tf32", {TYPE(TFLOAT32), {16, 9}, {64}, {8, 8}}, {}, 0, AnyF32);
    stores("add.f32", {TYPE(FLOAT32), {14, 9}, {64}, {8, 8}}, {{8, 2}}, 1, AnyF32);
    stores("add.f16", {TYPE(FLOAT16), {16, 9}, {64}, {16, 8}, BY(32B)}, {}, 1, AnyF16);
    stores("min.s32", {TYPE(INT32), {16, 9}, {64}, {8, 8}}, {}, 2);
    stores("min.bf16", {TYPE(BFLOAT16), {16, 9}, {64}, {8, 8}}, {}, 2, AnyBF16);
    stores("xor", {TYPE(UINT64), {8, 9}, {64}, {4, 8}}, {}, 3);
    stores("inc", {TYPE(UINT32), {16, 9}, {64}, {8, 8}}, {}, 4);
}
