// Owners of streams and events.
#pragma once

#include "ff/runtime/error.cuh"

FF_NAMESPACE_BEGIN

class Stream {
public:
    Stream() { FF_CHECK(cudaStreamCreate(&handle_)); }
    ~Stream() { cudaStreamDestroy(handle_); }

    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    operator cudaStream_t() const { return handle_; }

    void wait() const { FF_CHECK(cudaStreamSynchronize(handle_)); }

private:
    cudaStream_t handle_ = nullptr;
};

class Event {
public:
    explicit Event(const Stream& after) {
        FF_CHECK(cudaEventCreate(&handle_));
        FF_CHECK(cudaEventRecord(handle_, after));
    }

    ~Event() { cudaEventDestroy(handle_); }

    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;

    void hold_back(const Stream& stream) const { FF_CHECK(cudaStreamWaitEvent(stream, handle_)); }

    float milliseconds_since(const Event& start) const {
        float elapsed = 0;
        FF_CHECK(cudaEventSynchronize(handle_));
        FF_CHECK(cudaEventElapsedTime(&elapsed, start.handle_, handle_));
        return elapsed;
    }

private:
    cudaEvent_t handle_ = nullptr;
};

FF_NAMESPACE_END
