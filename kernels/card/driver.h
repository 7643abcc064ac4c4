// Calls into the CUDA driver, and the commands from `reduce` that need them.

#include <dlfcn.h>

#include <memory>
#include <string>
#include <vector>

namespace {

template <typename Function>
struct DriverCall {
    Function function;

    template <typename... Arguments>
    bool operator()(Arguments... arguments) const {
        return status(arguments...) == CUDA_SUCCESS;
    }

    template <typename... Arguments>
    CUresult status(Arguments... arguments) const {
        return function ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
    }
};

void* driver_symbol(const char* name) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver ? dlsym(driver, name) : nullptr;
}

// Functions are looked up by name, so that an older driver fails one call and not the whole load.
// The extra macro level lets cuda.h add its `_v2` suffixes.
#define QUOTED(name) #name
#define DRIVER(name) DRIVER_AS(decltype(&name), QUOTED(name))
#define DRIVER_AS(Type, name) [] { static const DriverCall<Type> call{(Type)driver_symbol(name)}; return call; }()

bool starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

// Fills new memory with a pattern, by which `reduce` later knows the words that nothing has written.
void poison(CUdeviceptr start, size_t size, CUstream stream) { DRIVER(cuMemsetD32Async)(start, kPoison, size / 4, stream); }

// A stream of our own neither waits for the application's work, nor disturbs the capture of a graph.
void poison_now(CUdeviceptr start, size_t size) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUstream stream;
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
    if (DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING)) {
        poison(start, size, stream);
        DRIVER(cuStreamSynchronize)(stream);
        DRIVER(cuStreamDestroy)(stream);
    }
    DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
}

void locate(Channel& channel, CUdeviceptr address) {
    CUdeviceptr start = 0, reserved = 0, next_start = 0;
    size_t size = 0, reserved_size = 0, next_size = 0;
    DRIVER(cuPointerGetAttribute)(&reserved, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
    DRIVER(cuPointerGetAttribute)(&reserved_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
    if (!DRIVER(cuMemGetAddressRange)(&start, &size, address)) {
        // Pinned memory has a range and no device allocation.
        unsigned kind = 0;
        DRIVER(cuPointerGetAttribute)(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
        return channel.put_pair(reserved, kind == CU_MEMORYTYPE_HOST ? reserved_size : 0);
    }
    // A pool that grows by cuMemMap is many mappings in one reservation.
    while (start + size < reserved + reserved_size &&
           DRIVER(cuMemGetAddressRange)(&next_start, &next_size, start + size)) {
        size += next_size;
    }
    while (reserved != 0 && start > reserved &&
           DRIVER(cuMemGetAddressRange)(&next_start, &next_size, start - 1)) {
        start = next_start;
        size += next_size;
    }
    channel.put_pair(start, size);
}

template <typename Translate>
void fetch(Channel& channel, CUdeviceptr address, size_t size, Translate translate) {
    const std::unique_ptr<char[]> bytes(new char[size]);
    const CUresult status = DRIVER(cuMemcpyDtoH).status(bytes.get(), address, size);
    translate(bytes.get(), size);
    channel.put_pair(status, 0);
    if (status == CUDA_SUCCESS) channel.put(word(bytes.get()), size);
}

void find_variable(Channel& channel, CUmodule module, size_t name_length) {
    std::string name(name_length, '\0');
    channel.get(word(name.data()), name_length);
    CUdeviceptr address = 0;
    size_t size = 0;
    const bool found = DRIVER(cuModuleGetGlobal)(&address, &size, module, name.c_str());
    channel.put_pair(address, found ? size : 0);
}

}  // namespace
