// Streams, events and host functions. `reduce` does each operation when it is submitted, which is
// one of the orders that CUDA allows, and looks for what another order would change.

struct StreamAttributes {
    static constexpr unsigned kCount = 24;
    cudaLaunchAttributeValue values[kCount];
};
inline StreamAttributes* legacy_stream_attributes;

struct Stream {
    unsigned flags;
    int priority;
    // Null until they are first used.
    mutable StreamAttributes* attributes;
};

inline thread_local Stream* thread_stream;
// Only their work can run beside that of the legacy default stream.
inline bool has_non_blocking_streams;

// A stream as `reduce` knows it.
struct StreamId {
    // Null for the legacy default stream.
    const Stream* stream;

    void encode(Message& message) const { message.add_all(stream, stream && stream->flags & cudaStreamNonBlocking); }
};

static StreamId resolve(cudaStream_t handle) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (!handle) handle = cudaStreamPerThread;
#endif
    if (handle == cudaStreamLegacy) return {nullptr};
    if (handle != cudaStreamPerThread) return {reinterpret_cast<Stream*>(handle)};
    return {thread_stream ? thread_stream : thread_stream = new_handle(Stream{})};
}

using Dependencies = List<void*>;

// Where an operation goes: into a stream, or into a node of a graph.
struct Destination {
    Target kind;
    StreamId stream;
    bool is_synchronous;
    void *graph, *node, **new_node;
    Dependencies dependencies;

    void encode(Message& message) const {
        message.add(kind);
        if (kind == Target::Stream) message.add_all(stream, is_synchronous, has_non_blocking_streams);
        if (kind == Target::NewNode) message.add_all(graph, dependencies, new_node);
        if (kind == Target::Node) message.add_all(graph, node);
    }
};

static Destination in(cudaStream_t stream) { return {Target::Stream, resolve(stream), false, {}, {}, {}, {}}; }
// For a call with no `Async` in its name.
static Destination synchronously() { return {Target::Stream, resolve(nullptr), true, {}, {}, {}, {}}; }

template <typename... Fields>
static Reply submit_for_reply(const Destination& destination, Operation operation, const Fields&... fields) {
    return ask(Request::Submit, destination, operation, fields..., Caller(true));
}

template <typename... Fields>
static int submit(const Destination& destination, Operation operation, const Fields&... fields) {
    return status_of(submit_for_reply(destination, operation, fields...));
}

static int create_stream(Stream** out, unsigned flags, int priority) {
    if (flags & ~cudaStreamNonBlocking) return kInvalidValue;
    if (flags) has_non_blocking_streams = true;
    return give(out, new_handle(Stream{flags, priority > 0 ? 0 : priority < -5 ? -5 : priority}));
}

static Stream settings_of(cudaStream_t handle) {
    const Stream* stream = resolve(handle).stream;
    return stream ? *stream : Stream{};
}

RUNTIME(cudaStreamCreate, (Stream** out), create_stream(out, 0, 0))
BOTH(cudaStreamCreateWithFlags, cuStreamCreate, (Stream** out, unsigned flags), create_stream(out, flags, 0))
BOTH(cudaStreamCreateWithPriority, cuStreamCreateWithPriority, (Stream** out, unsigned flags, int priority),
     create_stream(out, flags, priority))
BOTH(cudaStreamGetFlags, cuStreamGetFlags, (cudaStream_t stream, unsigned* out), give(out, settings_of(stream).flags))
BOTH(cudaStreamGetPriority, cuStreamGetPriority, (cudaStream_t stream, int* out), give(out, settings_of(stream).priority))
BOTH(cudaStreamGetId, cuStreamGetId, (cudaStream_t stream, uint64_t* out), give(out, word(resolve(stream).stream) + 1))
BOTH(cudaStreamGetDevice, cuStreamGetDevice, (cudaStream_t, int* out), give(out, 0))
STREAM_DRIVER(cuStreamGetCtx, (cudaStream_t, Context** out), give(out, current_context ? current_context : &primary_context))
BOTH(cudaDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange, (int* least, int* greatest),
     (may_give(least, 0), may_give(greatest, -5)))
NO_EFFECT(cudaStreamDestroy) NO_EFFECT(cuStreamDestroy)

// A stream's attributes are only kept, so that the program can read them back.
static StreamAttributes& attributes_of(cudaStream_t handle) {
    const Stream* stream = resolve(handle).stream;
    StreamAttributes*& own = stream ? stream->attributes : legacy_stream_attributes;
    return *(own ? own : own = new_handle(StreamAttributes{}));
}

static int stream_attribute(cudaStream_t stream, unsigned name, cudaLaunchAttributeValue* value, bool sets) {
    if (!value || name >= StreamAttributes::kCount) return kInvalidValue;
    cudaLaunchAttributeValue& own = attributes_of(stream).values[name];
    if (name == cudaLaunchAttributePriority && !sets) return give(&value->priority, settings_of(stream).priority);
    // A card answers -1 for a policy that was never set.
    if (name == cudaLaunchAttributeSynchronizationPolicy && !own.syncPolicy) memset(&own.syncPolicy, 0xff, sizeof own.syncPolicy);
    return sets ? own = *value : *value = own, kSuccess;
}

BOTH(cudaStreamSetAttribute, cuStreamSetAttribute, (cudaStream_t stream, unsigned name, cudaLaunchAttributeValue* value), stream_attribute(stream, name, value, true))
BOTH(cudaStreamGetAttribute, cuStreamGetAttribute, (cudaStream_t stream, unsigned name, cudaLaunchAttributeValue* value), stream_attribute(stream, name, value, false))
BOTH(cudaStreamCopyAttributes, cuStreamCopyAttributes, (cudaStream_t to, cudaStream_t from), (attributes_of(to) = attributes_of(from), kSuccess))

// A query always finds the work done, after which the host may count on that.
static int await_device() { return ask(Request::AwaitDevice).status; }
static int await_stream(cudaStream_t stream) { return ask(Request::AwaitStream, resolve(stream)).status; }
BOTH(cudaStreamSynchronize, cuStreamSynchronize, (cudaStream_t stream), await_stream(stream))
BOTH(cudaStreamQuery, cuStreamQuery, (cudaStream_t stream), await_stream(stream))
RUNTIME(cudaDeviceSynchronize, (), await_device())
RUNTIME(cudaThreadSynchronize, (), await_device())
EXACT_DRIVER("cuCtxSynchronize", (), await_device())
EXACT_DRIVER("cuCtxSynchronize_v2", (), await_device())

struct Event {
    unsigned flags;
    bool is_recorded;
};

static int record_event(const Destination& destination, Event* event) {
    if (!event) return kInvalidHandle;
    event->is_recorded = true;
    return submit(destination, Operation::RecordEvent, event);
}

// Fixed, so that a program that tunes itself makes the same launches in every run.
static int elapsed_time(float* milliseconds, const Event* start, const Event* end) {
    const auto has_a_time = [](const Event* it) { return it && it->is_recorded && !(it->flags & cudaEventDisableTiming); };
    if (!has_a_time(start) || !has_a_time(end)) return kInvalidHandle;
    const int status = ask(Request::PollEvent, end).status;
    return status ? status : give(milliseconds, 1);
}

RUNTIME(cudaEventCreate, (Event** out), give(out, new_handle(Event{})))
BOTH(cudaEventCreateWithFlags, cuEventCreate, (Event** out, unsigned flags), give(out, new_handle(Event{flags, false})))
BOTH(cudaEventRecord, cuEventRecord, (Event* event, cudaStream_t stream), record_event(in(stream), event))
BOTH(cudaEventRecordWithFlags, cuEventRecordWithFlags, (Event* event, cudaStream_t stream), record_event(in(stream), event))
BOTH(cudaStreamWaitEvent, cuStreamWaitEvent, (cudaStream_t stream, Event* event), submit(in(stream), Operation::WaitForEvent, event))
BOTH(cudaEventSynchronize, cuEventSynchronize, (Event* event), ask(Request::AwaitEvent, event).status)
BOTH(cudaEventQuery, cuEventQuery, (Event* event), ask(Request::AwaitEvent, event).status)
RUNTIME(cudaEventElapsedTime, (float* out, Event* start, Event* end), elapsed_time(out, start, end))
EXACT_DRIVER("cuEventElapsedTime", (float* out, Event* start, Event* end), elapsed_time(out, start, end))
EXACT_DRIVER("cuEventElapsedTime_v2", (float* out, Event* start, Event* end), elapsed_time(out, start, end))
NO_EFFECT(cudaEventDestroy) NO_EFFECT(cuEventDestroy)

inline bool has_idle_thread;

// `reduce` delays a host function until something needs it. The host may be waiting for it by means
// that we cannot see, so a thread gives `reduce` regular chances to run it.
static int host_function(const Destination& destination, void (*function)(void*), void* data) {
    if (!function) return kInvalidValue;
    if (!__atomic_exchange_n(&has_idle_thread, true, __ATOMIC_RELAXED)) {
        const auto loop = [](void*) -> void* {
            for (;;) usleep(100000), ask(Request::Idle);
        };
        pthread_t thread;
        pthread_create(&thread, nullptr, loop, nullptr);
    }
    return submit(destination, Operation::HostFunction, function, data);
}

static int add_callback(cudaStream_t stream, cudaStreamCallback_t callback, void* data) {
    struct Callback {
        cudaStream_t stream;
        cudaStreamCallback_t function;
        void* data;
    };
    const auto call = [](void* given) {
        const Callback own = *static_cast<Callback*>(given);
        own.function(own.stream, cudaSuccess, own.data);
    };
    return host_function(in(stream), call, new_handle(Callback{stream, callback, data}));
}

BOTH(cudaLaunchHostFunc, cuLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t function, void* data),
     host_function(in(stream), function, data))
BOTH(cudaStreamAddCallback, cuStreamAddCallback, (cudaStream_t stream, cudaStreamCallback_t callback, void* data),
     add_callback(stream, callback, data))
