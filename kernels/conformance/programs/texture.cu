// Textures and surfaces: each geometry, format, address mode and filter.
#include "rows.cuh"
#include <string>

constexpr int kThreads = 128, kWidth = 8, kHeight = 5, kDepth = 3;

enum Geometry { Buffer, Pitched, Line, Plane, Volume, Lines, Planes, Gathered, Shifted, Cube };

// Half of the coordinates are multiples of a quarter, where ties and edges lie.
__device__ float coordinate(int axis, float size, bool is_normalised) {
    const unsigned noise = drawn(axis, threadIdx.x) % 4096;
    const float at = threadIdx.x % 2 ? (noise / 2048.0f - 0.5f) * size * 1.1f : int(noise % int(12 * size)) / 4.0f - size;
    return is_normalised ? at / size : at;
}

#define FETCH(name, at)                                                                               \
    asm volatile(name " {%0, %1, %2, %3}, [%4, " at ";" : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]) \
                 : "l"(texture), "f"(x), "f"(y), "f"(z), "r"(int(threadIdx.x % 4)), "r"(int(threadIdx.x) - 4))

__global__ void sample(cudaTextureObject_t texture, Geometry geometry, bool is_normalised, unsigned* out) {
    const float x = coordinate(0, kWidth, is_normalised), y = coordinate(1, kHeight, is_normalised),
                z = coordinate(2, kDepth, is_normalised);
    unsigned* d = out + 4 * threadIdx.x;
    if (geometry == Buffer) FETCH("tex.1d.v4.u32.s32", "{%9}]");
    if (geometry == Line) FETCH("tex.1d.v4.u32.f32", "{%5}]");
    if (geometry == Plane || geometry == Pitched) FETCH("tex.2d.v4.u32.f32", "{%5, %6}]");
    if (geometry == Volume) FETCH("tex.3d.v4.u32.f32", "{%5, %6, %7, %7}]");
    if (geometry == Lines) FETCH("tex.a1d.v4.u32.f32", "{%8, %5}]");
    if (geometry == Planes) FETCH("tex.a2d.v4.u32.f32", "{%8, %5, %6, %6}]");
    if (geometry == Cube) {
        const float x = coordinate(0, kWidth, false) - 4, y = coordinate(1, kWidth, false) - 4, z = coordinate(2, kWidth, false) - 4;
        FETCH("tex.cube.v4.u32.f32", "{%5, %6, %7, %7}]");
    }
    if (geometry == Gathered) FETCH("tld4.g.2d.v4.u32.f32", "{%5, %6}]");
    if (geometry == Shifted) FETCH("tex.level.2d.v4.u32.f32", "{%5, %6}], 0f00000000, {-1, 2}");
}

__global__ void query(cudaTextureObject_t texture, cudaSurfaceObject_t surface, unsigned* out) {
#define QUERY(name, of) asm volatile(name ".b32 %0, [%1];" : "=r"(*out++) : "l"(of));
    QUERY("txq.width", texture) QUERY("txq.height", texture) QUERY("txq.depth", texture)
    QUERY("suq.width", surface) QUERY("suq.height", surface) QUERY("suq.depth", surface)
}

__global__ void touch(cudaSurfaceObject_t plane, cudaSurfaceObject_t volume, cudaSurfaceObject_t planes, unsigned* out) {
    const int x = threadIdx.x % 16 - 4, y = threadIdx.x / 16 - 1;
    out += 6 * threadIdx.x;
    out[0] = surf2Dread<unsigned>(plane, 4 * x, y, cudaBoundaryModeZero);
    out[1] = surf2Dread<unsigned>(plane, 4 * x, y, cudaBoundaryModeClamp);
    out[2] = surf2Dread<unsigned char>(plane, 3 * x, y, cudaBoundaryModeZero);
    out[3] = surf2Dread<uint2>(plane, 8 * x, y, cudaBoundaryModeClamp).y;
    out[4] = surf3Dread<ushort2>(volume, 4 * x, y, x & 3, cudaBoundaryModeZero).y;
    out[5] = surf2DLayeredread<unsigned>(planes, 4 * (x & 7), 2, y & 1);
    __syncthreads();
    surf2Dwrite(unsigned(threadIdx.x), plane, 4 * x, y, cudaBoundaryModeZero);
    asm volatile("sured.b.add.3d.u32.trap [%0, {%1, 1, 2, 0}], %2;" ::"l"(volume), "r"(4 * (x & 7)), "r"(y) : "memory");
}

struct Format {
    cudaChannelFormatDesc channels;
    Draw values;
    int bytes() const { return (channels.x + channels.y + channels.z + channels.w) / 8; }
};

cudaMemcpy3DParms whole(cudaExtent extent) {
    cudaMemcpy3DParms copy = {};
    copy.extent = {extent.width, extent.height ? extent.height : 1, extent.depth ? extent.depth : 1};
    copy.kind = cudaMemcpyDefault;
    return copy;
}

cudaResourceDesc resource(Geometry geometry, Format format) {
    cudaResourceDesc made = {};
    unsigned* words = drawn_words(format.values, 5, 1024);
    if (geometry == Buffer) {
        made.resType = cudaResourceTypeLinear;
        made.res.linear = {words, format.channels, size_t(100 * format.bytes())};
    } else if (geometry == Pitched) {
        made.resType = cudaResourceTypePitch2D;
        made.res.pitch2D = {words, format.channels, kWidth, kHeight, 160};
    } else {
        const bool is_layered = geometry == Lines || geometry == Planes;
        cudaExtent extent = {kWidth, size_t(geometry == Line || geometry == Lines ? 0 : kHeight),
                             size_t(is_layered || geometry == Volume ? kDepth : 0)};
        int use = geometry == Gathered ? cudaArrayTextureGather : cudaArraySurfaceLoadStore;
        if (geometry == Cube) extent = {kWidth, kWidth, 6}, use |= cudaArrayCubemap;
        need(cudaMalloc3DArray(&made.res.array.array, &format.channels, extent, use | is_layered * cudaArrayLayered), "an array");
        cudaMemcpy3DParms copy = whole(extent);
        copy.srcPtr = {words, size_t(kWidth * format.bytes()), kWidth, copy.extent.height};
        copy.dstArray = made.res.array.array;
        need(cudaMemcpy3D(&copy), "a copy");
    }
    return made;
}

enum Option { Linear = 1, NormalCoordinates = 2, NormalValues = 4 };

cudaTextureObject_t texture_of(Geometry geometry, Format format, cudaTextureAddressMode mode, int options) {
    cudaTextureDesc sampling = {};
    sampling.addressMode[0] = sampling.addressMode[1] = sampling.addressMode[2] = mode;
    sampling.filterMode = options & Linear ? cudaFilterModeLinear : cudaFilterModePoint;
    sampling.readMode = options & NormalValues ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
    sampling.normalizedCoords = (options & NormalCoordinates) != 0;
    for (int i = 0; i < 4; ++i) sampling.borderColor[i] = 0.25f * (i + 1);
    const cudaResourceDesc from = resource(geometry, format);
    cudaTextureObject_t texture;
    need(cudaCreateTextureObject(&texture, &from, &sampling, nullptr), "a texture");
    return texture;
}

void samples(std::string label, Geometry geometry, Format format, cudaTextureAddressMode mode, int options) {
    unsigned* out = drawn_words(Bits, 0, 4 * kThreads);
    sample<<<1, kThreads>>>(texture_of(geometry, format, mode, options), geometry, options & NormalCoordinates, out);
    print(((options & Linear ? "f32 0.01 " : "bits ") + label).c_str(), out, 4 * kThreads);
}

cudaSurfaceObject_t surface_of(const cudaResourceDesc& from) {
    cudaSurfaceObject_t surface;
    need(cudaCreateSurfaceObject(&surface, &from), "a surface");
    return surface;
}

void print(const char* label, const cudaResourceDesc& from, cudaExtent extent) {
    cudaMemcpy3DParms copy = whole(extent);
    copy.srcArray = from.res.array.array;
    copy.dstPtr = {drawn_words(Bits, 0, 1024), 4 * kWidth, kWidth, kHeight};
    need(cudaMemcpy3D(&copy), "a copy");
    print(label, copy.dstPtr.ptr, kWidth * kHeight * copy.extent.depth);
}

#define OF(type, values) (Format{cudaCreateChannelDesc<type>(), values})
#define ROW(geometry, format, mode, options) samples(#geometry " " #format " " #mode " " #options, geometry, format, cudaAddressMode##mode, options);
#define FILTERS(geometry, format, mode, options) ROW(geometry, format, mode, options) ROW(geometry, format, mode, Linear | options)
#define MODES(geometry, format)                                                                       \
    FILTERS(geometry, format, Clamp, 0) FILTERS(geometry, format, Border, 0) FILTERS(geometry, format, Wrap, NormalCoordinates) \
    FILTERS(geometry, format, Mirror, NormalCoordinates) FILTERS(geometry, format, Border, NormalCoordinates)

int main() {
    const Format floats = OF(float4, AnyF32), one = OF(float, AnyF32), halves = {cudaCreateChannelDescHalf2(), AnyF16};
    MODES(Line, floats) MODES(Plane, floats) MODES(Volume, one)
    FILTERS(Plane, floats, Wrap, 0) FILTERS(Plane, floats, Mirror, 0) FILTERS(Pitched, floats, Clamp, NormalCoordinates)
    FILTERS(Lines, floats, Clamp, 0) FILTERS(Planes, floats, Border, 0) FILTERS(Shifted, floats, Clamp, 0)
    FILTERS(Plane, halves, Border, 0) ROW(Gathered, floats, Clamp, 0) ROW(Gathered, floats, Border, NormalCoordinates)
    ROW(Buffer, floats, Clamp, 0) ROW(Buffer, OF(short2, Bits), Border, 0) ROW(Buffer, OF(uchar4, Bits), Wrap, NormalValues)
    ROW(Plane, OF(int, Bits), Clamp, 0) ROW(Plane, OF(uint2, Bits), Border, 0) ROW(Plane, OF(char4, Bits), Clamp, 0)
    FILTERS(Plane, OF(char4, Bits), Clamp, NormalValues) FILTERS(Plane, OF(uchar2, Bits), Border, NormalValues)
    FILTERS(Plane, OF(short2, Bits), Clamp, NormalValues) FILTERS(Plane, OF(ushort4, Bits), Clamp, NormalValues)
    MODES(Cube, one)

    const Format words = OF(unsigned, Bits);
    const cudaResourceDesc plane = resource(Plane, words), volume = resource(Volume, words);
    unsigned* out = drawn_words(Bits, 0, 6 * kThreads);
    query<<<1, 1>>>(texture_of(Volume, floats, cudaAddressModeClamp, 0), surface_of(volume), out);
    print("bits sizes", out, 6);
    touch<<<1, kThreads>>>(surface_of(plane), surface_of(volume), surface_of(resource(Planes, words)), out);
    print("bits surface loads", out, 6 * kThreads);
    print("bits surface stores", plane, {kWidth, kHeight, 0});
    print("bits surface reductions", volume, {kWidth, kHeight, kDepth});
}
