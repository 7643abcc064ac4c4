// Streams and events. All work is done by the time its call returns, so a wait only tells `reduce`.

namespace {

Stream settings_of(cudaStream_t stream) {
    const Stream* own = resolve(stream);
    return own ? *own : Stream{cudaStreamDefault, 0};
}

}  // namespace

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* out, unsigned flags, int priority) {
    if (flags & cudaStreamNonBlocking) has_non_blocking_streams = true;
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

// A callback may tell the host that its stream has come this far, so it counts as a wait.
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
    order(Step::AwaitStream, stream);
    callback(stream, sticky_error, data);
    return report();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    order(Step::AwaitStream, stream);
    if (sticky_error == cudaSuccess) function(data);
    return report();
}

cudaError_t cudaEventCreate(cudaEvent_t* out) { return give(out, new char); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned) { return cudaEventCreate(out); }

// Fixed, so that a program that tunes itself makes the same launches in every run.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t end) {
    order(Step::AwaitEvent, nullptr, end);
    return give(milliseconds, 1);
}

// A query always finds the work done, after which the host may count on that.
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return order(Step::AwaitStream, stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return order(Step::AwaitStream, stream); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return order(Step::AwaitEvent, nullptr, event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return order(Step::AwaitEvent, nullptr, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return order(Step::RecordEvent, stream, event);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
    return order(Step::RecordEvent, stream, event);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return order(Step::WaitForEvent, stream, event);
}

NO_EFFECT(cudaStreamDestroy)
NO_EFFECT(cudaStreamSetAttribute)
NO_EFFECT(cudaStreamCopyAttributes)
NO_EFFECT(cudaEventDestroy)
