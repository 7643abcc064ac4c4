// Arrays, textures and surfaces. An array is ordinary device memory with its rows in order, and a
// handle is the address of a description in device memory.

struct cudaArray {
    OwnTexture shape;
    cudaChannelFormatDesc format;
    unsigned flags;

    cudaPitchedPtr memory() const {
        return {reinterpret_cast<void*>(shape.address), shape.pitch, shape.size[0], shape.extent(1)};
    }

    char* at(size_t byte, size_t row) const { return static_cast<char*>(memory().ptr) + row * shape.pitch + byte; }
    bool holds(size_t bytes, size_t rows) const { return bytes <= shape.pitch && rows <= shape.extent(1); }
};

static bool set_format(OwnTexture& texture, const cudaChannelFormatDesc& format) {
    if (format.f > cudaChannelFormatKindFloat) not_covered("a compressed, planar or normalised channel format");
    const int order = format.x == 8 ? 0 : format.x == 16 ? 1 : 2;
    texture.channel = format.f == cudaChannelFormatKindFloat    ? format.x
                      : format.f == cudaChannelFormatKindSigned ? CU_AD_FORMAT_SIGNED_INT8 + order
                                                                : CU_AD_FORMAT_UNSIGNED_INT8 + order;
    texture.channels = 1 + (format.y != 0) + (format.z != 0) + (format.w != 0);
    const size_t bits = format.x + format.y + format.z + format.w;
    return texture.channels != 3 && texture.has_a_plain_format() && bits == 8 * texture.texel_bytes() &&
           texture.is_float() == (format.f == cudaChannelFormatKindFloat);
}

// The runtime's description of a format that the driver API gives.
static cudaChannelFormatDesc format_of(CUarray_format format, unsigned channels) {
    OwnTexture texture;
    texture.channel = format;
    if (format > UINT8_MAX || !texture.has_a_plain_format()) return {0, 0, 0, 0, cudaChannelFormatKindNone};
    const int bits = 8 * texture.channel_bytes();
    const auto kind = texture.is_float() ? cudaChannelFormatKindFloat : format >= CU_AD_FORMAT_SIGNED_INT8 ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
    return {bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 3 ? bits : 0, kind};
}

static int create_array(cudaArray** out, const cudaChannelFormatDesc& format, cudaExtent extent, unsigned flags) {
    if (is_a_layered_cube_map(flags)) not_covered("layered cube maps");
    if (extent.width == 0 || (flags & cudaArrayCubemap && (extent.height != extent.width || extent.depth != 6))) return kInvalidValue;
    OwnTexture shape;
    if (!set_format(shape, format)) return cudaErrorInvalidChannelDescriptor;
    shape.lay_out(storage_of_array(flags), extent.width, extent.height, extent.depth);
    if (const int status = allocate(&shape.address, shape.bytes())) return status;
    return give(out, new_handle(cudaArray{shape, format, flags}));
}

static int describe_array(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, const cudaArray* array) {
    if (!array) return kInvalidHandle;
    may_give(extent, cudaExtent{array->shape.size[0], array->shape.size[1], array->shape.size[2]});
    return may_give(format, array->format), may_give(flags, array->flags);
}

FUNCTION(cudaChannelFormatDesc, cudaCreateChannelDesc, (int x, int y, int z, int w, cudaChannelFormatKind kind), {x, y, z, w, kind})
RUNTIME(cudaMalloc3DArray, (cudaArray** out, cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags),
        format ? create_array(out, *format, extent, flags) : kInvalidValue)
RUNTIME(cudaMallocArray, (cudaArray** out, cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags),
        format ? create_array(out, *format, {width, height, 0}, flags) : kInvalidValue)
DRIVER(cuArrayCreate, (cudaArray** out, CUDA_ARRAY_DESCRIPTOR* it), create_array(out, format_of(it->Format, it->NumChannels), {it->Width, it->Height, 0}, 0))
DRIVER(cuArray3DCreate, (cudaArray** out, CUDA_ARRAY3D_DESCRIPTOR* it),
       create_array(out, format_of(it->Format, it->NumChannels), {it->Width, it->Height, it->Depth}, it->Flags))
BOTH(cudaFreeArray, cuArrayDestroy, (cudaArray* array), release(array ? array->memory().ptr : nullptr, MemoryKind::Device))
RUNTIME(cudaGetChannelDesc, (cudaChannelFormatDesc* out, cudaArray* array), describe_array(out, nullptr, nullptr, array))
RUNTIME(cudaArrayGetInfo, (cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray* array), describe_array(format, extent, flags, array))

static int copy_with_array(const Destination& where, const cudaArray* array, size_t x, size_t y, const void* other, size_t pitch, size_t width,
                           size_t height, unsigned kind, bool is_to_array) {
    if (!array || !array->holds(x + width, y + height)) return reject(CallKind::Copy, "that leaves its array");
    const Pitched own = corner_of(array->memory(), {x, y, 0}), theirs = {word(other), pitch, 0, false};
    return copy_box(where, is_to_array ? own : theirs, is_to_array ? theirs : own, {width, height, 1}, kind);
}

static int copy_volume(const Destination& where, const cudaMemcpy3DParms* given) {
    if (!given) return reject(CallKind::Copy, "with no parameters");
    cudaMemcpy3DParms job = *given;
    // Where an array takes part, widths count texels.
    if (job.srcArray) job.srcPtr = job.srcArray->memory(), job.srcPos.x *= job.srcArray->shape.texel_bytes();
    if (job.dstArray) job.dstPtr = job.dstArray->memory(), job.dstPos.x *= job.dstArray->shape.texel_bytes();
    if (const cudaArray* array = job.srcArray ? job.srcArray : job.dstArray) job.extent.width *= array->shape.texel_bytes();
    // A single row needs no pitch.
    if (job.extent.height == 1 && job.extent.depth == 1) {
        if (job.srcPtr.pitch == 0) job.srcPtr.pitch = job.extent.width;
        if (job.dstPtr.pitch == 0) job.dstPtr.pitch = job.extent.width;
    }
    return copy_box(where, corner_of(job.dstPtr, job.dstPos), corner_of(job.srcPtr, job.srcPos), job.extent, job.kind);
}

// One side of a copy of the driver API.
static Pitched side_of(CUmemorytype type, const void* host, uint64_t device, CUarray array, size_t pitch, size_t height, cudaPos at, size_t width) {
    if (type == CU_MEMORYTYPE_ARRAY && array) return corner_of(reinterpret_cast<cudaArray*>(array)->memory(), at);
    void* start = reinterpret_cast<void*>(type == CU_MEMORYTYPE_HOST ? word(host) : device);
    Pitched side = corner_of({start, pitch ? pitch : width, 0, height}, at);
    side.is_on_device = type == CU_MEMORYTYPE_DEVICE;
    return side;
}

#define SIDE(it, side, height, z) \
    side_of(it->side##MemoryType, it->side##Host, it->side##Device, it->side##Array, it->side##Pitch, height, {it->side##XInBytes, it->side##Y, z}, it->WidthInBytes)

// For a `CUDA_MEMCPY3D`, or a `CUDA_MEMCPY3D_PEER`.
template <typename Copy, typename = decltype(Copy::WidthInBytes)>
static int copy_volume(const Destination& where, const Copy* it) {
    return copy_box(where, SIDE(it, dst, it->dstHeight, it->dstZ), SIDE(it, src, it->srcHeight, it->srcZ), {it->WidthInBytes, it->Height, it->Depth});
}

static int copy_area(const Destination& where, const CUDA_MEMCPY2D* it) {
    return copy_box(where, SIDE(it, dst, 0, 0), SIDE(it, src, 0, 0), {it->WidthInBytes, it->Height, 1});
}

WITH_ASYNC(RUNTIME, cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync,
           (cudaArray* to, size_t x, size_t y, void* from, size_t pitch, size_t width, size_t height, unsigned kind),
           copy_with_array(where, to, x, y, from, pitch, width, height, kind, true))
WITH_ASYNC(RUNTIME, cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync,
           (void* to, size_t pitch, cudaArray* from, size_t x, size_t y, size_t width, size_t height, unsigned kind),
           copy_with_array(where, from, x, y, to, pitch, width, height, kind, false))
WITH_ASYNC(RUNTIME, cudaMemcpyToArray, cudaMemcpyToArrayAsync, (cudaArray* to, size_t x, size_t y, void* from, size_t size, unsigned),
           to ? copy(where, to->at(x, y), from, size) : reject(CallKind::Copy, "to a null array"))
WITH_ASYNC(RUNTIME, cudaMemcpyFromArray, cudaMemcpyFromArrayAsync, (void* to, cudaArray* from, size_t x, size_t y, size_t size, unsigned),
           from ? copy(where, to, from->at(x, y), size) : reject(CallKind::Copy, "from a null array"))
WITH_ASYNC(RUNTIME, cudaMemcpy3D, cudaMemcpy3DAsync, (cudaMemcpy3DParms* given), copy_volume(where, given))
WITH_ASYNC(DRIVER, cuMemcpy3D, cuMemcpy3DAsync, (CUDA_MEMCPY3D* given), copy_volume(where, given))
WITH_ASYNC(DRIVER, cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (CUDA_MEMCPY3D_PEER* given), copy_volume(where, given))
WITH_ASYNC(DRIVER, cuMemcpy2D, cuMemcpy2DAsync, (CUDA_MEMCPY2D* given), copy_area(where, given))
DRIVER(cuMemcpy2DUnaligned, (CUDA_MEMCPY2D* given), copy_area(synchronously(), given))
WITH_ASYNC(DRIVER, cuMemcpyHtoA, cuMemcpyHtoAAsync, (cudaArray* to, size_t x, void* from, size_t size), copy(where, to->at(x, 0), from, size))
WITH_ASYNC(DRIVER, cuMemcpyAtoH, cuMemcpyAtoHAsync, (void* to, cudaArray* from, size_t x, size_t size), copy(where, to, from->at(x, 0), size))

static int describe(OwnTexture& texture, const cudaResourceDesc* resource) {
    if (!resource) return kInvalidValue;
    const auto& linear = resource->res.linear;
    const auto& pitched = resource->res.pitch2D;
    switch (resource->resType) {
    case cudaResourceTypeArray:
        if (!resource->res.array.array) return kInvalidHandle;
        texture = resource->res.array.array->shape;
        return kSuccess;
    case cudaResourceTypeLinear:
        if (!set_format(texture, linear.desc)) return cudaErrorInvalidChannelDescriptor;
        texture.lay_out(Storage::Linear, linear.sizeInBytes / texture.texel_bytes(), 0, 0);
        texture.address = word(linear.devPtr);
        break;
    case cudaResourceTypePitch2D:
        if (!set_format(texture, pitched.desc)) return cudaErrorInvalidChannelDescriptor;
        texture.lay_out(Storage::Linear, pitched.width, pitched.height, 0, pitched.pitchInBytes);
        texture.address = word(pitched.devPtr);
        break;
    default: not_covered("mipmaps");
    }
    return texture.address && texture.size[0] ? kSuccess : kInvalidValue;
}

static int describe(OwnTexture& texture, const CUDA_RESOURCE_DESC* given) {
    if (!given) return kInvalidValue;
    const auto& linear = given->res.linear;
    const auto& pitched = given->res.pitch2D;
    cudaResourceDesc resource = {cudaResourceType(given->resType)};
    if (given->resType == CU_RESOURCE_TYPE_ARRAY) resource.res.array.array = reinterpret_cast<cudaArray*>(given->res.array.hArray);
    if (given->resType == CU_RESOURCE_TYPE_LINEAR) resource.res.linear = {(void*)linear.devPtr, format_of(linear.format, linear.numChannels), linear.sizeInBytes};
    if (given->resType == CU_RESOURCE_TYPE_PITCH2D) {
        resource.res.pitch2D = {(void*)pitched.devPtr, format_of(pitched.format, pitched.numChannels), pitched.width, pitched.height, pitched.pitchInBytes};
    }
    return describe(texture, &resource);
}

static int give_handle(uint64_t* handle, const OwnTexture& texture) {
    return give(handle, ask(Request::CreateDescriptor, Bytes{&texture, sizeof texture}));
}

template <typename Resource, typename Sampling>
static int create_texture(uint64_t* out, const Resource* resource, const Sampling& sampling, bool is_unusual, bool normalises_coordinates, bool normalises_values) {
    if (is_unusual) not_covered("a texture with a view, in sRGB, or with seamless faces");
    OwnTexture texture;
    if (const int status = describe(texture, resource)) return status;
    texture.sample_by(sampling, normalises_coordinates, normalises_values);
    if (texture.is_filtered && !texture.is_float() && !texture.has_normalised_values) return cudaErrorInvalidFilterSetting;
    return give_handle(out, texture);
}

template <typename Resource>
static int create_surface(uint64_t* out, const Resource* resource) {
    OwnTexture surface;
    if (const int status = describe(surface, resource)) return status;
    surface.is_surface = true;
    return surface.storage == Storage::Linear ? kInvalidValue : give_handle(out, surface);
}

RUNTIME(cudaCreateTextureObject, (uint64_t* out, cudaResourceDesc* resource, cudaTextureDesc* it, void* view),
        it ? create_texture(out, resource, *it, view || it->sRGB || it->seamlessCubemap, it->normalizedCoords, it->readMode == cudaReadModeNormalizedFloat) : kInvalidValue)
DRIVER(cuTexObjectCreate, (uint64_t* out, CUDA_RESOURCE_DESC* resource, CUDA_TEXTURE_DESC* it, void* view),
       it ? create_texture(out, resource, *it, view || it->flags & (CU_TRSF_SRGB | CU_TRSF_SEAMLESS_CUBEMAP), it->flags & CU_TRSF_NORMALIZED_COORDINATES, !(it->flags & CU_TRSF_READ_AS_INTEGER))
          : kInvalidValue)
RUNTIME(cudaCreateSurfaceObject, (uint64_t* out, cudaResourceDesc* resource), create_surface(out, resource))
DRIVER(cuSurfObjectCreate, (uint64_t* out, CUDA_RESOURCE_DESC* resource), create_surface(out, resource))
BOTH(cudaDestroyTextureObject, cuTexObjectDestroy, (void* handle), release(handle, MemoryKind::Device))
BOTH(cudaDestroySurfaceObject, cuSurfObjectDestroy, (void* handle), release(handle, MemoryKind::Device))
