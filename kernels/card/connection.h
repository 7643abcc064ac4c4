// The hook's state, and how it talks to `reduce`. src/launches/card/requests.rs has the fields of each
// event and request.

#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace {

struct Kernel {
    // What `reduce` calls it, and whether that wants to be asked about each of its launches.
    uint64_t id = 0;
    bool is_offered = false;
    std::string symbol;
    // The offset and the size of each parameter, if the driver tells them.
    bool has_parameters = false;
    std::vector<std::pair<size_t, size_t>> parameters;
};

struct Graph;

// Never destroyed: the application may call CUDA from its own destructors.
struct State {
    // It guards all the rest. It is held from before a recorded launch until after it, so that no other
    // launch comes between.
    std::mutex lock;
    // Closed from the start if `reduce` is not there. The application then runs as it would alone.
    Channel channel;
    State() { channel.connect_to("REDUCE_CARD_SOCKET"); }

    // Events need no reply, so they wait for the next request.
    Message events;
    uint64_t event_count = 0;

    // By the handle of a function or of a library's kernel.
    std::unordered_map<const void*, std::shared_ptr<Kernel>> kernels;
    // The library's kernel that a function was made from.
    std::unordered_map<const void*, CUkernel> origins;
    std::unordered_map<CUgraphExec, std::shared_ptr<Graph>> graphs;
    std::unordered_set<CUstream> non_blocking_streams;
    int graph_captures = 0;

    // Of the launch that is being recorded.
    CUmodule module = nullptr;
    Translation translation;
}* state;

using Lock = std::unique_lock<std::mutex>;

// Our own calls of the driver are not to be watched.
thread_local bool is_in_hook;

void execute(Command command, uint64_t first, uint64_t second) {
    if (command == Command::FindAllocation) locate(state->channel, first);
    const auto translate = [](char* bytes, size_t size) { state->translation.translate_maps(bytes, size); };
    if (command == Command::ReadDevice) fetch(state->channel, first, second, translate);
    if (command == Command::FindVariable) find_variable(state->channel, state->module, second);
}

struct PendingEvents {
    void encode(Message& message) const {
        message.add(state->event_count);
        message.append(state->events.bytes, state->events.size);
        state->events.size = state->event_count = 0;
    }
};

template <typename... Fields>
Reply request(Request what, const Fields&... fields) {
    return state->channel.exchange(execute, PendingEvents{}, what, fields...);
}

template <typename... Fields>
void post(Event what, const Fields&... fields) {
    constexpr size_t kMaxPendingBytes = 64 << 10;
    state->events.add_all(what, fields...);
    ++state->event_count;
    if (state->events.size > kMaxPendingBytes) request(Request::Flush);
}

struct Stream {
    // A handle that means the same in every variant of a call.
    CUstream handle = CU_STREAM_LEGACY;

    Stream() = default;
    Stream(const cupti::Call& call, uint64_t given) : handle(CUstream(given)) {
        if (!handle) handle = strstr(call.function, "_pt") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    }

    bool is_being_captured() const {
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        if (state->graph_captures > 0) DRIVER(cuStreamIsCapturing)(handle, &status);
        return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }

    void encode(Message& message) const {
        // Each thread's default stream gets an address of its own.
        const uint64_t number = handle == CU_STREAM_LEGACY ? 0 : handle == CU_STREAM_PER_THREAD ? word(&is_in_hook) : word(handle);
        message.add_all(number, state->non_blocking_streams.count(handle));
    }
};

}  // namespace
