// Stands in for libcuda.so and libcupti.so, so that the hooks for a card are tested with no GPU.
// Device memory is host memory, and a kernel is a host function.

#include "mock_driver.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "cupti.h"

namespace {

cupti::Callback callback;
std::map<CUdeviceptr, size_t> allocations;
std::map<std::string, std::pair<void*, size_t>> variables;

void call(const char* function, void* parameters, const std::function<void()>& body, CUresult result = CUDA_SUCCESS) {
    static std::map<std::string, uint32_t> ids;
    const uint32_t id = ids.emplace(function, ids.size()).first->second;
    cupti::Call data = {cupti::kEnter, function, parameters, &result};
    if (callback) callback(nullptr, cupti::kDriverApi, id, &data);
    body();
    data.site = cupti::kExit;
    if (callback) callback(nullptr, cupti::kDriverApi, id, &data);
}

const mock::Kernel& kernel(CUfunction function) { return *reinterpret_cast<mock::Kernel*>(function); }

template <typename T>
CUresult give(T* out, T value) {
    *out = value;
    return CUDA_SUCCESS;
}

}  // namespace

void* mock::allocate(size_t size) {
    // With a page to spare, so that no allocation ends where another starts.
    void* block = mmap(nullptr, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocations[CUdeviceptr(block)] = size;
    return block;
}

void* mock::variable(const char* name, size_t size) {
    return (variables[name] = {allocate(size), size}).first;
}

CUmodule mock::load(const std::string& image) {
    const CUmodule module = CUmodule(new char);
    other_call("cuModuleLoadData", {uint64_t(&module), uint64_t(image.c_str())});
    return module;
}

void mock::launch(const Kernel& kernel, unsigned threads, std::vector<void*> arguments,
                  const std::function<void()>& effect, CUstream stream, bool is_dependent) {
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    attribute.value.programmaticStreamSerializationAllowed = is_dependent;
    const CUlaunchConfig config = {1, 1, 1, threads, 1, 1, 0, stream, &attribute, 1};
    cupti::LaunchExParameters parameters = {&config, CUfunction(&kernel), arguments.data(), nullptr};
    call("cuLaunchKernelEx", &parameters, effect);
}

void mock::other_call(const char* function, std::vector<uint64_t> arguments, CUresult result) {
    arguments.resize(8);
    call(function, arguments.data(), [] {}, result);
}

CUresult cuInit(unsigned) {
    if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
        void* library = dlopen(path, RTLD_NOW);
        if (!library) abort();
        reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
    }
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return give(count, getenv("MOCK_HAS_NO_CARD") ? 0 : 1); }
CUresult cuDeviceGet(CUdevice* device, int) { return give(device, 0); }
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, 0); }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuFuncGetModule(CUmodule* module, CUfunction function) { return give(module, kernel(function).module); }
CUresult cuFuncGetName(const char** name, CUfunction function) { return give(name, kernel(function).symbol); }

CUresult cuDeviceGetName(char* name, int, CUdevice) {
    strcpy(name, "mock card");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
    const std::vector<size_t>& sizes = kernel(function).parameter_sizes;
    *offset = 0;
    return index < sizes.size() ? give(size, sizes[index]) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule, const char* name) {
    if (!variables.count(name)) return CUDA_ERROR_NOT_FOUND;
    *address = CUdeviceptr(variables[name].first);
    return give(size, variables[name].second);
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
    for (const auto& [first, count] : allocations) {
        if (address - first >= count) continue;
        *start = first;
        return give(size, count);
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
    memcpy(to, reinterpret_cast<void*>(from), size);
    return CUDA_SUCCESS;
}

extern "C" {

// For mock_card.py. A kernel takes two pointers, and does nothing.
void* mock_allocate(size_t size) { return mock::allocate(size); }
void* mock_kernel(const char* image, size_t size, const char* symbol) {
    return new mock::Kernel{mock::load({image, size}), strdup(symbol), {8, 8}};
}
void mock_launch(mock::Kernel* kernel, unsigned threads, void* first, void* second, CUstream stream, bool is_dependent) {
    mock::launch(*kernel, threads, {&first, &second}, [] {}, stream, is_dependent);
}
void mock_call(const char* function, uint64_t first, uint64_t second) { mock::other_call(function, {first, second}); }

int cuptiSubscribe(void**, cupti::Callback given, void*) {
    if (getenv("MOCK_HAS_A_PROFILER")) return 1;
    callback = given;
    return 0;
}

int cuptiEnableDomain(uint32_t, void*, cupti::Domain) { return 0; }

int cuptiGetResultString(int, const char** text) {
    return give(text, "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED");
}

}  // extern "C"
