// mock_app [SOURCE]: builds gather.cu with the real NVRTC, found as CuPy finds it, and "launches"
// its kernels on the mock driver. All of its memory comes from one large pool.

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <fstream>
#include <iterator>

#include "mock_driver.h"

#define NVRTC(name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))

struct Job {
    int** rows;
    long column;
};

std::string compile(const char* path) {
    std::ifstream file(path);
    const std::string source(std::istreambuf_iterator<char>(file), {});
    const char* header = "struct Job { int** rows; long column; };\n";
    const char* header_name = "job.h";
    // NVRTC's cache lives in the driver, and the mock has none.
    const char* options[] = {"-arch=sm_90", "-D BIAS=5", "--no-cache"};
    void* library = dlopen("libnvrtc.so.13", RTLD_NOW);
    nvrtcProgram program;
    size_t size = 0;
    NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "gather.cu", 1, &header, &header_name);
    NVRTC(nvrtcCompileProgram)(program, 3, options);
    NVRTC(nvrtcGetCUBINSize)(program, &size);
    std::string cubin(size, '\0');
    NVRTC(nvrtcGetCUBIN)(program, cubin.data());
    return cubin;
}

int main(int, char** argv) {
    cuInit(0);
    const CUmodule module = argv[1] ? mock::load(compile(argv[1])) : nullptr;
    const mock::Kernel clear = {module, "clear", {8}}, gather = {module, "_Z6gather3JobPi", {16, 8}};
    int* scale = static_cast<int*>(mock::variable("scale", 8));
    int* calls = static_cast<int*>(mock::variable("calls", 4));
    int* pool = static_cast<int*>(mock::allocate(1 << 30));
    int* out = pool + (100 << 20);
    Job job = {reinterpret_cast<int**>(pool), 0};
    job.rows[0] = pool + 1000;
    job.rows[1] = pool + (200 << 20);
    scale[0] = 2;
    scale[1] = 3;

    // Launches after a graph that failed are recorded like any other.
    mock::other_call("cuStreamBeginCapture_v2");
    mock::other_call("cuStreamEndCapture", {}, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    mock::launch(clear, 2, {&out}, [&] { out[0] = out[1] = 0; });
    for (const long column : {1, 100000}) {
        job.column = column;
        job.rows[0][column] = 10;
        job.rows[1][column] = 20;
        mock::launch(gather, 2, {&job, &out}, [&] {
            for (int t = 0; t < 2; ++t) out[t] = job.rows[t][column] * scale[t] + 5;
            ++*calls;
        });
    }
    mock::other_call("cuGraphLaunch");
    std::printf("%d %d\n", out[0], out[1]);
    std::fputs("the application's own complaint\n", stderr);
    return 7;
}
