// The last error of each thread, the error that a faulted kernel leaves, and their names.

namespace {

thread_local cudaError_t last_error = cudaSuccess;
// After a kernel faults, every call fails until the device is reset.
cudaError_t sticky_error = cudaSuccess;

cudaError_t report(cudaError_t status = cudaSuccess) {
    if (sticky_error != cudaSuccess) status = sticky_error;
    if (status != cudaSuccess) last_error = status;
    return status;
}

// This thread's latest rejected launch, copy, fill or free, with the number that `reduce` gave it.
thread_local Answer last_rejection;

cudaError_t rejected(Answer answer) {
    last_rejection = answer;
    return report(answer.status);
}

// The program asks for `error`, or for its text.
cudaError_t asked(cudaError_t error) {
    if (error != cudaSuccess && error == last_rejection.status) {
        exchange(Ask::AskForError, last_rejection.value);
        last_rejection = {};
    }
    return error;
}

template <typename T, typename Value>
cudaError_t give(T* out, Value value) {
    if (!out) return report(cudaErrorInvalidValue);
    *out = (T)value;
    return report();
}

struct ErrorText {
    cudaError_t error;
    const char* name;
    const char* meaning;
};

ErrorText error_text(cudaError_t error) {
#define TEXT(error, meaning) {error, #error, meaning}
    static const ErrorText texts[] = {
        TEXT(cudaSuccess, "no error"),
        TEXT(cudaErrorInvalidValue, "invalid argument"),
        TEXT(cudaErrorMemoryAllocation, "out of memory"),
        TEXT(cudaErrorInvalidConfiguration, "invalid configuration argument"),
        TEXT(cudaErrorInvalidPitchValue, "invalid pitch argument"),
        TEXT(cudaErrorInvalidSymbol, "invalid device symbol"),
        TEXT(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
        TEXT(cudaErrorMissingConfiguration, "__global__ function call is not configured"),
        TEXT(cudaErrorInvalidDeviceFunction, "invalid device function"),
        TEXT(cudaErrorInvalidDevice, "invalid device ordinal"),
        TEXT(cudaErrorNotReady, "device not ready"),
        TEXT(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
        TEXT(cudaErrorAssert, "device-side assert triggered"),
        TEXT(cudaErrorMisalignedAddress, "misaligned address"),
        TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
        TEXT(cudaErrorNotSupported, "operation not supported"),
    };
#undef TEXT
    for (const ErrorText& text : texts) {
        if (text.error == error) return text;
    }
    return {error, "cudaErrorUnknown", "unknown error"};
}

}  // namespace

// A call that changes nothing we model. It is defined by its symbol alone, because the
// parameters of several differ between releases.
#define NO_EFFECT(name)                                  \
    extern "C" cudaError_t no_effect_##name() asm(#name); \
    cudaError_t no_effect_##name() { return report(); }

cudaError_t cudaPeekAtLastError() { return asked(last_error); }

cudaError_t cudaGetLastError() {
    const cudaError_t error = asked(last_error);
    last_error = cudaSuccess;
    return error;
}

const char* cudaGetErrorName(cudaError_t error) { return error_text(asked(error)).name; }
const char* cudaGetErrorString(cudaError_t error) { return error_text(asked(error)).meaning; }
