// The part of CUPTI's callback interface that we use. Its layout is the same in every release, and
// declaring it here means that CUPTI's headers need not be installed.

#include <cuda.h>

namespace cupti {

enum Domain : int { kDriverApi = 1 };
enum Site : int { kEnter, kExit };

using Callback = void (*)(void* user, Domain, uint32_t id, const void* data);
using Subscribe = int (*)(void** subscriber, Callback, void* user);
using EnableDomain = int (*)(uint32_t enable, void* subscriber, Domain);
using GetResultString = int (*)(int result, const char** text);

struct Call {
    Site site;
    const char* function;
    // A struct of the call's arguments.
    void* parameters;
    const CUresult* result;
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
