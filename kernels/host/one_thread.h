// Lets the host compiler build a kernel of plain C++, and run one thread of it.

#include <cstdio>
#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

static const struct {
    unsigned x, y, z;
} threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim{1, 1, 1}, gridDim{1, 1, 1};

namespace __reduce {

template <class T> T argument(const unsigned char* bytes) {
    alignas(T) unsigned char copy[sizeof(T)];
    memcpy(copy, bytes, sizeof copy);
    return *reinterpret_cast<T*>(copy);
}

template <class... Parameters, size_t... index>
void call(void (*kernel)(Parameters...), unsigned char* const* places, std::index_sequence<index...>) {
    kernel(argument<Parameters>(places[index])...);
}

// Reads `memory` from the file `in`, runs the kernel, and writes the address of `memory` and its
// contents to the file `out`. Each link gives the offset of a pointer in `memory`, and the offset that
// it points to.
template <class... Parameters>
int run(void (*kernel)(Parameters...), unsigned char* memory, size_t size,
        std::initializer_list<unsigned char*> arguments, std::initializer_list<std::pair<long, long>> links) {
    FILE* in = fopen("in", "r");
    if (!in || !fread(memory, size, 1, in)) return 1;
    for (auto link : links) {
        unsigned char* target = memory + link.second;
        memcpy(memory + link.first, &target, sizeof target);
    }
    call(kernel, arguments.begin(), std::index_sequence_for<Parameters...>());
    FILE* out = fopen("out", "w");
    return !out || !fwrite(&memory, sizeof memory, 1, out) || !fwrite(memory, size, 1, out) || fclose(out);
}

}  // namespace __reduce
