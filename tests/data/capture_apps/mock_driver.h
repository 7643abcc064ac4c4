// What an application calls on the mock driver, in place of the real driver's API.

#include <cuda.h>

#include <functional>
#include <string>
#include <vector>

namespace mock {

struct Kernel {
    const char* symbol;
    std::vector<size_t> parameter_sizes;
};

void* allocate(size_t size);
void* variable(const char* name, size_t size);
void load(const std::string& cubin);
void launch(const Kernel&, unsigned threads, std::vector<void*> arguments,
            const std::function<void()>& effect);
void other_call(const char* function, CUresult result = CUDA_SUCCESS);

}  // namespace mock
