// The one device that the program sees, and its contexts. src/launches/standin/device.rs describes it.

constexpr int kAttributeCount = sizeof kAttributes / sizeof *kAttributes;
inline uint64_t attribute_values[kAttributeCount];
inline uint64_t memory_size;

// Both APIs number the attributes alike. One that is not listed is a feature that the device lacks.
static int device_attribute(int attribute) {
    if (!memory_size) memory_size = ask(Request::DescribeDevice, word(attribute_values)).value;
    for (int i = 0; i < kAttributeCount; ++i) {
        if (kAttributes[i] == attribute) return attribute_values[i];
    }
    return 0;
}

#define ATTRIBUTE(name) device_attribute(cudaDevAttr##name)

static int architecture() { return 10 * ATTRIBUTE(ComputeCapabilityMajor) + ATTRIBUTE(ComputeCapabilityMinor); }
static uint64_t total_memory() { return architecture(), memory_size; }
static int check_device(int device) { return device == 0 ? kSuccess : kInvalidDevice; }

static int device_name(char* out, int size, int device) {
    return device ? kInvalidDevice : (snprintf(out, size, "reduce sm_%d", architecture()), kSuccess);
}

static int describe_device(cudaDeviceProp* out, int device) {
    if (device != 0) return kInvalidDevice;
    if (!out) return kInvalidValue;
    memset(out, 0, sizeof *out);
    device_name(out->name, sizeof out->name, device);
    out->totalGlobalMem = total_memory();
#define FROM(field, attribute) out->field = ATTRIBUTE(attribute);
    // clang-format off
    FROM(major, ComputeCapabilityMajor) FROM(minor, ComputeCapabilityMinor)
    FROM(multiProcessorCount, MultiProcessorCount) FROM(warpSize, WarpSize)
    FROM(maxThreadsPerBlock, MaxThreadsPerBlock) FROM(memPitch, MaxPitch)
    FROM(maxThreadsDim[0], MaxBlockDimX) FROM(maxThreadsDim[1], MaxBlockDimY) FROM(maxThreadsDim[2], MaxBlockDimZ)
    FROM(maxGridSize[0], MaxGridDimX) FROM(maxGridSize[1], MaxGridDimY) FROM(maxGridSize[2], MaxGridDimZ)
    FROM(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor)
    FROM(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor)
    FROM(sharedMemPerBlock, MaxSharedMemoryPerBlock) FROM(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin)
    FROM(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor)
    FROM(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock)
    FROM(regsPerBlock, MaxRegistersPerBlock) FROM(regsPerMultiprocessor, MaxRegistersPerMultiprocessor)
    FROM(totalConstMem, TotalConstantMemory) FROM(l2CacheSize, L2CacheSize) FROM(memoryBusWidth, GlobalMemoryBusWidth)
    FROM(persistingL2CacheMaxSize, MaxPersistingL2CacheSize) FROM(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize)
    FROM(textureAlignment, TextureAlignment) FROM(texturePitchAlignment, TexturePitchAlignment)
    FROM(surfaceAlignment, SurfaceAlignment) FROM(maxTexture1D, MaxTexture1DWidth)
    FROM(maxTexture2D[0], MaxTexture2DWidth) FROM(maxTexture2D[1], MaxTexture2DHeight)
    FROM(maxTexture3D[0], MaxTexture3DWidth) FROM(maxTexture3D[1], MaxTexture3DHeight) FROM(maxTexture3D[2], MaxTexture3DDepth)
    FROM(asyncEngineCount, AsyncEngineCount) FROM(concurrentKernels, ConcurrentKernels)
    FROM(canMapHostMemory, CanMapHostMemory) FROM(unifiedAddressing, UnifiedAddressing)
    FROM(managedMemory, ManagedMemory) FROM(concurrentManagedAccess, ConcurrentManagedAccess)
    FROM(clusterLaunch, ClusterLaunch) FROM(cooperativeLaunch, CooperativeLaunch)
    FROM(streamPrioritiesSupported, StreamPrioritiesSupported)
    FROM(globalL1CacheSupported, GlobalL1CacheSupported) FROM(localL1CacheSupported, LocalL1CacheSupported)
    FROM(computePreemptionSupported, ComputePreemptionSupported)
    FROM(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem)
    FROM(hostRegisterSupported, HostRegisterSupported) FROM(memoryPoolsSupported, MemoryPoolsSupported)
#if CUDART_VERSION < 13000
    FROM(clockRate, ClockRate) FROM(memoryClockRate, MemoryClockRate) FROM(deviceOverlap, GpuOverlap)
#endif
    // clang-format on
#undef FROM
    return kSuccess;
}

BOTH(cudaGetDeviceCount, cuDeviceGetCount, (int* out), give(out, 1))
RUNTIME(cudaGetDevice, (int* out), give(out, 0))
RUNTIME(cudaChooseDevice, (int* out), give(out, 0))
RUNTIME(cudaSetDevice, (int device), check_device(device))
RUNTIME(cudaInitDevice, (int device), check_device(device))
DRIVER(cuDeviceGet, (int* out, int device), device ? kInvalidDevice : give(out, 0))
RUNTIME(cudaGetDeviceProperties, (cudaDeviceProp* out, int device), describe_device(out, device))
BOTH(cudaDeviceGetAttribute, cuDeviceGetAttribute, (int* out, int attribute, int device),
     device ? kInvalidDevice : give(out, device_attribute(attribute)))
DRIVER(cuDeviceGetName, (char* out, int size, int device), device_name(out, size, device))
DRIVER(cuDeviceTotalMem, (size_t* out), give(out, total_memory()))
DRIVER(cuDeviceComputeCapability, (int* major, int* minor), (give(major, architecture() / 10), give(minor, architecture() % 10)))
EXACT_DRIVER("cuDeviceGetUuid", (CUuuid* out), give(out, CUuuid{{'r', 'e', 'd', 'u', 'c', 'e'}}))
EXACT_DRIVER("cuDeviceGetUuid_v2", (CUuuid* out), give(out, CUuuid{{'r', 'e', 'd', 'u', 'c', 'e'}}))
BOTH(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId, (char* out, int size), (snprintf(out, size, "0000:00:00.0"), kSuccess))
BOTH(cudaDeviceGetByPCIBusId, cuDeviceGetByPCIBusId, (int* out, const char* id),
     !id ? kInvalidValue : id[strspn(id, "0:.")] ? kInvalidDevice : give(out, 0))
BOTH(cudaDriverGetVersion, cuDriverGetVersion, (int* out), give(out, CUDART_VERSION))
RUNTIME(cudaRuntimeGetVersion, (int* out), give(out, CUDART_VERSION))
BOTH(cudaGetDeviceFlags, cuCtxGetFlags, (unsigned* out), give(out, cudaDeviceMapHost))
BOTH(cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer, (int* out), give(out, 0))
inline int cache_preference;
BOTH(cudaDeviceGetCacheConfig, cuCtxGetCacheConfig, (int* out), give(out, cache_preference))
BOTH(cudaDeviceSetCacheConfig, cuCtxSetCacheConfig, (int preference), give(&cache_preference, preference))
NO_EFFECT(cuInit) NO_EFFECT(cudaSetDeviceFlags) NO_EFFECT(cuCtxSetFlags) NO_EFFECT(cudaSetValidDevices)
NO_EFFECT(cudaDeviceSetSharedMemConfig) NO_EFFECT(cuCtxSetSharedMemConfig)
NO_EFFECT(cudaCtxResetPersistingL2Cache) NO_EFFECT(cuCtxResetPersistingL2Cache)
NO_EFFECT(cudaProfilerStart) NO_EFFECT(cuProfilerStart) NO_EFFECT(cudaProfilerStop) NO_EFFECT(cuProfilerStop)

constexpr unsigned kLimitCount = 8;
inline size_t limits[kLimitCount] = {1024, 1 << 20, 8 << 20, 2, 2048, 64};

static int set_limit(unsigned limit, size_t value) {
    const bool is_heap = limit == cudaLimitMallocHeapSize;
    if (is_heap || limit == cudaLimitStackSize) {
        if (const int status = ask(Request::SetLimit, value, is_heap).status) return status;
    }
    return limit < kLimitCount ? give(&limits[limit], value) : kInvalidValue;
}

BOTH(cudaDeviceSetLimit, cuCtxSetLimit, (unsigned limit, size_t value), set_limit(limit, value))
BOTH(cudaDeviceGetLimit, cuCtxGetLimit, (size_t* out, unsigned limit), limit < kLimitCount ? give(out, limits[limit]) : kInvalidValue)
BOTH(cudaDeviceReset, cuDevicePrimaryCtxReset, (), (last_error = kSuccess, ask(Request::Reset).status))

// All contexts share the device's memory, so a context is only a handle.
struct PushedContext {
    Context* earlier;
    PushedContext* below;
};
inline thread_local PushedContext* pushed_contexts;

static int push_context(Context* context) {
    pushed_contexts = new_handle(PushedContext{current_context, pushed_contexts});
    return give(&current_context, context);
}

static int pop_context(Context** out) {
    if (!current_context) return CUDA_ERROR_INVALID_CONTEXT;
    may_give(out, current_context);
    PushedContext* top = pushed_contexts;
    current_context = top ? top->earlier : nullptr;
    if (top) pushed_contexts = top->below, free(top);
    return kSuccess;
}

static int create_context(Context** out) { return push_context(new_handle(Context{})), give(out, current_context); }

EXACT_DRIVER("cuCtxCreate_v2", (Context** out), create_context(out))
EXACT_DRIVER("cuCtxCreate_v3", (Context** out), create_context(out))
EXACT_DRIVER("cuCtxCreate_v4", (Context** out), create_context(out))
DRIVER(cuCtxDestroy, (Context* context), (context == current_context && pop_context(nullptr), await_device()))
DRIVER(cuCtxPushCurrent, (Context* context), push_context(context))
DRIVER(cuCtxPopCurrent, (Context** out), pop_context(out))
DRIVER(cuCtxSetCurrent, (Context* context), give(&current_context, context))
DRIVER(cuCtxGetCurrent, (Context** out), give(out, current_context))
EXACT_DRIVER("cuCtxGetDevice", (int* out), current_context ? give(out, 0) : CUDA_ERROR_INVALID_CONTEXT)
EXACT_DRIVER("cuCtxGetDevice_v2", (int* out), give(out, 0))
DRIVER(cuCtxGetId, (Context* context, uint64_t* out), give(out, context ? context : current_context))
DRIVER(cuCtxGetApiVersion, (Context*, unsigned* out), give(out, 3020))

static int retain_primary_context(Context** out) { return __atomic_add_fetch(&primary_context.users, 1, __ATOMIC_RELAXED), give(out, &primary_context); }
static int release_primary_context() { return __atomic_sub_fetch(&primary_context.users, 1, __ATOMIC_RELAXED), kSuccess; }

DRIVER(cuDevicePrimaryCtxRetain, (Context** out, int device), device ? kInvalidDevice : retain_primary_context(out))
DRIVER(cuDevicePrimaryCtxRelease, (int device), device ? kInvalidDevice : release_primary_context())
DRIVER(cuDevicePrimaryCtxGetState, (int, unsigned* flags, int* is_active),
       (may_give(flags, 0), may_give(is_active, primary_context.users > 0 || primary_context.serves_the_runtime)))
NO_EFFECT(cuDevicePrimaryCtxSetFlags)
