// Failures of the CUDA runtime and of preconditions, as exceptions.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "ff/config.cuh"

#define FF_CHECK(call) ::ff::detail::check((call), #call, __FILE__, __LINE__)
#define FF_CHECK_LAUNCH() FF_CHECK(cudaGetLastError())
#define FF_REQUIRE(condition) ::ff::detail::require((condition), #condition, __FILE__, __LINE__)

FF_NAMESPACE_BEGIN

class CudaError : public std::runtime_error {
public:
    CudaError(cudaError_t status, const std::string& where)
        : std::runtime_error(where + ": " + cudaGetErrorString(status)), status_(status) {}

    cudaError_t status() const { return status_; }

private:
    cudaError_t status_;
};

namespace detail {

inline std::string place(const char* text, const char* file, int line) {
    return std::string(file) + ":" + std::to_string(line) + ": " + text;
}

inline void check(cudaError_t status, const char* call, const char* file, int line) {
    if (status != cudaSuccess) {
        throw CudaError(status, place(call, file, line));
    }
}

inline void require(bool holds, const char* condition, const char* file, int line) {
    if (!holds) {
        throw std::invalid_argument(place(condition, file, line) + " does not hold");
    }
}

}  // namespace detail
FF_NAMESPACE_END
