// Kernels: what nvcc's stubs register, their attributes, and launches.

namespace {

constexpr int kRegistersPerThread = 32;

struct Kernel {
    const void* stub;
    const char* name;
    int dynamic_shared_limit;
    Kernel* next;
};

Kernel* kernels;

// A handle from cudaGetKernel is the stub's address too.
Kernel* find_kernel(const void* stub) {
    Kernel* kernel = kernels;
    while (kernel && kernel->stub != stub) kernel = kernel->next;
    return kernel;
}

struct Resources {
    uint64_t static_shared;
    uint64_t most_threads;
};

Resources resources_of(const Kernel& kernel) {
    Resources resources;
    ask(Ask::DescribeKernel, kernel.name, strlen(kernel.name), &resources);
    return resources;
}

size_t dynamic_shared_limit(const Kernel& kernel, const Resources& resources) {
    if (kernel.dynamic_shared_limit >= 0) return kernel.dynamic_shared_limit;
    const size_t fixed = resources.static_shared;
    return fixed < kDefaultSharedPerBlock ? kDefaultSharedPerBlock - fixed : 0;
}

bool fits(dim3 extent, unsigned x, unsigned y, unsigned z) {
    return extent.x - 1 < x && extent.y - 1 < y && extent.z - 1 < z;
}

cudaError_t launch(const void* stub, dim3 grid, dim3 block, void** args, size_t shared,
                   cudaStream_t stream, uint64_t grouping = 0, bool is_dependent = false) {
    if (sticky_error != cudaSuccess) return report();
    const Kernel* kernel = find_kernel(stub);
    if (!kernel) return reject(Operation::Launch, "of something that is no kernel", cudaErrorInvalidDeviceFunction);
    // Launches are matched to the source by name.
    for (const Kernel* other = kernels; other; other = other->next) {
        if (other->stub != stub && strcmp(other->name, kernel->name) == 0) {
            reduce_uncovered("a kernel that has a namesake in another object or library");
        }
    }
    const Resources resources = resources_of(*kernel);
    const size_t allowed = dynamic_shared_limit(*kernel, resources);
    const bool is_shaped = fits(grid, INT32_MAX, 65535, 65535) && fits(block, 1024, 1024, 64) &&
                           block.x * block.y * block.z <= resources.most_threads;
    const Work work(stream, is_dependent ? Manner::Dependent : Manner::Asynchronous);
    if (!is_shaped || shared > allowed) {
        const Answer refused = ask(Ask::RefuseLaunch, kernel->name, strlen(kernel->name), allowed, shared, grid.x,
                                   grid.y, grid.z, block.x, block.y, block.z);
        // CUDA 13 has no status of its own for a bad shape.
        const bool names_shape = !is_shaped && CUDART_VERSION < 13000;
        return rejected({names_shape ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue, refused.value});
    }
    // As on a GPU, a fault shows only in the calls that follow.
    sticky_error = ask(Ask::Launch, kernel->name, strlen(kernel->name), args, shared, grid.x,
                       grid.y, grid.z, block.x, block.y, block.z, grouping)
                       .status;
    return cudaSuccess;
}

// Zeros if it names none.
dim3 cluster_of(const cudaLaunchConfig_t& config) {
    for (unsigned i = 0; i < config.numAttrs; ++i) {
        const auto& cluster = config.attrs[i].val.clusterDim;
        if (config.attrs[i].id == cudaLaunchAttributeClusterDimension) return {cluster.x, cluster.y, cluster.z};
    }
    return {0, 0, 0};
}

// `<<<...>>>` pushes one of these. They nest, because an argument may itself launch a kernel.
struct Configuration {
    dim3 grid;
    dim3 block;
    size_t shared;
    cudaStream_t stream;
    Configuration* outer;
};

thread_local Configuration* configuration;
void* the_module;

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) { return &the_module; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*,
                            dim3*, dim3*, int*) {
    kernels = new Kernel{stub, name, -1, kernels};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    configuration = new Configuration{grid, block, shared, stream, configuration};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    Configuration* top = configuration;
    if (!top) return report(cudaErrorMissingConfiguration);
    *grid = top->grid;
    *block = top->block;
    *shared = top->shared;
    *static_cast<cudaStream_t*>(stream) = top->stream;
    configuration = top->outer;
    delete top;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* stub) {
    *handle = stub;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** args,
                               size_t shared, cudaStream_t stream) {
    return launch(handle, grid, block, args, shared, stream);
}

}  // extern "C"

#if CUDART_VERSION >= 12010
cudaError_t cudaGetKernel(cudaKernel_t* handle, const void* stub) { return give(handle, stub); }
#endif

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** args, size_t shared,
                             cudaStream_t stream) {
    return launch(stub, grid, block, args, shared, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** args,
                                        size_t shared, cudaStream_t stream) {
    return launch(stub, grid, block, args, shared, stream, packed_grouping(true, {0, 0, 0}));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** args) {
    if (!config) return reject(Operation::Launch, "with no configuration");
    bool is_cooperative = false, is_dependent = false;
    for (unsigned i = 0; i < config->numAttrs; ++i) {
        if (config->attrs[i].id == cudaLaunchAttributeCooperative) {
            is_cooperative = config->attrs[i].val.cooperative;
        }
        if (config->attrs[i].id == cudaLaunchAttributeProgrammaticStreamSerialization) {
            is_dependent = config->attrs[i].val.programmaticStreamSerializationAllowed;
        }
    }
    const dim3 cluster = cluster_of(*config);
    return launch(stub, config->gridDim, config->blockDim, args, config->dynamicSmemBytes,
                  config->stream, packed_grouping(is_cooperative, {cluster.x, cluster.y, cluster.z}), is_dependent);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* out, const void* stub) {
    const Kernel* kernel = find_kernel(stub);
    if (!kernel) return report(cudaErrorInvalidDeviceFunction);
    const Resources resources = resources_of(*kernel);
    cudaFuncAttributes attributes = {};
    attributes.sharedSizeBytes = resources.static_shared;
    attributes.maxThreadsPerBlock = int(resources.most_threads);
    attributes.maxDynamicSharedSizeBytes = int(dynamic_shared_limit(*kernel, resources));
    attributes.numRegs = kRegistersPerThread;
    attributes.ptxVersion = attributes.binaryVersion = architecture();
    attributes.preferredShmemCarveout = cudaSharedmemCarveoutDefault;
    return give(out, attributes);
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
    Kernel* kernel = find_kernel(stub);
    if (!kernel) return report(cudaErrorInvalidDeviceFunction);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return report();
    const uint64_t total = value + resources_of(*kernel).static_shared;
    if (value < 0 || total > uint64_t(multiprocessor().shared_per_block)) {
        return report(cudaErrorInvalidValue);
    }
    return give(&kernel->dynamic_shared_limit, value);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* out, const void* stub, int threads,
                                                          size_t dynamic_shared) {
    const Kernel* kernel = find_kernel(stub);
    if (!kernel) return report(cudaErrorInvalidDeviceFunction);
    if (threads <= 0) return report(cudaErrorInvalidValue);
    const Resources resources = resources_of(*kernel);
    if (uint64_t(threads) > resources.most_threads) return give(out, 0);
    const Multiprocessor room = multiprocessor();
    const size_t shared = resources.static_shared + dynamic_shared + room.reserved_per_block;
    int blocks = room.threads / ((threads + 31) / 32 * 32);
    if (blocks > room.blocks) blocks = room.blocks;
    if (shared > 0 && room.shared() / shared < size_t(blocks)) blocks = int(room.shared() / shared);
    return give(out, blocks);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* out, const void* stub,
                                                                   int threads, size_t shared,
                                                                   unsigned) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(out, stub, threads, shared);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* out, const void* stub, int blocks,
                                                      int) {
    const Kernel* kernel = find_kernel(stub);
    if (!kernel) return report(cudaErrorInvalidDeviceFunction);
    if (blocks <= 0) return report(cudaErrorInvalidValue);
    const Resources resources = resources_of(*kernel);
    const size_t share = multiprocessor().shared() / blocks;
    const size_t taken = resources.static_shared + multiprocessor().reserved_per_block;
    const size_t left = share > taken ? share - taken : 0;
    const size_t limit = dynamic_shared_limit(*kernel, resources);
    return give(out, left < limit ? left : limit);
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* out, const void*, const cudaLaunchConfig_t*) {
    return give(out, kMultiprocessors);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* out, const void*, const cudaLaunchConfig_t* config) {
    if (!config) return report(cudaErrorInvalidValue);
    const dim3 cluster = cluster_of(*config);
    const int blocks = cluster.x ? cluster.x * cluster.y * cluster.z : 1;
    return give(out, blocks < kMultiprocessors ? kMultiprocessors / blocks : 1);
}

NO_EFFECT(cudaFuncSetCacheConfig)
NO_EFFECT(cudaFuncSetSharedMemConfig)
