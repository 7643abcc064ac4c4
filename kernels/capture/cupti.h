// The part of CUPTI's callback interface that we use. Its layout is the same in every release, and
// declaring it here means that CUPTI's headers need not be installed.

#include <cuda.h>

namespace cupti {

enum Domain : int { kDriverApi = 1, kResource = 3 };
enum Site : int { kEnter, kExit };
constexpr uint32_t kModuleLoaded = 6;

using Callback = void (*)(void* user, Domain, uint32_t id, const void* data);
using Subscribe = int (*)(void** subscriber, Callback, void* user);
using EnableDomain = int (*)(uint32_t enable, void* subscriber, Domain);
using EnableCallback = int (*)(uint32_t enable, void* subscriber, Domain, uint32_t id);
using GetResultString = int (*)(int result, const char** text);

struct Call {
    Site site;
    const char* function;
    const void* parameters;
    const CUresult* result;
    const char* symbol;
};

struct Module {
    uint32_t id;
    size_t size;
    const char* cubin;
};

struct Resource {
    CUcontext context;
    CUstream stream;
    const Module* module;
};

// The parameters of cuLaunchKernel. Those of cuLaunchCooperativeKernel end before `extra`.
struct LaunchParameters {
    CUfunction function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    CUstream stream;
    void** arguments;
    void** extra;
};

struct LaunchExParameters {
    const CUlaunchConfig* config;
    CUfunction function;
    void** arguments;
    void** extra;
};

}  // namespace cupti
