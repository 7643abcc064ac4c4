// Offers launches to `reduce`, and pauses around those that it records, so that memory can be read.

#include <fstream>
#include <iterator>

namespace {

// Returns a function of the current context, or null. A launch may name a library's kernel instead.
CUfunction function_of(CUfunction handle, CUmodule& module) {
    if (DRIVER(cuFuncGetModule)(&module, handle)) return handle;
    const bool found = DRIVER(cuKernelGetFunction)(&handle, CUkernel(handle)) && DRIVER(cuFuncGetModule)(&module, handle);
    return found ? handle : nullptr;
}

std::shared_ptr<Kernel> find_kernel(CUfunction handle) {
    std::shared_ptr<Kernel>& kernel = state->kernels[handle];
    if (kernel) return kernel;
    kernel = std::make_shared<Kernel>();
    CUmodule module = nullptr;
    CUlibrary library = nullptr;
    const char* symbol = "";
    const CUfunction function = function_of(handle, module);
    const auto origin = state->origins.find(handle);
    if (function != handle || origin != state->origins.end()) {
        const CUkernel own = function != handle ? CUkernel(handle) : origin->second;
        DRIVER_AS(CUresult (*)(CUlibrary*, CUkernel), "cuKernelGetLibrary")(&library, own);
    }
    DRIVER(cuFuncGetName)(&symbol, function);
    kernel->symbol = symbol;
    CUresult status;
    for (size_t offset, size; (status = DRIVER(cuFuncGetParamInfo).status(function, kernel->parameters.size(), &offset, &size)) == CUDA_SUCCESS;) {
        kernel->parameters.emplace_back(offset, size);
    }
    kernel->has_parameters = function && status == CUDA_ERROR_INVALID_VALUE;

    CUdevice device = 0;
    int major = 0, minor = 0;
    char card[256] = "";
    DRIVER(cuCtxGetDevice)(&device);
    DRIVER(cuDeviceGetName)(card, int(sizeof card), device);
    DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    const Reply reply = request(Request::FindKernel, library ? word(library) : word(module), text(symbol), text(card), 10 * major + minor);
    kernel->id = reply.value, kernel->is_offered = reply.status;
    return kernel;
}

struct Launch {
    cupti::LaunchParameters given = {};
    std::shared_ptr<Kernel> kernel;
    Stream stream;
    bool is_cooperative = false, is_dependent = false;
    unsigned cluster[3] = {};
    std::vector<std::string> arguments;

    void set_attribute(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
        if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) is_cooperative = value.cooperative;
        if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) memcpy(cluster, &value.clusterDim, sizeof cluster);
        if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) is_dependent = value.programmaticStreamSerializationAllowed;
    }

    // Arguments are passed separately, or packed in one block.
    void copy_arguments() {
        const char* packed = nullptr;
        for (void** option = given.extra; option && *option != CU_LAUNCH_PARAM_END; option += 2) {
            if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = static_cast<char*>(option[1]);
        }
        for (const auto& [offset, size] : kernel->parameters) {
            if (!given.arguments && !packed) return;
            arguments.emplace_back(given.arguments ? static_cast<char*>(given.arguments[arguments.size()]) : packed + offset, size);
        }
    }

    void encode(Message& message) const {
        message.add_all(kernel->id, given.grid[0], given.grid[1], given.grid[2], given.block[0], given.block[1], given.block[2]);
        message.add_all(given.shared_bytes, packed_grouping(is_cooperative, cluster), is_dependent, stream, arguments.size());
        for (const std::string& argument : arguments) message.add(Bytes{argument.data(), argument.size()});
    }
};

Launch launch_of(const cupti::Call& call) {
    Launch launch;
    if (!starts_with(call.function, "cuLaunchKernelEx")) {
        launch.is_cooperative = !starts_with(call.function, "cuLaunchKernel");
        memcpy(&launch.given, call.parameters, sizeof launch.given - (launch.is_cooperative ? sizeof launch.given.extra : 0));
    } else if (const auto& given = *static_cast<const cupti::LaunchExParameters*>(call.parameters); given.config) {
        const CUlaunchConfig& config = *given.config;
        launch.given = {
            given.function,
            {config.gridDimX, config.gridDimY, config.gridDimZ},
            {config.blockDimX, config.blockDimY, config.blockDimZ},
            config.sharedMemBytes,
            config.hStream,
            given.arguments,
            given.extra,
        };
        for (unsigned i = 0; i < config.numAttrs; ++i) launch.set_attribute(config.attrs[i].id, config.attrs[i].value);
    }
    launch.stream = Stream(call, word(launch.given.stream));
    return launch;
}

// What only the calling thread knows.
struct Context {
    Caller caller{true};
    PythonAnswer arrays{"_reduce_pooled_arrays"};

    void encode(Message& message) const { message.add_all(caller, arrays); }
};

// Python may be running on another thread that waits for our lock, and may itself call CUDA.
std::unique_ptr<Context> find_context(Lock& lock) {
    lock.unlock(), is_in_hook = false;
    auto context = std::make_unique<Context>();
    is_in_hook = true, lock.lock();
    return context;
}

// Lets `reduce` read the memory of the launch that it has accepted as `number`. `end_recording` must follow.
void begin_recording(uint64_t number, Launch launch, const Context& context) {
    const char* obstacle = nullptr;
    if (state->graph_captures > 0) {
        // Synchronising now would invalidate that capture.
        obstacle = "it is launched while another stream is being captured into a graph";
    } else if (!launch.kernel->has_parameters || launch.arguments.size() != launch.kernel->parameters.size()) {
        obstacle = "the driver does not tell its parameters, as those before 12.4 do not";
    } else if (!DRIVER(cuCtxSynchronize)()) {
        obstacle = "an earlier kernel has faulted";
    }
    size_t heap_bytes = 0, stack_bytes = 0;
    std::string maps;
    if (!obstacle) {
        function_of(launch.given.function, state->module);
        for (std::string& argument : launch.arguments) {
            state->translation.translate_maps(&argument[0], argument.size());
            state->translation.translate_handle(argument, launch.kernel->symbol.c_str());
        }
        state->translation.mirror_arrays();
        DRIVER(cuCtxGetLimit)(&stack_bytes, CU_LIMIT_STACK_SIZE);
        DRIVER(cuCtxGetLimit)(&heap_bytes, CU_LIMIT_MALLOC_HEAP_SIZE);
        std::ifstream file("/proc/self/maps");
        maps.assign(std::istreambuf_iterator<char>(file), {});
    }
    request(Request::BeforeLaunch, number, launch, context, text(obstacle), text(maps.c_str()), heap_bytes, stack_bytes);
}

void end_recording(CUresult launched) {
    const bool was_refused = launched != CUDA_SUCCESS;
    const CUresult status = was_refused || state->graph_captures > 0 ? launched : DRIVER(cuCtxSynchronize).status();
    const char* error = nullptr;
    if (status != CUDA_SUCCESS) DRIVER(cuGetErrorName)(status, &error);
    state->translation.mirror_arrays();
    request(Request::AfterLaunch, text(error), was_refused);
    state->translation.end_launch();
}

// This thread holds the lock until its call returns.
thread_local bool is_recording;

void on_launch(const cupti::Call& call) {
    if (call.site == cupti::kExit) {
        if (!is_recording) return;
        const Lock lock(state->lock, std::adopt_lock);
        is_recording = false;
        return end_recording(*call.result);
    }
    Lock lock(state->lock);
    Launch launch = launch_of(call);
    if (!launch.given.function) return;
    launch.kernel = find_kernel(launch.given.function);
    const bool is_captured = launch.stream.is_being_captured();
    if (!launch.kernel->is_offered) {
        if (!is_captured) post(Event::Launched, launch.kernel->id, launch.stream);
        return;
    }
    launch.copy_arguments();
    const Reply offer = request(is_captured ? Request::OfferCaptured : Request::Offer, launch);
    if (!offer.value) return;
    const auto context = find_context(lock);
    if (is_captured) return void(request(Request::Captured, launch, *context));
    begin_recording(offer.value, launch, *context);
    is_recording = true;
    lock.release();
}

}  // namespace
