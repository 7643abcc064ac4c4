// The macros that define the API. Each takes a name, the parameters, and an expression for the status.
//
// A function is defined by its symbol, after NVIDIA's headers have added any suffix to its name. So
// one line can serve both APIs, and the releases whose types differ only in name.

struct Context {
    int users;
    bool serves_the_runtime;
};
inline Context primary_context;
inline thread_local Context* current_context;

static int runtime_status(int status) {
    if (status != kSuccess && status != cudaErrorNotReady) last_error = status;
    if (!current_context) current_context = &primary_context, primary_context.serves_the_runtime = true;
    return status;
}

#define QUOTED(name) #name
#define JOINED(first, second) first##second
#define UNIQUE(number) JOINED(api_function_, number)
#define DEFINE(own, type, symbol, parameters, ...) \
    EXPORTED type own parameters asm(symbol);      \
    type own parameters { return __VA_ARGS__; }

#define FUNCTION(type, name, parameters, ...) DEFINE(UNIQUE(__COUNTER__), type, QUOTED(name), parameters, __VA_ARGS__)
#define RUNTIME(name, parameters, ...) FUNCTION(int, name, parameters, runtime_status((is_in_driver_api = false, __VA_ARGS__)))
#define DRIVER(name, parameters, ...) FUNCTION(int, name, parameters, (is_in_driver_api = true, __VA_ARGS__))
#define BOTH(runtime, driver, parameters, ...) \
    RUNTIME(runtime, parameters, __VA_ARGS__) DRIVER(driver, parameters, __VA_ARGS__)
// A call that changes nothing that is modelled.
#define NO_EFFECT(name) FUNCTION(int, name, (), kSuccess)

// For a symbol that has a version for a default stream in each thread, whatever the headers call it.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define STREAM_DRIVER(symbol, parameters, ...) \
    DEFINE(UNIQUE(__COUNTER__), int, #symbol "_ptsz", parameters, (is_in_driver_api = true, __VA_ARGS__))
#else
#define STREAM_DRIVER(symbol, parameters, ...) EXACT_DRIVER(#symbol, parameters, __VA_ARGS__)
#endif
// For programs such as cudarc's, which were generated from the headers of another release.
#define EXACT_DRIVER(symbol, parameters, ...) \
    DEFINE(UNIQUE(__COUNTER__), int, symbol, parameters, (is_in_driver_api = true, __VA_ARGS__))

// CUDA 13 added a parameter for the data of a graph's edges to several functions.
#if CUDART_VERSION >= 13000
#define EDGE_DATA , const void*
#else
#define EDGE_DATA
#endif

FUNCTION(int, cudaGetLastError, (), take_last_error())
FUNCTION(int, cudaPeekAtLastError, (), asked(last_error))
FUNCTION(const char*, cudaGetErrorName, (int error), error_name(kRuntimeErrors, asked(error)))
FUNCTION(const char*, cudaGetErrorString, (int error), error_text(asked(error)))
DRIVER(cuGetErrorName, (int error, const char** out), give(out, error_name(kDriverErrors, asked(error))))
DRIVER(cuGetErrorString, (int error, const char** out), give(out, error_text(asked(error))))
