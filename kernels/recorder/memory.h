// Allocation, copies and variables. Device memory lives in `reduce`, at addresses that are not
// mapped here. Pinned and managed memory lives here, and `reduce` is told where.

namespace {

constexpr size_t kAlignment = 512;

// Whether the host can touch the memory, and who frees it.
enum class Home : uint64_t { Nowhere, Device, Managed, Pinned, Registered };

size_t round_up(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

// With room at the end, so that a pointer just past one block is never the start of the next.
// It has its pages to itself, so that they can be watched.
void* zeroed_block(size_t size) {
    has_shared_memory = true;
    void* block = aligned_alloc(page_size(), (size / page_size() + 1) * page_size());
    return block ? memset(block, 0, size) : nullptr;
}

cudaError_t allocate_shared(void** out, size_t size, Home home) {
    if (size == 0) return give(out, nullptr);
    if (size > memory_size()) return report(ask(Ask::Allocate, size).status);
    void* block = zeroed_block(size);
    if (!block) return report(cudaErrorMemoryAllocation);
    ask(Ask::Share, block, size, home);
    return give(out, block);
}

// `home` is where the memory that this call frees must live. The device's call frees managed memory too.
cudaError_t release(void* address, Home home, cudaStream_t stream = nullptr) {
    if (!address) return report();
    const Work work(stream);
    const Answer freed = ask(Ask::Free, address, home);
    if (freed.status) return rejected(freed);
    if (Home(freed.value) == Home::Managed || Home(freed.value) == Home::Pinned) free(address);
    return report();
}

// `reduce` does what touches device memory, and leaves the rest to us.
cudaError_t copy(void* to, const void* from, size_t size, cudaMemcpyKind kind = cudaMemcpyDefault) {
    if (size == 0) return report();
    if (!to || !from) return reject(Operation::Copy, to ? "from a null pointer" : "to a null pointer");
    if (unsigned(kind) > cudaMemcpyDefault) {
        return reject(Operation::Copy, "in a direction that does not exist", cudaErrorInvalidMemcpyDirection);
    }
    const Work work(nullptr, Manner::Synchronous);
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    const Answer copied = ask(Ask::Copy, to, from, size, to_device, from_device);
    if (copied.status) return rejected(copied);
    if (Home(copied.value) != Home::Device) memmove(to, from, size);
    return report();
}

cudaError_t set(void* to, int value, size_t size) {
    if (size == 0) return report();
    const Work work(nullptr, Manner::Synchronous);
    const Answer done = ask(Ask::Set, to, uint8_t(value), size);
    if (done.status) return rejected(done);
    if (Home(done.value) != Home::Device) memset(to, value, size);
    return report();
}

char* row_of(const cudaPitchedPtr& volume, const cudaPos& corner, size_t y, size_t z) {
    const size_t row = (corner.z + z) * volume.ysize + corner.y + y;
    return static_cast<char*>(volume.ptr) + row * volume.pitch + corner.x;
}

template <typename Action>
cudaError_t for_each_row(const cudaExtent& extent, Action action) {
    for (size_t z = 0; z < extent.depth; ++z) {
        for (size_t y = 0; y < extent.height; ++y) {
            if (const cudaError_t status = action(y, z)) return status;
        }
    }
    return report();
}

struct Variable {
    const void* shadow;
    char* address;
    size_t size;
    Variable* next;
};

Variable* variables;

void add_variable(const void* shadow, const char* name, size_t size, void* managed) {
    const Answer placed = ask(Ask::PlaceVariable, name, strlen(name), size, managed);
    variables = new Variable{shadow, reinterpret_cast<char*>(placed.value), size, variables};
}

const Variable* find_variable(const void* shadow) {
    const Variable* variable = variables;
    while (variable && variable->shadow != shadow) variable = variable->next;
    if (variable && !variable->address) reduce_uncovered("a device variable of another file");
    return variable;
}

template <typename Action>
cudaError_t within_variable(const void* shadow, size_t offset, size_t size, bool wrong_way, Action action) {
    const Variable* variable = find_variable(shadow);
    if (!variable) return reject(Operation::Copy, "with a symbol that is no device variable", cudaErrorInvalidSymbol);
    if (offset > variable->size || size > variable->size - offset) {
        return reject(Operation::Copy, "that passes the end of its device variable");
    }
    if (wrong_way) {
        return reject(Operation::Copy, "whose direction puts a device variable on the host", cudaErrorInvalidMemcpyDirection);
    }
    return action(variable->address + offset);
}

// There is one pool, and it keeps nothing.
char the_pool;

}  // namespace

extern "C" void __cudaRegisterVar(void**, char* shadow, char*, const char* name, int, size_t size,
                                  int, int) {
    add_variable(shadow, name, size, nullptr);
}

extern "C" void __cudaRegisterManagedVar(void**, void** pointer, char*, const char* name, int,
                                         size_t size, int, int) {
    *pointer = zeroed_block(size);
    add_variable(*pointer, name, size, *pointer);
}

cudaError_t cudaMalloc(void** out, size_t size) {
    if (size == 0) return give(out, nullptr);
    const Answer allocated = ask(Ask::Allocate, size);
    return allocated.status ? report(allocated.status) : give(out, allocated.value);
}

cudaError_t cudaMallocAsync(void** out, size_t size, cudaStream_t) { return cudaMalloc(out, size); }

cudaError_t cudaMallocFromPoolAsync(void** out, size_t size, cudaMemPool_t, cudaStream_t) {
    return cudaMalloc(out, size);
}

cudaError_t cudaMallocPitch(void** out, size_t* pitch, size_t width, size_t height) {
    if (const cudaError_t status = give(pitch, round_up(width))) return status;
    return cudaMalloc(out, *pitch * height);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* out, cudaExtent extent) {
    if (!out) return report(cudaErrorInvalidValue);
    out->xsize = extent.width;
    out->ysize = extent.height;
    return cudaMallocPitch(&out->ptr, &out->pitch, extent.width, extent.height * extent.depth);
}

cudaError_t cudaMallocManaged(void** out, size_t size, unsigned) {
    return allocate_shared(out, size, Home::Managed);
}

cudaError_t cudaHostAlloc(void** out, size_t size, unsigned) {
    return allocate_shared(out, size, Home::Pinned);
}

cudaError_t cudaMallocHost(void** out, size_t size) { return cudaHostAlloc(out, size, 0); }

cudaError_t cudaHostRegister(void* block, size_t size, unsigned) {
    if (!block || size == 0) return report(cudaErrorInvalidValue);
    has_shared_memory = true;
    return report(ask(Ask::Share, block, size, Home::Registered).status);
}

cudaError_t cudaHostGetDevicePointer(void** out, void* block, unsigned) {
    const bool known = Home(ask(Ask::Locate, block).value) != Home::Nowhere;
    return known ? give(out, block) : report(cudaErrorInvalidValue);
}

// These wait for all work first.
cudaError_t cudaFree(void* address) { return order(Step::AwaitDevice), release(address, Home::Device); }
cudaError_t cudaFreeHost(void* address) { return order(Step::AwaitDevice), release(address, Home::Pinned); }
cudaError_t cudaHostUnregister(void* address) { return order(Step::AwaitDevice), release(address, Home::Registered); }

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) { return release(address, Home::Device, stream); }

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
    if (available) *available = memory_size() / 2;
    if (total) *total = memory_size();
    return report();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* address) {
    const Home home = Home(ask(Ask::Locate, address).value);
    cudaPointerAttributes attributes = {};
    attributes.type = home == Home::Nowhere   ? cudaMemoryTypeUnregistered
                      : home == Home::Device  ? cudaMemoryTypeDevice
                      : home == Home::Managed ? cudaMemoryTypeManaged
                                              : cudaMemoryTypeHost;
    attributes.device = home == Home::Nowhere ? cudaInvalidDeviceId : 0;
    if (home != Home::Nowhere) attributes.devicePointer = const_cast<void*>(address);
    if (home != Home::Device) attributes.hostPointer = const_cast<void*>(address);
    return give(out, attributes);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
    return copy(to, from, size, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    const Work work(stream);
    return copy(to, from, size, kind);
}

cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
    return copy(to, from, size);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size,
                                cudaStream_t stream) {
    const Work work(stream);
    return copy(to, from, size);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
    if (width > to_pitch || width > from_pitch) {
        return reject(Operation::Copy, "whose rows are wider than their pitch",
                      height > 1 ? cudaErrorInvalidPitchValue : cudaErrorInvalidValue);
    }
    return for_each_row({width, height, 1}, [=](size_t y, size_t) {
        return copy(static_cast<char*>(to) + y * to_pitch,
                    static_cast<const char*>(from) + y * from_pitch, width, kind);
    });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
}

cudaError_t cudaMemset(void* to, int value, size_t size) { return set(to, value, size); }

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
    const Work work(stream);
    return set(to, value, size);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
    if (extent.height > 1 && extent.width > to.pitch) {
        return reject(Operation::Fill, "whose rows are wider than their pitch");
    }
    return for_each_row(extent, [=](size_t y, size_t z) {
        return set(row_of(to, {0, 0, 0}, y, z), value, extent.width);
    });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemset3D(to, value, extent);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
    return cudaMemset3D({to, pitch, width, height}, value, {width, height, 1});
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    const Work work(stream);
    return cudaMemset2D(to, pitch, value, width, height);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind kind) {
    const bool wrong_way = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyHostToHost;
    return within_variable(symbol, offset, size, wrong_way, [=](char* at) { return copy(at, from, size, kind); });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset,
                                 cudaMemcpyKind kind) {
    const bool wrong_way = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyHostToHost;
    return within_variable(symbol, offset, size, wrong_way, [=](char* at) { return copy(to, at, size, kind); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpyToSymbol(symbol, from, size, offset, kind);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
    const Work work(stream);
    return cudaMemcpyFromSymbol(to, symbol, size, offset, kind);
}

cudaError_t cudaGetSymbolAddress(void** out, const void* symbol) {
    const Variable* variable = find_variable(symbol);
    return variable ? give(out, variable->address) : report(cudaErrorInvalidSymbol);
}

cudaError_t cudaGetSymbolSize(size_t* out, const void* symbol) {
    const Variable* variable = find_variable(symbol);
    return variable ? give(out, variable->size) : report(cudaErrorInvalidSymbol);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) { return give(pool, &the_pool); }
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int) { return give(pool, &the_pool); }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
    return give(pool, &the_pool);
}

NO_EFFECT(cudaMemPoolDestroy)
NO_EFFECT(cudaMemPoolSetAttribute)
NO_EFFECT(cudaMemPoolTrimTo)
NO_EFFECT(cudaDeviceSetMemPool)
NO_EFFECT(cudaMemAdvise)
NO_EFFECT(cudaMemAdvise_v2)
NO_EFFECT(cudaMemPrefetchAsync)
NO_EFFECT(cudaMemPrefetchAsync_v2)
NO_EFFECT(cudaStreamAttachMemAsync)
