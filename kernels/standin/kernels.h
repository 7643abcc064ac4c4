// Launches, the attributes of kernels, and occupancy.

struct Launch {
    dim3 grid, block;
    size_t shared_bytes;
    // A pointer to each argument, or else the driver API's list with all of them in one buffer.
    void **arguments, **extra = nullptr;
    bool is_cooperative = false, is_dependent = false;
    unsigned cluster[3] = {};
    Event* event = nullptr;

    // Both APIs lay their attributes out alike.
    Launch& with(const void* list, unsigned count) {
        for (const auto* it = static_cast<const cudaLaunchAttribute*>(list); count > 0; --count, ++it) {
            if (it->id == cudaLaunchAttributeCooperative) is_cooperative = it->val.cooperative;
            if (it->id == cudaLaunchAttributeProgrammaticStreamSerialization) is_dependent = it->val.programmaticStreamSerializationAllowed;
            if (it->id == cudaLaunchAttributeClusterDimension) memcpy(cluster, &it->val.clusterDim, sizeof cluster);
            if (it->id == cudaLaunchAttributeProgrammaticEvent) event = reinterpret_cast<Event*>(it->val.programmaticEvent.event);
        }
        return *this;
    }
};

static int load_parameters(Kernel* kernel) {
    constexpr size_t kMaxParameters = 32764;
    if (kernel->parameters) return kSuccess;
    if (const int status = load_managed_variables(kernel->module)) return status;
    auto* list = static_cast<Parameter*>(malloc(kMaxParameters * sizeof(Parameter)));
    const int status = give(&kernel->parameter_count, ask(Request::ListParameters, kernel->id, list));
    if (!status) kernel->parameters = static_cast<Parameter*>(realloc(list, kernel->parameter_count * sizeof(Parameter) + 1));
    return status;
}

static int launch(const Destination& destination, const void* function, const Launch& given) {
    if (is_forked()) return reject_launch_after_fork();
    const Lock lock;
    Kernel* kernel = kernels.find(function);
    if (!kernel) return reject(CallKind::Launch, "of something that is no kernel", load(kernel));
    if (const int status = load(kernel)) return status;
    if (const int status = load_parameters(kernel)) return status;
    static char packed[32 << 10];
    Bytes arguments = {packed, 0};
    for (uint64_t i = 0; given.arguments && i < kernel->parameter_count; ++i) {
        const auto [offset, size] = kernel->parameters[i];
        memcpy(packed + offset, given.arguments[i], size);
        arguments.size = offset + size;
    }
    for (void** it = given.extra; it && it[0] != CU_LAUNCH_PARAM_END; it += 2) {
        if (it[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) arguments.data = it[1];
        if (it[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) arguments.size = *static_cast<size_t*>(it[1]);
    }
    const dim3 grid = given.grid, block = given.block;
    const int status = submit(destination, Operation::Launch, kernel->id, grid.x, grid.y, grid.z, block.x, block.y, block.z, given.shared_bytes,
                              given.cluster[0], given.cluster[1], given.cluster[2], given.is_cooperative, given.is_dependent, arguments);
    // The kernel that waits for such an event orders itself after this one with `griddepcontrol.wait`.
    return status || !given.event ? status : record_event(destination, given.event);
}

static Launch launch_of(const cudaLaunchConfig_t& config, void** arguments) {
    return Launch{config.gridDim, config.blockDim, config.dynamicSmemBytes, arguments}.with(config.attrs, config.numAttrs);
}

static Launch launch_of(const CUlaunchConfig& config, void** arguments, void** extra) {
    const dim3 grid(config.gridDimX, config.gridDimY, config.gridDimZ), block(config.blockDimX, config.blockDimY, config.blockDimZ);
    return Launch{grid, block, config.sharedMemBytes, arguments, extra}.with(config.attrs, config.numAttrs);
}

#define RUNTIME_LAUNCH (void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream)
#define DRIVER_LAUNCH void* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, cudaStream_t stream, void** arguments
RUNTIME(cudaLaunchKernel, RUNTIME_LAUNCH, launch(in(stream), kernel, {grid, block, shared, arguments}))
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
RUNTIME(__cudaLaunchKernel_ptsz, RUNTIME_LAUNCH, launch(in(stream), kernel, {grid, block, shared, arguments}))
#else
RUNTIME(__cudaLaunchKernel, RUNTIME_LAUNCH, launch(in(stream), kernel, {grid, block, shared, arguments}))
#endif
RUNTIME(cudaLaunchCooperativeKernel, RUNTIME_LAUNCH, launch(in(stream), kernel, {grid, block, shared, arguments, nullptr, true}))
RUNTIME(cudaLaunchKernelExC, (const cudaLaunchConfig_t* config, void* kernel, void** arguments),
        config ? launch(in(config->stream), kernel, launch_of(*config, arguments)) : reject(CallKind::Launch, "with no configuration"))
DRIVER(cuLaunchKernel, (DRIVER_LAUNCH, void** extra), launch(in(stream), kernel, {{gx, gy, gz}, {bx, by, bz}, shared, arguments, extra}))
DRIVER(cuLaunchCooperativeKernel, (DRIVER_LAUNCH), launch(in(stream), kernel, {{gx, gy, gz}, {bx, by, bz}, shared, arguments, nullptr, true}))
DRIVER(cuLaunchKernelEx, (const CUlaunchConfig* config, void* kernel, void** arguments, void** extra),
       config ? launch(in(config->hStream), kernel, launch_of(*config, arguments, extra)) : reject(CallKind::Launch, "with no configuration"))

// `<<<...>>>` pushes one of these. They nest, because an argument may itself launch a kernel.
struct Configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    Configuration* outer;
};
inline thread_local Configuration* configuration;

static int pop_configuration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
    Configuration* top = configuration;
    if (!top) return cudaErrorMissingConfiguration;
    *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream;
    configuration = top->outer;
    return free(top), kSuccess;
}

FUNCTION(int, __cudaPushCallConfiguration, (dim3 grid, dim3 block, size_t shared, cudaStream_t stream),
         give(&configuration, new_handle(Configuration{grid, block, shared, stream, configuration})))
RUNTIME(__cudaPopCallConfiguration, (dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream), pop_configuration(grid, block, shared, stream))

// Makes a request about a kernel.
template <typename... Fields>
static Reply ask_about(const void* function, Request request, const Fields&... fields) {
    Kernel* kernel = kernels.find(function);
    const int status = load(kernel);
    return status ? Reply{word(status), 0} : ask(request, kernel->id, fields...);
}

// Both APIs number the attributes alike.
static int kernel_attribute(int* out, int attribute, const void* function) {
    const auto get = [&](KernelAttribute which) { return give(out, ask_about(function, Request::GetKernelAttribute, which)); };
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return get(KernelAttribute::MaxThreads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return get(KernelAttribute::StaticShared);
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return get(KernelAttribute::Registers);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return get(KernelAttribute::PtxArchitecture);
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return give(out, architecture());
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return get(KernelAttribute::MaxDynamicShared);
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: return get(KernelAttribute::AllowsLargeClusters);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return give(out, cudaSharedmemCarveoutDefault);
    default: return give(out, 0);
    }
}

static int kernel_attributes(cudaFuncAttributes* out, const void* function) {
    int values[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT + 1];
    for (int i = 0; i <= CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT; ++i) {
        if (const int status = kernel_attribute(&values[i], i, function)) return status;
    }
    cudaFuncAttributes all = {};
    all.maxThreadsPerBlock = values[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK];
    all.sharedSizeBytes = values[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES];
    all.numRegs = values[CU_FUNC_ATTRIBUTE_NUM_REGS];
    all.ptxVersion = values[CU_FUNC_ATTRIBUTE_PTX_VERSION];
    all.binaryVersion = values[CU_FUNC_ATTRIBUTE_BINARY_VERSION];
    all.maxDynamicSharedSizeBytes = values[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES];
    all.preferredShmemCarveout = values[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT];
    return give(out, all);
}

static int set_kernel_attribute(const void* function, int attribute, int value) {
    const auto set = [&](KernelAttribute which) { return int(ask_about(function, Request::SetKernelAttribute, which, value).status); };
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return set(KernelAttribute::MaxDynamicShared);
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) return set(KernelAttribute::AllowsLargeClusters);
    return kernels.find(function) ? kSuccess : load(kernels.find(function));
}

static int parameter_info(const void* function, size_t index, size_t* offset, size_t* size) {
    Kernel* kernel = kernels.find(function);
    if (const int status = load(kernel)) return status;
    if (const int status = load_parameters(kernel)) return status;
    if (index >= kernel->parameter_count) return kInvalidValue;
    return may_give(size, kernel->parameters[index].size), give(offset, kernel->parameters[index].offset);
}

RUNTIME(cudaFuncGetAttributes, (cudaFuncAttributes* out, void* kernel), kernel_attributes(out, kernel))
DRIVER(cuFuncGetAttribute, (int* out, int attribute, void* kernel), kernel_attribute(out, attribute, kernel))
DRIVER(cuKernelGetAttribute, (int* out, int attribute, void* kernel), kernel_attribute(out, attribute, kernel))
BOTH(cudaFuncSetAttribute, cuFuncSetAttribute, (void* kernel, int attribute, int value), set_kernel_attribute(kernel, attribute, value))
RUNTIME(cudaKernelSetAttributeForDevice, (void* kernel, int attribute, int value), set_kernel_attribute(kernel, attribute, value))
DRIVER(cuKernelSetAttribute, (int attribute, int value, void* kernel), set_kernel_attribute(kernel, attribute, value))
BOTH(cudaFuncGetParamInfo, cuFuncGetParamInfo, (void* kernel, size_t index, size_t* offset, size_t* size), parameter_info(kernel, index, offset, size))
DRIVER(cuKernelGetParamInfo, (void* kernel, size_t index, size_t* offset, size_t* size), parameter_info(kernel, index, offset, size))
NO_EFFECT(cudaFuncSetCacheConfig) NO_EFFECT(cuFuncSetCacheConfig) NO_EFFECT(cuKernelSetCacheConfig)
NO_EFFECT(cudaFuncSetSharedMemConfig) NO_EFFECT(cuFuncSetSharedMemConfig)

static int occupancy(int* out, const void* kernel, int threads, size_t shared) {
    return threads > 0 ? give(out, ask_about(kernel, Request::Occupancy, threads, shared)) : kInvalidValue;
}

// The largest block size that fills a multiprocessor best.
static int best_block_size(int* grid, int* block, const void* kernel, CUoccupancyB2DSize shared_for, size_t shared, int limit) {
    int most_threads = 0;
    for (int threads = limit > 0 && limit < 1024 ? limit : 1024, blocks; threads > 0; threads = (threads - 1) / 32 * 32) {
        if (const int status = occupancy(&blocks, kernel, threads, shared_for ? shared_for(threads) : shared)) return status;
        if (blocks * threads > most_threads) most_threads = blocks * threads, *grid = blocks * ATTRIBUTE(MultiProcessorCount), *block = threads;
    }
    return kSuccess;
}

static int available_shared(size_t* out, const void* kernel, int blocks) {
    int fixed, limit;
    if (blocks <= 0) return kInvalidValue;
    if (const int status = kernel_attribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel)) return status;
    kernel_attribute(&limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel);
    const int left = ATTRIBUTE(MaxSharedMemoryPerMultiprocessor) / blocks - fixed - ATTRIBUTE(ReservedSharedMemoryPerBlock);
    return give(out, left < 0 ? 0 : left < limit ? left : limit);
}

static int active_clusters(int* out, const void* kernel, const Launch& given) {
    const int blocks = given.cluster[0] ? given.cluster[0] * given.cluster[1] * given.cluster[2] : 1;
    const int status = occupancy(out, kernel, given.block.x * given.block.y * given.block.z, given.shared_bytes);
    return status ? status : give(out, *out * ATTRIBUTE(MultiProcessorCount) / blocks);
}

static int largest_cluster(int* out, const void* kernel) {
    const int status = kernel_attribute(out, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, kernel);
    return status ? status : give(out, *out ? 16 : 8);
}

#define OCCUPANCY (int* out, void* kernel, int threads, size_t shared), occupancy(out, kernel, threads, shared)
#define BEST_BLOCK_SIZE (int* grid, int* block, void* kernel, CUoccupancyB2DSize shared_for, size_t shared, int limit), \
    best_block_size(grid, block, kernel, shared_for, shared, limit)
#define APPLY(macro, ...) macro(__VA_ARGS__)
APPLY(BOTH, cudaOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor, OCCUPANCY)
APPLY(BOTH, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, OCCUPANCY)
APPLY(DRIVER, cuOccupancyMaxPotentialBlockSize, BEST_BLOCK_SIZE)
APPLY(DRIVER, cuOccupancyMaxPotentialBlockSizeWithFlags, BEST_BLOCK_SIZE)
BOTH(cudaOccupancyAvailableDynamicSMemPerBlock, cuOccupancyAvailableDynamicSMemPerBlock, (size_t* out, void* kernel, int blocks),
     available_shared(out, kernel, blocks))
BOTH(cudaOccupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize, (int* out, void* kernel), largest_cluster(out, kernel))
RUNTIME(cudaOccupancyMaxActiveClusters, (int* out, void* kernel, cudaLaunchConfig_t* config),
        config ? active_clusters(out, kernel, launch_of(*config, nullptr)) : kInvalidValue)
DRIVER(cuOccupancyMaxActiveClusters, (int* out, void* kernel, CUlaunchConfig* config),
       config ? active_clusters(out, kernel, launch_of(*config, nullptr, nullptr)) : kInvalidValue)
