// Typed device memory, and the view of it that kernels take.
#pragma once

#include <utility>
#include <vector>

#include "ff/runtime/stream.cuh"

FF_NAMESPACE_BEGIN

template <typename T>
struct Span {
    T* data;
    int size;

    FF_HD_INLINE T& operator[](int index) const { return data[index]; }
    FF_HD_INLINE bool holds(int index) const { return index < size; }
    FF_HD_INLINE Span part(int first, int count) const { return {data + first, count}; }
};

template <typename T>
class Buffer {
public:
    Buffer() = default;

    explicit Buffer(int size) : size_(size) {
        FF_REQUIRE(size >= 0);
        FF_CHECK(cudaMalloc(&data_, bytes()));
    }

    Buffer(const std::vector<T>& host, const Stream& stream) : Buffer(int(host.size())) {
        FF_CHECK(cudaMemcpyAsync(data_, host.data(), bytes(), cudaMemcpyHostToDevice, stream));
        stream.wait();
    }

    Buffer(Buffer&& other) noexcept { swap(other); }

    Buffer& operator=(Buffer&& other) noexcept {
        swap(other);
        return *this;
    }

    ~Buffer() { cudaFree(data_); }

    // All-zero bytes are the zero of every field here.
    static Buffer zeros(int size, const Stream& stream) {
        Buffer buffer(size);
        FF_CHECK(cudaMemsetAsync(buffer.data_, 0, buffer.bytes(), stream));
        return buffer;
    }

    // A copy, cut or filled up with zeros.
    Buffer resized(int size, const Stream& stream) const {
        Buffer copy = zeros(size, stream);
        const std::size_t common = size < size_ ? copy.bytes() : bytes();
        FF_CHECK(cudaMemcpyAsync(copy.data_, data_, common, cudaMemcpyDeviceToDevice, stream));
        return copy;
    }

    std::vector<T> download(const Stream& stream) const {
        std::vector<T> host(size_);
        FF_CHECK(cudaMemcpyAsync(host.data(), data_, bytes(), cudaMemcpyDeviceToHost, stream));
        stream.wait();
        return host;
    }

    T* data() { return data_; }
    const T* data() const { return data_; }
    int size() const { return size_; }
    std::size_t bytes() const { return sizeof(T) * size_; }

    Span<T> span() { return {data_, size_}; }
    Span<const T> view() const { return {data_, size_}; }

private:
    void swap(Buffer& other) {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
    }

    T* data_ = nullptr;
    int size_ = 0;
};

FF_NAMESPACE_END
