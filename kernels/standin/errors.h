// The last error of each thread, and whether the program looks at the errors of rejected calls.

inline thread_local int last_error;
// This thread's latest rejected launch, copy, fill or free, with the number that `reduce` gave it.
inline thread_local Reply last_rejection;

// The status of a request that `reduce` may have rejected.
static int status_of(Reply reply) {
    if (reply.status) last_rejection = reply;
    return reply.status;
}

// Fails a call as CUDA would, and tells `reduce`. `why` continues from "a copy" or the like.
static int reject(CallKind call, const char* why, int status = kInvalidValue) {
    return status_of({word(status), ask(Request::RejectCall, call, text(why), Caller()).value});
}

static int reject_launch_after_fork() {
    tell(Request::RejectCall, CallKind::Launch, text("in a process that was forked after CUDA had started"), Caller());
    return kNotInitialised;
}

// The program asks for `error`, or for its text.
static int asked(int error) {
    if (error && word(error) == last_rejection.status) {
        ask(Request::ErrorRead, last_rejection.value);
        last_rejection = {};
    }
    return error;
}

template <typename T, typename Value>
static int give(T* out, Value value) {
    if (!out) return kInvalidValue;
    *out = (T)value;
    return kSuccess;
}

template <typename T>
static int give(T* out, Reply reply) {
    return reply.status ? int(reply.status) : give(out, reply.value);
}

// For an output that the program need not ask for.
template <typename T, typename Value>
static int may_give(T* out, Value value) {
    return out ? give(out, value) : kSuccess;
}

template <size_t Count>
static const char* error_name(const ErrorName (&names)[Count], int error) {
    for (const ErrorName& entry : names) {
        if (entry.error == error) return entry.name;
    }
    return "unrecognized error code";
}

// The texts that programs are known to print. Any other error is described by its name.
static const char* error_text(int error) {
    switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidPitchValue: return "invalid pitch argument";
    case cudaErrorInvalidSymbol: return "invalid device symbol";
    case cudaErrorInvalidMemcpyDirection: return "invalid copy direction for memcpy";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorNotReady: return "device not ready";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorMisalignedAddress: return "misaligned address";
    case cudaErrorLaunchFailure: return "unspecified launch failure";
    case cudaErrorNotSupported: return "operation not supported";
    default: return error_name(kRuntimeErrors, error);
    }
}

static int take_last_error() {
    const int error = asked(last_error);
    last_error = kSuccess;
    return error;
}
