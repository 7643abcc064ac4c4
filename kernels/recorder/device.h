// The one device that the program sees: a small card of the target's architecture. It is the
// same on every machine, so that a recording is too, and it keeps device-sized grids small.

namespace {

constexpr int kMultiprocessors = 4;
constexpr int kThreadsPerBlock = 1024;
constexpr int kRegistersPerMultiprocessor = 64 << 10;
constexpr int kDefaultSharedPerBlock = 48 << 10;
constexpr int kKilohertz = 1000000;

int architecture() { return int(setting("REDUCE_ARCHITECTURE")); }
size_t memory_size() { return setting("REDUCE_MEMORY"); }

struct Multiprocessor {
    int threads;
    int blocks;
    int shared_per_block;
    int reserved_per_block;

    int shared() const { return shared_per_block + reserved_per_block; }
};

// src/ptx/limits.rs has the table.
Multiprocessor multiprocessor() {
    return {int(setting("REDUCE_THREADS")), int(setting("REDUCE_BLOCKS")), int(setting("REDUCE_SHARED")),
            int(setting("REDUCE_RESERVED"))};
}

// What is not listed is a feature that this card lacks.
int device_attribute(cudaDeviceAttr attribute) {
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return architecture() / 10;
    case cudaDevAttrComputeCapabilityMinor: return architecture() % 10;
    case cudaDevAttrMultiProcessorCount: return kMultiprocessors;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY: return kThreadsPerBlock;
    case cudaDevAttrMaxBlockDimZ: return 64;
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxPitch: return INT32_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 65535;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return multiprocessor().threads;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return multiprocessor().blocks;
    case cudaDevAttrMaxSharedMemoryPerBlock: return kDefaultSharedPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return multiprocessor().shared_per_block;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return multiprocessor().shared();
    case cudaDevAttrReservedSharedMemoryPerBlock: return multiprocessor().reserved_per_block;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return kRegistersPerMultiprocessor;
    case cudaDevAttrTotalConstantMemory: return 64 << 10;
    case cudaDevAttrL2CacheSize: return 4 << 20;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return kKilohertz;
    case cudaDevAttrGlobalMemoryBusWidth: return 128;
    case cudaDevAttrClusterLaunch: return architecture() >= 90;
    case cudaDevAttrTextureAlignment: return 512;
    case cudaDevAttrTexturePitchAlignment: return 32;
    case cudaDevAttrAsyncEngineCount:
    case cudaDevAttrSingleToDoublePrecisionPerfRatio: return 2;
    case cudaDevAttrGpuOverlap:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrGlobalL1CacheSupported:
    case cudaDevAttrLocalL1CacheSupported:
    case cudaDevAttrComputePreemptionSupported:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    default: return 0;
    }
}

cudaError_t check_device(int device) {
    return report(device == 0 ? cudaSuccess : cudaErrorInvalidDevice);
}

constexpr int kLimits = 8;
size_t limits[kLimits] = {1024, 1 << 20, 8 << 20, 2, 2048, 64};

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaSetDevice(int device) { return check_device(device); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return give(device, 0); }
cudaError_t cudaGetDeviceFlags(unsigned* flags) { return give(flags, cudaDeviceMapHost); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return give(can, 0); }

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
    return give(config, cudaFuncCachePreferNone);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    return device == 0 ? give(value, device_attribute(attribute)) : check_device(device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int device) {
    if (device != 0) return check_device(device);
    if (!card) return report(cudaErrorInvalidValue);
    memset(card, 0, sizeof *card);
    snprintf(card->name, sizeof card->name, "reduce sm_%d", architecture());
    card->totalGlobalMem = memory_size();
#define FROM(field, attribute) card->field = device_attribute(cudaDevAttr##attribute)
    FROM(major, ComputeCapabilityMajor);
    FROM(minor, ComputeCapabilityMinor);
    FROM(multiProcessorCount, MultiProcessorCount);
    FROM(warpSize, WarpSize);
    FROM(maxThreadsPerBlock, MaxThreadsPerBlock);
    FROM(maxThreadsDim[0], MaxBlockDimX);
    FROM(maxThreadsDim[1], MaxBlockDimY);
    FROM(maxThreadsDim[2], MaxBlockDimZ);
    FROM(maxGridSize[0], MaxGridDimX);
    FROM(maxGridSize[1], MaxGridDimY);
    FROM(maxGridSize[2], MaxGridDimZ);
    FROM(memPitch, MaxPitch);
    FROM(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
    FROM(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
    FROM(sharedMemPerBlock, MaxSharedMemoryPerBlock);
    FROM(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
    FROM(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
    FROM(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
    FROM(regsPerBlock, MaxRegistersPerBlock);
    FROM(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
    FROM(totalConstMem, TotalConstantMemory);
    FROM(l2CacheSize, L2CacheSize);
    FROM(memoryBusWidth, GlobalMemoryBusWidth);
    FROM(textureAlignment, TextureAlignment);
    FROM(texturePitchAlignment, TexturePitchAlignment);
    FROM(asyncEngineCount, AsyncEngineCount);
    FROM(concurrentKernels, ConcurrentKernels);
    FROM(canMapHostMemory, CanMapHostMemory);
    FROM(unifiedAddressing, UnifiedAddressing);
    FROM(managedMemory, ManagedMemory);
    FROM(concurrentManagedAccess, ConcurrentManagedAccess);
    FROM(clusterLaunch, ClusterLaunch);
    FROM(cooperativeLaunch, CooperativeLaunch);
    FROM(streamPrioritiesSupported, StreamPrioritiesSupported);
    FROM(globalL1CacheSupported, GlobalL1CacheSupported);
    FROM(localL1CacheSupported, LocalL1CacheSupported);
    FROM(computePreemptionSupported, ComputePreemptionSupported);
    FROM(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem);
    FROM(hostRegisterSupported, HostRegisterSupported);
    FROM(memoryPoolsSupported, MemoryPoolsSupported);
#if CUDART_VERSION < 13000
    FROM(clockRate, ClockRate);
    FROM(memoryClockRate, MemoryClockRate);
    FROM(deviceOverlap, GpuOverlap);
#endif
#undef FROM
    return report();
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
    return unsigned(limit) < kLimits ? give(value, limits[limit]) : report(cudaErrorInvalidValue);
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    const bool is_heap = limit == cudaLimitMallocHeapSize;
    if ((is_heap || limit == cudaLimitStackSize) && ask(Ask::SetLimit, value, is_heap).status != cudaSuccess) {
        return report(cudaErrorMemoryAllocation);
    }
    return unsigned(limit) < kLimits ? give(&limits[limit], value) : report(cudaErrorInvalidValue);
}

cudaError_t cudaDeviceReset() {
    sticky_error = last_error = cudaSuccess;
    return report(ask(Ask::Reset).status);
}

cudaError_t cudaDeviceSynchronize() { return order(Step::AwaitDevice); }
extern "C" cudaError_t cudaThreadSynchronize() { return order(Step::AwaitDevice); }

NO_EFFECT(cudaInitDevice)
NO_EFFECT(cudaSetDeviceFlags)
NO_EFFECT(cudaDeviceSetCacheConfig)
NO_EFFECT(cudaDeviceSetSharedMemConfig)
NO_EFFECT(cudaCtxResetPersistingL2Cache)
NO_EFFECT(cudaProfilerStart)
NO_EFFECT(cudaProfilerStop)
