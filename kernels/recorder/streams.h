// Streams and events. All work is done by the time its call returns, so there is nothing to
// wait for.

namespace {

struct Stream {
    unsigned flags;
    int priority;
};

// The default streams are small numbers, not addresses.
Stream settings_of(cudaStream_t stream) {
    if (word(stream) <= word(cudaStreamPerThread)) return {cudaStreamDefault, 0};
    return *reinterpret_cast<Stream*>(stream);
}

}  // namespace

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* out, unsigned flags, int priority) {
    return give(out, new Stream{flags, priority});
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned flags) {
    return cudaStreamCreateWithPriority(out, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* out) {
    return cudaStreamCreateWithFlags(out, cudaStreamDefault);
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
    return give(flags, settings_of(stream).flags);
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
    return give(priority, settings_of(stream).priority);
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
    return give(id, word(stream));
}

#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t, int* device) { return give(device, 0); }
#endif

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
    return give(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return report();
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
    callback(stream, sticky_error, data);
    return report();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
    if (sticky_error == cudaSuccess) function(data);
    return report();
}

cudaError_t cudaEventCreate(cudaEvent_t* out) { return give(out, new char); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned) { return cudaEventCreate(out); }

// Fixed, so that a program that tunes itself makes the same launches in every run.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
    return give(milliseconds, 1);
}

NO_EFFECT(cudaStreamDestroy)
NO_EFFECT(cudaStreamSynchronize)
NO_EFFECT(cudaStreamQuery)
NO_EFFECT(cudaStreamWaitEvent)
NO_EFFECT(cudaStreamSetAttribute)
NO_EFFECT(cudaStreamCopyAttributes)
NO_EFFECT(cudaEventDestroy)
NO_EFFECT(cudaEventRecord)
NO_EFFECT(cudaEventRecordWithFlags)
NO_EFFECT(cudaEventSynchronize)
NO_EFFECT(cudaEventQuery)
