// Copies and fills. Each is one operation on a box of bytes, however many rows it has.

// The corner of a box, and the distances between its rows and between its slices.
struct Pitched {
    uint64_t address, row_pitch, slice_pitch;
    // The call says that this is device memory.
    bool is_on_device;

    void encode(Message& message) const { message.add_all(address, row_pitch, slice_pitch, is_on_device); }
};

static Pitched corner_of(const cudaPitchedPtr& volume, const cudaPos& at = {}) {
    const uint64_t slice = volume.pitch * volume.ysize;
    return {word(volume.ptr) + at.z * slice + at.y * volume.pitch + at.x, volume.pitch, slice, false};
}

static int copy_box(const Destination& destination, Pitched to, Pitched from, cudaExtent box, unsigned kind = cudaMemcpyDefault) {
    if (box.width == 0 || box.height == 0 || box.depth == 0) return destination.kind == Target::Stream ? kSuccess : kInvalidValue;
    if (!to.address || !from.address) return reject(CallKind::Copy, to.address ? "from a null pointer" : "to a null pointer");
    if (kind > cudaMemcpyDefault) return reject(CallKind::Copy, "in a direction that does not exist", cudaErrorInvalidMemcpyDirection);
    if (box.width > to.row_pitch || box.width > from.row_pitch) {
        const bool names_the_pitch = box.height > 1 && !is_in_driver_api;
        return reject(CallKind::Copy, "whose rows are wider than their pitch", names_the_pitch ? int(cudaErrorInvalidPitchValue) : kInvalidValue);
    }
    to.is_on_device |= kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    from.is_on_device |= kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    return submit(destination, Operation::Copy, to, from, box.width, box.height, box.depth);
}

static int copy_rows(const Destination& destination, const void* to, size_t to_pitch, const void* from, size_t from_pitch,
                     size_t width, size_t height, unsigned kind) {
    return copy_box(destination, {word(to), to_pitch, 0, false}, {word(from), from_pitch, 0, false}, {width, height, 1}, kind);
}

static int copy(const Destination& destination, const void* to, const void* from, size_t size, unsigned kind = cudaMemcpyDefault) {
    return copy_rows(destination, to, size, from, size, size, 1, kind);
}

// The box's width is in elements, of `element_size` bytes each.
static int fill_box(const Destination& destination, Pitched to, unsigned value, unsigned element_size, cudaExtent box) {
    if (box.width == 0 || box.height == 0 || box.depth == 0) return destination.kind == Target::Stream ? kSuccess : kInvalidValue;
    if (box.height > 1 && box.width * element_size > to.row_pitch) return reject(CallKind::Fill, "whose rows are wider than their pitch");
    if (to.address % element_size) return reject(CallKind::Fill, "at an address that is not aligned to its elements");
    to.is_on_device = true;
    return submit(destination, Operation::Fill, to, box.width * element_size, box.height, box.depth, value, element_size);
}

static int fill_rows(const Destination& destination, void* to, size_t pitch, unsigned value, unsigned element_size, size_t width, size_t height) {
    return fill_box(destination, {word(to), pitch, 0, true}, value, element_size, {width, height, 1});
}

// Defines a call and its asynchronous form, which has a stream as its last parameter. The expression
// finds where the operation goes in `where`.
#define UNPARENTHESISED(...) __VA_ARGS__
#define WITH_ASYNC(api, name, async_name, parameters, ...)                                        \
    api(name, parameters, [&](const Destination& where) { return __VA_ARGS__; }(synchronously())) \
    api(async_name, (UNPARENTHESISED parameters, cudaStream_t stream), [&](const Destination& where) { return __VA_ARGS__; }(in(stream)))

WITH_ASYNC(RUNTIME, cudaMemcpy, cudaMemcpyAsync, (void* to, void* from, size_t size, unsigned kind), copy(where, to, from, size, kind))
WITH_ASYNC(RUNTIME, cudaMemcpyPeer, cudaMemcpyPeerAsync, (void* to, int, void* from, int, size_t size), copy(where, to, from, size))
WITH_ASYNC(RUNTIME, cudaMemcpy2D, cudaMemcpy2DAsync,
           (void* to, size_t to_pitch, void* from, size_t from_pitch, size_t width, size_t height, unsigned kind),
           copy_rows(where, to, to_pitch, from, from_pitch, width, height, kind))
WITH_ASYNC(DRIVER, cuMemcpy, cuMemcpyAsync, (void* to, void* from, size_t size), copy(where, to, from, size))
WITH_ASYNC(DRIVER, cuMemcpyPeer, cuMemcpyPeerAsync, (void* to, Context*, void* from, Context*, size_t size), copy(where, to, from, size))
WITH_ASYNC(DRIVER, cuMemcpyHtoD, cuMemcpyHtoDAsync, (void* to, void* from, size_t size), copy(where, to, from, size, cudaMemcpyHostToDevice))
WITH_ASYNC(DRIVER, cuMemcpyDtoH, cuMemcpyDtoHAsync, (void* to, void* from, size_t size), copy(where, to, from, size, cudaMemcpyDeviceToHost))
WITH_ASYNC(DRIVER, cuMemcpyDtoD, cuMemcpyDtoDAsync, (void* to, void* from, size_t size), copy(where, to, from, size, cudaMemcpyDeviceToDevice))

WITH_ASYNC(RUNTIME, cudaMemset, cudaMemsetAsync, (void* to, int value, size_t size), fill_rows(where, to, size, value, 1, size, 1))
WITH_ASYNC(RUNTIME, cudaMemset2D, cudaMemset2DAsync, (void* to, size_t pitch, int value, size_t width, size_t height),
           fill_rows(where, to, pitch, value, 1, width, height))
WITH_ASYNC(RUNTIME, cudaMemset3D, cudaMemset3DAsync, (cudaPitchedPtr to, int value, cudaExtent box), fill_box(where, corner_of(to), value, 1, box))
#define DRIVER_FILLS(bits)                                                                                                   \
    WITH_ASYNC(DRIVER, cuMemsetD##bits, cuMemsetD##bits##Async, (void* to, uint##bits##_t value, size_t count),              \
               fill_rows(where, to, 0, value, bits / 8, count, 1))                                                           \
    WITH_ASYNC(DRIVER, cuMemsetD2D##bits, cuMemsetD2D##bits##Async,                                                          \
               (void* to, size_t pitch, uint##bits##_t value, size_t width, size_t height), fill_rows(where, to, pitch, value, bits / 8, width, height))
DRIVER_FILLS(8) DRIVER_FILLS(16) DRIVER_FILLS(32)
DRIVER(cuStreamWriteValue32, (cudaStream_t stream, void* to, uint32_t value), fill_rows(in(stream), to, 0, value, 4, 1, 1))
