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

namespace {

bool set_format(OwnTexture& texture, const cudaChannelFormatDesc& format) {
    if (format.f > cudaChannelFormatKindFloat) reduce_uncovered("a compressed, planar or normalised channel format");
    const int order = format.x == 8 ? 0 : format.x == 16 ? 1 : 2;
    texture.channel = format.f == cudaChannelFormatKindFloat    ? format.x
                      : format.f == cudaChannelFormatKindSigned ? CU_AD_FORMAT_SIGNED_INT8 + order
                                                                : CU_AD_FORMAT_UNSIGNED_INT8 + order;
    texture.channels = 1 + (format.y != 0) + (format.z != 0) + (format.w != 0);
    const size_t bits = format.x + format.y + format.z + format.w;
    return texture.channels != 3 && texture.has_a_plain_format() && bits == 8 * texture.texel_bytes() &&
           texture.is_float() == (format.f == cudaChannelFormatKindFloat);
}

cudaError_t describe(OwnTexture& texture, const cudaResourceDesc* resource) {
    if (!resource) return report(cudaErrorInvalidValue);
    const auto& linear = resource->res.linear;
    const auto& pitched = resource->res.pitch2D;
    switch (resource->resType) {
    case cudaResourceTypeArray:
        if (!resource->res.array.array) return report(cudaErrorInvalidResourceHandle);
        texture = resource->res.array.array->shape;
        return report();
    case cudaResourceTypeLinear:
        if (!set_format(texture, linear.desc)) return report(cudaErrorInvalidChannelDescriptor);
        texture.lay_out(Storage::Linear, linear.sizeInBytes / texture.texel_bytes(), 0, 0);
        texture.address = word(linear.devPtr);
        break;
    case cudaResourceTypePitch2D:
        if (!set_format(texture, pitched.desc)) return report(cudaErrorInvalidChannelDescriptor);
        texture.lay_out(Storage::Linear, pitched.width, pitched.height, 0, pitched.pitchInBytes);
        texture.address = word(pitched.devPtr);
        break;
    default: reduce_uncovered("mipmaps");
    }
    return report(texture.address && texture.size[0] ? cudaSuccess : cudaErrorInvalidValue);
}

cudaError_t give_handle(unsigned long long* handle, const OwnTexture& texture) {
    void* place;
    if (const cudaError_t status = cudaMalloc(&place, sizeof texture)) return status;
    if (const cudaError_t status = copy(place, &texture, sizeof texture)) return status;
    return give(handle, place);
}

}  // namespace

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* out, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags) {
    if (flags & cudaArrayCubemap) reduce_uncovered("cube maps");
    if (!format || extent.width == 0) return report(cudaErrorInvalidValue);
    OwnTexture shape;
    if (!set_format(shape, *format)) return report(cudaErrorInvalidChannelDescriptor);
    shape.lay_out(flags & cudaArrayLayered ? Storage::Layered : Storage::Array, extent.width, extent.height, extent.depth);
    if (const cudaError_t status = cudaMalloc(reinterpret_cast<void**>(&shape.address), shape.bytes())) return status;
    return give(out, new cudaArray{shape, *format, flags});
}

cudaError_t cudaMallocArray(cudaArray_t* out, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags) {
    return cudaMalloc3DArray(out, format, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
    const cudaError_t status = array ? cudaFree(array->memory().ptr) : report();
    delete array;
    return status;
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* out, cudaArray_const_t array) { return give(out, array->format); }

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
    if (format) *format = array->format;
    if (extent) *extent = {array->shape.size[0], array->shape.size[1], array->shape.size[2]};
    if (flags) *flags = array->flags;
    return report();
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
    if (!to || !to->holds(x + width, y + height)) return reject(Operation::Copy, "that leaves its array");
    return cudaMemcpy2D(to->at(x, y), to->shape.pitch, from, pitch, width, height, kind);
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                  size_t height, cudaMemcpyKind kind) {
    if (!from || !from->holds(x + width, y + height)) return reject(Operation::Copy, "that leaves its array");
    return cudaMemcpy2D(to, pitch, from->at(x, y), from->shape.pitch, width, height, kind);
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpy2DToArray(to, x, y, from, pitch, width, height, kind);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                       size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpy2DFromArray(to, pitch, from, x, y, width, height, kind);
}

extern "C" cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t size, cudaMemcpyKind) {
    return to ? copy(to->at(x, y), from, size) : reject(Operation::Copy, "to a null array");
}

extern "C" cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t size, cudaMemcpyKind) {
    return from ? copy(to, from->at(x, y), size) : reject(Operation::Copy, "from a null array");
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* given) {
    if (!given) return reject(Operation::Copy, "with no parameters");
    cudaMemcpy3DParms job = *given;
    // Where an array takes part, widths count texels.
    if (job.srcArray) job.srcPtr = job.srcArray->memory(), job.srcPos.x *= job.srcArray->shape.texel_bytes();
    if (job.dstArray) job.dstPtr = job.dstArray->memory(), job.dstPos.x *= job.dstArray->shape.texel_bytes();
    if (const cudaArray* array = job.srcArray ? job.srcArray : job.dstArray) job.extent.width *= array->shape.texel_bytes();
    return for_each_row(job.extent, [&](size_t y, size_t z) {
        return copy(row_of(job.dstPtr, job.dstPos, y, z), row_of(job.srcPtr, job.srcPos, y, z), job.extent.width, job.kind);
    });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* job, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpy3D(job);
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* out, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
    if (!sampling) return report(cudaErrorInvalidValue);
    if (view || sampling->sRGB) reduce_uncovered("a texture with a view, or in sRGB");
    OwnTexture texture;
    if (const cudaError_t status = describe(texture, resource)) return status;
    texture.sample_by(*sampling, sampling->normalizedCoords, sampling->readMode == cudaReadModeNormalizedFloat);
    if (texture.is_filtered && !texture.is_float() && !texture.has_normalised_values) {
        return report(cudaErrorInvalidFilterSetting);
    }
    return give_handle(out, texture);
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* out, const cudaResourceDesc* resource) {
    OwnTexture surface;
    if (const cudaError_t status = describe(surface, resource)) return status;
    surface.is_surface = true;
    return surface.storage == Storage::Linear ? report(cudaErrorInvalidValue) : give_handle(out, surface);
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t handle) { return cudaFree(reinterpret_cast<void*>(handle)); }
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t handle) { return cudaFree(reinterpret_cast<void*>(handle)); }
