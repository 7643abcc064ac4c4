// The driver loads this library into the application, through CUDA_INJECTION64_PATH. It watches the
// application's calls of the driver through CUPTI.

#include <pthread.h>

#include <atomic>
#include <utility>

#include "caller.h"
#include "channel.h"
#include "cupti.h"
#include "driver.h"
#include "translation.h"
// Each of these needs those before it.
#include "connection.h"
#include "kernels.h"
#include "graphs.h"
#include "calls.h"

namespace {

const Rule& rule_for(uint32_t id, const char* function) {
    constexpr uint32_t kMaxIds = 2048;
    static std::atomic<const Rule*> known[kMaxIds];
    const Rule* rule = id < kMaxIds ? known[id].load() : nullptr;
    if (rule) return *rule;
    for (rule = kRules; !starts_with(function, rule->prefix);) ++rule;
    if (id < kMaxIds) known[id] = rule;
    return *rule;
}

void on_other_call(uint32_t id, const cupti::Call& call) {
    const Rule& rule = rule_for(id, call.function);
    if (rule.after == ignore) return;
    // cuStreamEndCapture also ends a capture that has failed.
    const CUresult result = *call.result;
    const bool is_over = result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (result != CUDA_SUCCESS && !(is_over && starts_with(call.function, "cuStreamEndCapture"))) return;
    const Lock lock(state->lock);
    rule.after({call});
}

void on_callback(void*, cupti::Domain, uint32_t id, const void* data) {
    if (!state || is_in_hook) return;
    is_in_hook = true;
    const auto& call = *static_cast<const cupti::Call*>(data);
    const bool is_cooperative = starts_with(call.function, "cuLaunchCooperativeKernel") && !strstr(call.function, "MultiDevice");
    if (starts_with(call.function, "cuLaunchKernel") || is_cooperative) {
        on_launch(call);
    } else if (starts_with(call.function, "cuGraphLaunch")) {
        on_graph_launch(call);
    } else if (call.site == cupti::kExit && !is_recording && !stepped_launch) {
        on_other_call(id, call);
    }
    is_in_hook = false;
}

// Subscribes to CUPTI's callbacks. Returns an error message, or null on success.
const char* subscribe() {
    const char* path = getenv("REDUCE_CUPTI");
    void* library = path ? dlopen(path, RTLD_LAZY) : nullptr;
    if (!library) return path ? dlerror() : "the application has cleared its environment";
    const auto subscribe = cupti::Subscribe(dlsym(library, "cuptiSubscribe"));
    const auto enable_domain = cupti::EnableDomain(dlsym(library, "cuptiEnableDomain"));
    const auto describe = cupti::GetResultString(dlsym(library, "cuptiGetResultString"));
    if (!subscribe || !enable_domain || !describe) return "the library is not CUPTI";

    void* subscriber = nullptr;
    int result = subscribe(&subscriber, on_callback, nullptr);
    if (result == 0) result = enable_domain(1, subscriber, cupti::kDriverApi);
    const char* message = "an unknown error";
    if (result != 0) describe(result, &message);
    return result == 0 ? nullptr : message;
}

void send_last_events() {
    if (!state) return;
    const Lock lock(state->lock, std::try_to_lock);
    if (lock) request(Request::Flush);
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
    atexit(send_last_events);
    if (const char* failure = subscribe()) request(Request::Unwatchable, text(failure));
    return 1;
}
