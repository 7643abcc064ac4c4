// The driver loads this library into the application, through CUDA_INJECTION64_PATH. It pauses
// before and after each launch that `reduce capture` wants, so that device memory can be read.

#include <pthread.h>

#include <fstream>
#include <iterator>
#include <mutex>

#include "channel.h"
#include "cupti.h"
#include "driver.h"
#include "translation.h"

namespace {

// Never destroyed: the application may call CUDA from its own destructors.
struct State {
    // Held from before a recorded launch until after it, so that no other launch comes between.
    std::mutex launching;
    // Closed from the start if `reduce` is not there. The application then runs as it would alone.
    Channel channel;
    State() { channel.connect_to("REDUCE_CAPTURE_SOCKET"); }
    CUmodule module = nullptr;
    int graph_captures = 0;
    Translation translation;

    // Modules load in the middle of other calls, including ours, so they are queued here to be sent
    // later.
    std::mutex loading;
    std::vector<std::string> cubins;
}* state;

thread_local bool is_in_hook;
thread_local bool is_recording;

void execute(Command command, uint64_t first, uint64_t second) {
    if (command == Command::FindAllocation) locate(state->channel, first);
    const auto translate = [](char* bytes, size_t size) { state->translation.translate_maps(bytes, size); };
    if (command == Command::ReadDevice) fetch(state->channel, first, second, translate);
    if (command == Command::FindVariable) find_variable(state->channel, state->module, second);
}

template <typename... Words>
uint64_t request(Request what, Words... words) {
    return state->channel.exchange(execute, what, words...).value;
}

bool starts_with(const char* text, const char* start) {
    return strncmp(text, start, strlen(start)) == 0;
}

struct Launch : cupti::LaunchParameters {
    bool is_cooperative = false;
    unsigned cluster[3] = {};
    // Why the launch cannot be recorded, or null.
    const char* obstacle = nullptr;
};

Launch launch_of(const cupti::Call& call) {
    Launch launch = {};
    if (!starts_with(call.function, "cuLaunchKernelEx")) {
        const bool has_extra = starts_with(call.function, "cuLaunchKernel");
        const size_t size = sizeof(cupti::LaunchParameters) - (has_extra ? 0 : sizeof launch.extra);
        memcpy(static_cast<cupti::LaunchParameters*>(&launch), call.parameters, size);
        launch.is_cooperative = !has_extra;
        return launch;
    }
    const auto& given = *static_cast<const cupti::LaunchExParameters*>(call.parameters);
    if (!given.config) return launch;
    const CUlaunchConfig& config = *given.config;
    static_cast<cupti::LaunchParameters&>(launch) = {
        given.function,
        {config.gridDimX, config.gridDimY, config.gridDimZ},
        {config.blockDimX, config.blockDimY, config.blockDimZ},
        config.sharedMemBytes,
        config.hStream,
        given.arguments,
        given.extra,
    };
    for (unsigned i = 0; i < config.numAttrs; ++i) {
        if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
            launch.is_cooperative = config.attrs[i].value.cooperative;
        }
        if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            memcpy(launch.cluster, &config.attrs[i].value.clusterDim, sizeof launch.cluster);
        }
    }
    return launch;
}

// Finds the address and size of each argument. Arguments are passed separately, or packed in one
// block.
bool find_arguments(const Launch& launch, std::vector<uint64_t>& found) {
    char* packed = nullptr;
    for (void** option = launch.extra; option && *option != CU_LAUNCH_PARAM_END; option += 2) {
        if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = static_cast<char*>(option[1]);
    }
    for (size_t index = 0, offset, size;; ++index) {
        const CUresult status =
            DRIVER(cuFuncGetParamInfo).status(launch.function, index, &offset, &size);
        if (status != CUDA_SUCCESS) return status == CUDA_ERROR_INVALID_VALUE;
        if (!launch.arguments && !packed) return false;
        found.push_back(launch.arguments ? word(launch.arguments[index]) : word(packed + offset));
        found.push_back(size);
    }
}

// A launch takes a function of one context, or a kernel of a library, which may not be loaded yet.
bool find_module(Launch& launch) {
    if (DRIVER(cuFuncGetModule)(&state->module, launch.function)) return true;
    return DRIVER(cuKernelGetFunction)(&launch.function, CUkernel(launch.function)) &&
           DRIVER(cuFuncGetModule)(&state->module, launch.function);
}

void send_modules() {
    std::vector<std::string> cubins;
    {
        const std::lock_guard<std::mutex> guard(state->loading);
        cubins.swap(state->cubins);
    }
    for (const std::string& cubin : cubins) request(Request::ModuleLoaded, cubin.data(), cubin.size());
}

// Offers a launch to `reduce`. Returns whether it is being recorded.
bool offer(const cupti::Call& call) {
    Launch launch = launch_of(call);
    if (!launch.function || !request(Request::Announce, call.symbol)) return false;

    std::vector<uint64_t> arguments;
    if (state->graph_captures > 0) {
        // Synchronising now would invalidate the application's graph capture.
        launch.obstacle = "it is launched while a CUDA graph is being captured";
    } else if (!find_module(launch) || !find_arguments(launch, arguments)) {
        launch.obstacle = "the driver does not tell its parameters, as those before 12.4 do not";
    } else if (!DRIVER(cuCtxSynchronize)()) {
        launch.obstacle = "an earlier kernel has faulted";
    }
    send_modules();
    std::vector<std::string> copies(launch.obstacle ? 0 : arguments.size() / 2);
    for (size_t index = 0; index < copies.size(); ++index) {
        std::string& copy = copies[index].assign(reinterpret_cast<const char*>(arguments[2 * index]), arguments[2 * index + 1]);
        state->translation.translate_maps(&copy[0], copy.size());
        state->translation.translate_handle(copy, call.symbol);
        arguments[2 * index] = word(copy.data());
    }
    state->translation.mirror_arrays();

    CUdevice device = 0;
    int major = 0, minor = 0;
    char card[256] = "";
    DRIVER(cuCtxGetDevice)(&device);
    DRIVER(cuDeviceGetName)(card, int(sizeof card), device);
    DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    size_t heap_bytes = 0, stack_bytes = 0;
    DRIVER(cuCtxGetLimit)(&stack_bytes, CU_LIMIT_STACK_SIZE);
    DRIVER(cuCtxGetLimit)(&heap_bytes, CU_LIMIT_MALLOC_HEAP_SIZE);
    std::ifstream maps_file("/proc/self/maps");
    const std::string maps(std::istreambuf_iterator<char>(maps_file), {});
    const uint64_t shape[] = {launch.grid[0],  launch.grid[1],  launch.grid[2],     launch.block[0],
                              launch.block[1], launch.block[2], launch.shared_bytes};
    return request(Request::BeforeLaunch, launch.obstacle, shape, arguments.data(), arguments.size(),
                maps.c_str(), card, 10 * major + minor, packed_grouping(launch.is_cooperative, launch.cluster),
                heap_bytes, stack_bytes);
}

void on_launch(const cupti::Call& call) {
    if (call.site == cupti::kEnter) {
        state->launching.lock();
        is_recording = offer(call);
        if (is_recording) return;
    } else if (is_recording) {
        const bool was_refused = *call.result != CUDA_SUCCESS;
        const CUresult status = was_refused ? *call.result : DRIVER(cuCtxSynchronize).status();
        const char* error = nullptr;
        if (status != CUDA_SUCCESS) DRIVER(cuGetErrorName)(status, &error);
        state->translation.mirror_arrays();
        request(Request::AfterLaunch, error, was_refused);
        is_recording = false;
    } else {
        return;
    }
    state->translation.end_launch();
    state->launching.unlock();
}

// Handles a driver call that is not a launch.
void on_other_call(const char* function, CUresult result) {
    // cuStreamEndCapture also ends a capture that has failed.
    const bool is_over = result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    const int ended = starts_with(function, "cuStreamEndCapture");
    if (result != CUDA_SUCCESS && !(ended && is_over)) return;
    static const char* const omissions[][2] = {
        {"cuGraphLaunch", "kernels that run in CUDA graphs"},
        {"cuLaunchGrid", "kernels launched by cuLaunchGrid"},
        {"cuLaunchCooperativeKernelMultiDevice", "launches that span several GPUs"},
        {"cuTensorMapEncodeIm2col", "tensor maps for im2col"},
    };
    for (const auto& omission : omissions) {
        if (!starts_with(function, omission[0])) continue;
        const std::lock_guard<std::mutex> guard(state->launching);
        request(Request::Omission, omission[1]);
    }
    const int begun = starts_with(function, "cuStreamBeginCapture");
    if (begun || ended) {
        const std::lock_guard<std::mutex> guard(state->launching);
        state->graph_captures += begun - ended;
    }
}

// Returns the PTX that a call passes to the driver's JIT compiler, or null.
const char* ptx_of(const cupti::Call& call) {
    const auto* words = static_cast<const char* const*>(call.parameters);
    if (!words) return nullptr;
    if (starts_with(call.function, "cuLinkAddData")) {
        return CUjitInputType(word(words[1])) == CU_JIT_INPUT_PTX ? words[2] : nullptr;
    }
    const bool loads = starts_with(call.function, "cuModuleLoadData") || starts_with(call.function, "cuLibraryLoadData");
    // A cubin or a fat binary begins with a magic number, and never with one of these characters.
    return loads && words[1] && words[1][0] && strchr("/.\n\t ", words[1][0]) ? words[1] : nullptr;
}

void on_callback(void*, cupti::Domain domain, uint32_t, const void* data) {
    if (!state) return;
    if (domain == cupti::kResource) {
        const cupti::Module& module = *static_cast<const cupti::Resource*>(data)->module;
        const std::lock_guard<std::mutex> guard(state->loading);
        if (module.cubin) state->cubins.emplace_back(module.cubin, module.size);
        return;
    }
    if (is_in_hook) return;
    is_in_hook = true;
    const auto& call = *static_cast<const cupti::Call*>(data);
    const bool is_cooperative = starts_with(call.function, "cuLaunchCooperativeKernel") &&
                                !strstr(call.function, "MultiDevice");
    if (starts_with(call.function, "cuLaunchKernel") || is_cooperative) {
        on_launch(call);
    } else if (call.site == cupti::kExit && !is_recording) {
        on_other_call(call.function, *call.result);
        const bool may_describe = strstr(call.function, "cuTensorMap") || strstr(call.function, "ObjectCreate") || strstr(call.function, "ObjectDestroy");
        if (may_describe && *call.result == CUDA_SUCCESS) {
            const std::lock_guard<std::mutex> guard(state->launching);
            if (!state->translation.observe(call.function, call.parameters)) request(Request::Omission, "a tensor map or a texture of a rare kind");
        }
        if (const char* ptx = *call.result == CUDA_SUCCESS ? ptx_of(call) : nullptr) {
            const std::lock_guard<std::mutex> guard(state->launching);
            request(Request::PtxLoaded, ptx);
        }
    }
    is_in_hook = false;
}

// Subscribes to CUPTI's callbacks. Returns an error message, or null on success.
const char* subscribe() {
    const char* path = getenv("REDUCE_CAPTURE_CUPTI");
    void* library = path ? dlopen(path, RTLD_LAZY) : nullptr;
    if (!library) return path ? dlerror() : "the application has cleared its environment";
    const auto subscribe = cupti::Subscribe(dlsym(library, "cuptiSubscribe"));
    const auto enable_domain = cupti::EnableDomain(dlsym(library, "cuptiEnableDomain"));
    const auto enable = cupti::EnableCallback(dlsym(library, "cuptiEnableCallback"));
    const auto describe = cupti::GetResultString(dlsym(library, "cuptiGetResultString"));
    if (!subscribe || !enable_domain || !enable || !describe) return "the library is not CUPTI";

    void* subscriber = nullptr;
    int result = subscribe(&subscriber, on_callback, nullptr);
    if (result == 0) result = enable_domain(1, subscriber, cupti::kDriverApi);
    if (result == 0) result = enable(1, subscriber, cupti::kResource, cupti::kModuleLoaded);
    const char* text = "an unknown error";
    if (result != 0) describe(result, &text);
    return result == 0 ? nullptr : text;
}

}  // namespace

extern "C" int InitializeInjection() {
    if (state) return 1;
    state = new State;
    // CUDA does not work in a forked child, which must not use its parent's connection.
    pthread_atfork(nullptr, nullptr, [] {
        if (state) state->channel.disconnect();
        state = nullptr;
    });
    if (const char* failure = subscribe()) request(Request::Unwatchable, failure);
    return 1;
}
