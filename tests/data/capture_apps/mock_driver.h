// What an application calls on the mock driver, in place of the real driver's API.

#include <cuda.h>

#include <functional>
#include <string>
#include <vector>

namespace mock {

struct Kernel {
    CUmodule module;
    const char* symbol;
    std::vector<size_t> parameter_sizes;
};

void* allocate(size_t size);
void* variable(const char* name, size_t size);
CUmodule load(const std::string& image);
void launch(const Kernel&, unsigned threads, std::vector<void*> arguments, const std::function<void()>& effect,
            CUstream = nullptr, bool is_dependent = false);
void other_call(const char* function, std::vector<uint64_t> arguments = {}, CUresult result = CUDA_SUCCESS);

}  // namespace mock
