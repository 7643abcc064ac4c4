// Allocation. Device memory lives in `reduce`, at addresses that are not mapped here. Pinned and
// managed memory lives here, and `reduce` is told where.

constexpr size_t kPitchAlignment = 512;

// The allocations of contexts other than the primary one, which few programs have.
struct ContextAllocation {
    uint64_t start;
    Context* context;
    ContextAllocation* next;
};
inline ContextAllocation* context_allocations;

static Context* context_of(uint64_t start) {
    for (const ContextAllocation* it = context_allocations; it; it = it->next) {
        if (it->start == start) return it->context;
    }
    return &primary_context;
}

static int allocate(uint64_t* out, size_t size) {
    if (size == 0) return give(out, 0);
    const Lock lock;
    const int status = give(out, ask(Request::Allocate, size));
    if (!status && current_context && current_context != &primary_context) {
        context_allocations = new_handle(ContextAllocation{*out, current_context, context_allocations});
    }
    return status;
}

static int allocate_pitched(uint64_t* out, size_t* pitch, size_t width, size_t height) {
    if (const int status = give(pitch, (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment)) return status;
    return allocate(out, *pitch * height);
}

static int allocate_volume(cudaPitchedPtr* out, cudaExtent extent) {
    if (!out) return kInvalidValue;
    out->xsize = extent.width, out->ysize = extent.height;
    return allocate_pitched(reinterpret_cast<uint64_t*>(&out->ptr), &out->pitch, extent.width, extent.height * extent.depth);
}

// The block has its pages to itself, so that they can be watched. It has space at the end, so that a
// pointer just past one block is never the start of the next.
static void* zeroed_block(size_t size) {
    const size_t page = sysconf(_SC_PAGESIZE);
    void* block = aligned_alloc(page, (size / page + 1) * page);
    return block ? memset(block, 0, size) : nullptr;
}

static int allocate_on_host(void** out, size_t size, MemoryKind kind) {
    if (size == 0) return give(out, nullptr);
    if (size > total_memory()) return ask(Request::Allocate, size).status;
    void* block = zeroed_block(size);
    if (!block) return kOutOfMemory;
    const int status = ask(Request::MapHostMemory, block, size, kind).status;
    return status ? status : give(out, block);
}

// `kind` is what the call is meant to free. The call for device memory frees managed memory too.
static int release(void* address, MemoryKind kind) {
    if (!address) return kSuccess;
    const Reply freed = ask(Request::Free, address, kind, Caller());
    const MemoryKind was = MemoryKind(freed.value);
    if (!freed.status && (was == MemoryKind::Managed || was == MemoryKind::Pinned)) free(address);
    return status_of(freed);
}

static int allocate_in(const Destination& destination, uint64_t* out, size_t size) {
    return size ? give(out, submit_for_reply(destination, Operation::Allocate, size, 0)) : give(out, 0);
}

BOTH(cudaMalloc, cuMemAlloc, (uint64_t* out, size_t size), allocate(out, size))
BOTH(cudaMallocPitch, cuMemAllocPitch, (uint64_t* out, size_t* pitch, size_t width, size_t height),
     allocate_pitched(out, pitch, width, height))
RUNTIME(cudaMalloc3D, (cudaPitchedPtr* out, cudaExtent extent), allocate_volume(out, extent))
BOTH(cudaMallocManaged, cuMemAllocManaged, (void** out, size_t size), allocate_on_host(out, size, MemoryKind::Managed))
BOTH(cudaMallocHost, cuMemAllocHost, (void** out, size_t size), allocate_on_host(out, size, MemoryKind::Pinned))
BOTH(cudaHostAlloc, cuMemHostAlloc, (void** out, size_t size), allocate_on_host(out, size, MemoryKind::Pinned))
BOTH(cudaHostRegister, cuMemHostRegister, (void* block, size_t size),
     block && size ? int(ask(Request::MapHostMemory, block, size, MemoryKind::Registered).status) : kInvalidValue)
BOTH(cudaFree, cuMemFree, (void* address), release(address, MemoryKind::Device))
BOTH(cudaFreeHost, cuMemFreeHost, (void* address), release(address, MemoryKind::Pinned))
BOTH(cudaHostUnregister, cuMemHostUnregister, (void* address), release(address, MemoryKind::Registered))
BOTH(cudaMemGetInfo, cuMemGetInfo, (size_t* available, size_t* total), (may_give(available, total_memory() / 2), may_give(total, total_memory())))

// Pools keep nothing, so that each allocation has its own bounds.
struct Pool {
    // The first three allow the ways of reuse.
    uint64_t attributes[16] = {0, 1, 1, 1};
};
inline Pool default_pool;

static int pool_attribute(Pool* pool, unsigned attribute, void* value, bool sets) {
    if (!pool || !value || attribute >= 16) return kInvalidValue;
    const size_t size = attribute < cudaMemPoolAttrReleaseThreshold ? sizeof(int) : sizeof(uint64_t);
    return sets ? memcpy(&pool->attributes[attribute], value, size) : memcpy(value, &pool->attributes[attribute], size), kSuccess;
}

BOTH(cudaMallocAsync, cuMemAllocAsync, (uint64_t* out, size_t size, cudaStream_t stream), allocate_in(in(stream), out, size))
BOTH(cudaMallocFromPoolAsync, cuMemAllocFromPoolAsync, (uint64_t* out, size_t size, Pool*, cudaStream_t stream),
     allocate_in(in(stream), out, size))
BOTH(cudaFreeAsync, cuMemFreeAsync, (void* address, cudaStream_t stream), address ? submit(in(stream), Operation::Free, address) : kSuccess)
BOTH(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, (Pool** out), give(out, &default_pool))
BOTH(cudaDeviceGetMemPool, cuDeviceGetMemPool, (Pool** out), give(out, &default_pool))
BOTH(cudaMemPoolCreate, cuMemPoolCreate, (Pool** out), give(out, new_handle(Pool{})))
BOTH(cudaMemPoolSetAttribute, cuMemPoolSetAttribute, (Pool* pool, unsigned attribute, void* value), pool_attribute(pool, attribute, value, true))
BOTH(cudaMemPoolGetAttribute, cuMemPoolGetAttribute, (Pool* pool, unsigned attribute, void* value), pool_attribute(pool, attribute, value, false))
BOTH(cudaMemPoolGetAccess, cuMemPoolGetAccess, (int* out), give(out, cudaMemAccessFlagsProtReadWrite))
NO_EFFECT(cudaMemPoolDestroy) NO_EFFECT(cuMemPoolDestroy) NO_EFFECT(cudaMemPoolTrimTo) NO_EFFECT(cuMemPoolTrimTo)
NO_EFFECT(cudaMemPoolSetAccess) NO_EFFECT(cuMemPoolSetAccess) NO_EFFECT(cudaDeviceSetMemPool) NO_EFFECT(cuDeviceSetMemPool)

// These move no data that a program can see, but each takes a place in its stream.
static int mark(cudaStream_t stream) { return submit(in(stream), Operation::Empty); }
#if CUDART_VERSION >= 13000
RUNTIME(cudaMemPrefetchAsync, (void*, size_t, uint64_t, unsigned, cudaStream_t stream), mark(stream))
#else
RUNTIME(cudaMemPrefetchAsync, (void*, size_t, int, cudaStream_t stream), mark(stream))
RUNTIME(cudaMemPrefetchAsync_v2, (void*, size_t, uint64_t, unsigned, cudaStream_t stream), mark(stream))
NO_EFFECT(cudaMemAdvise_v2)
#endif
STREAM_DRIVER(cuMemPrefetchAsync, (void*, size_t, int, cudaStream_t stream), mark(stream))
STREAM_DRIVER(cuMemPrefetchAsync_v2, (void*, size_t, uint64_t, unsigned, cudaStream_t stream), mark(stream))
BOTH(cudaStreamAttachMemAsync, cuStreamAttachMemAsync, (cudaStream_t stream), mark(stream))
NO_EFFECT(cudaMemAdvise)
EXACT_DRIVER("cuMemAdvise", (), kSuccess)
EXACT_DRIVER("cuMemAdvise_v2", (), kSuccess)

struct Allocation {
    MemoryKind kind;
    uint64_t start, size;
};

static Allocation allocation_at(const void* address) {
    uint64_t found[3] = {};
    ask(Request::DescribeAddress, address, word(found));
    return {MemoryKind(found[0]), found[1], found[2]};
}

static int pointer_attributes(cudaPointerAttributes* out, void* address) {
    const MemoryKind kind = allocation_at(address).kind;
    cudaPointerAttributes attributes = {};
    attributes.type = kind == MemoryKind::Pageable  ? cudaMemoryTypeUnregistered
                      : kind == MemoryKind::Device  ? cudaMemoryTypeDevice
                      : kind == MemoryKind::Managed ? cudaMemoryTypeManaged
                                                    : cudaMemoryTypeHost;
    attributes.device = kind == MemoryKind::Pageable ? cudaInvalidDeviceId : 0;
    if (kind != MemoryKind::Pageable) attributes.devicePointer = address;
    if (kind != MemoryKind::Device) attributes.hostPointer = address;
    return give(out, attributes);
}

static int pointer_attribute(void* out, int attribute, void* address) {
    const Allocation found = allocation_at(address);
    const bool is_on_host = found.kind == MemoryKind::Pinned || found.kind == MemoryKind::Registered;
    const auto as_word = [&](auto value) { return give(static_cast<uint64_t*>(out), value); };
    const auto as_int = [&](int value) { return give(static_cast<int*>(out), value); };
    if (found.kind == MemoryKind::Pageable) return kInvalidValue;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return as_word(context_of(found.start));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return as_int(is_on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return as_word(address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return found.kind == MemoryKind::Device ? kInvalidValue : as_word(address);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return as_int(found.kind == MemoryKind::Managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return as_int(0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return as_word(found.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return as_word(found.size);
    default: return kNotSupported;
    }
}

static int pointer_attribute_list(unsigned count, const int* attributes, void** out, void* address) {
    // Unlike the call for one attribute, this one succeeds for any address.
    for (unsigned i = 0; i < count; ++i) {
        if (pointer_attribute(out[i], attributes[i], address)) *static_cast<char*>(out[i]) = 0;
    }
    return kSuccess;
}

static int address_range(uint64_t* start, size_t* size, void* address) {
    const Allocation found = allocation_at(address);
    return found.kind == MemoryKind::Pageable ? kNotFound : (may_give(start, found.start), may_give(size, found.size));
}

RUNTIME(cudaPointerGetAttributes, (cudaPointerAttributes* out, void* address), pointer_attributes(out, address))
DRIVER(cuPointerGetAttribute, (void* out, int attribute, void* address), pointer_attribute(out, attribute, address))
DRIVER(cuPointerGetAttributes, (unsigned count, int* attributes, void** out, void* address), pointer_attribute_list(count, attributes, out, address))
DRIVER(cuMemGetAddressRange, (uint64_t* start, size_t* size, void* address), address_range(start, size, address))
BOTH(cudaHostGetDevicePointer, cuMemHostGetDevicePointer, (void** out, void* block),
     allocation_at(block).kind == MemoryKind::Pageable ? kInvalidValue : give(out, block))
NO_EFFECT(cuPointerSetAttribute)

// Virtual memory.
DRIVER(cuMemGetAllocationGranularity, (size_t* out), give(out, kMappingGranularity))
DRIVER(cuMemAddressReserve, (uint64_t* out, size_t size, size_t alignment, uint64_t wanted),
       give(out, ask(Request::ReserveAddresses, size, alignment, wanted)))
DRIVER(cuMemCreate, (uint64_t* out, size_t size, CUmemAllocationProp* how),
       how ? give(out, ask(Request::CreatePhysicalMemory, size, Bytes{how, sizeof *how})) : kInvalidValue)
DRIVER(cuMemRelease, (uint64_t handle), ask(Request::ReleasePhysicalMemory, handle).status)
DRIVER(cuMemMap, (uint64_t address, size_t size, size_t offset, uint64_t handle), ask(Request::Map, address, size, offset, handle).status)
DRIVER(cuMemUnmap, (uint64_t address, size_t size), ask(Request::Unmap, address, size).status)
DRIVER(cuMemGetAllocationPropertiesFromHandle, (void* out, uint64_t handle), ask(Request::DescribePhysicalMemory, handle, out).status)
NO_EFFECT(cuMemAddressFree) NO_EFFECT(cuMemSetAccess)
