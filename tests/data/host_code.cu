// A correct program. Each value of its argument selects one mistake or oddity in the host code.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

__device__ int table[4];
__global__ void fill(int* cells) { cells[threadIdx.x] = 1; }
__global__ void await(volatile int* flag) { while (*flag == 1) {} }

int main(int, char** argv) {
    const auto is = [&](const char* name) { return strcmp(argv[1], name) == 0; };
    int host[64], *cells, *pinned;
    cudaMalloc(&cells, 128);
    cudaMallocHost(&pinned, 64);
    if (is("no-launch")) return 0;
    fill<<<1, 32>>>(cells);

    if (is("fails")) return puts("cannot open missing.dat"), 1;
    if (is("aborts")) abort();
    if (is("system") && system("true")) return 1;
    if (is("exec") && fork() == 0) execlp("true", "true", nullptr);
    if (is("spawn")) posix_spawn(nullptr, "/bin/true", nullptr, nullptr, argv, argv + 2);
    if (is("fork-launch") && fork() == 0) fill<<<1, 33>>>(cells);
    if (is("fork-only") && fork() == 0) _exit(0);
    if (is("plugin")) reinterpret_cast<void (*)()>(dlsym(dlopen("./plugin.so", RTLD_NOW), "run"))();
    if (is("huge")) cudaMalloc(&cells, size_t(6) << 30);
    while (is("endless")) fill<<<1, 32>>>(cells), cudaDeviceSynchronize();
    if (int threads; is("stdin") && scanf("%d", &threads) == 1) fill<<<1, threads>>>(cells);
    if (is("awaits-host")) *pinned = 1, await<<<1, 1>>>(pinned), *pinned = 0;
    if (is("awaits-nobody")) await<<<1, 1>>>(cells);

    if (is("long-copy")) cudaMemcpy(host, cells, 256, cudaMemcpyDeviceToHost);
    if (is("long-pinned")) cudaMemcpy(pinned, cells, 128, cudaMemcpyDeviceToHost);
    if (is("long-symbol")) cudaMemcpyToSymbol(table, host, 32);
    if (is("swapped")) cudaMemcpy(host, cells, 128, cudaMemcpyHostToDevice);
    if (is("pitch")) cudaMemcpy2D(host, 8, cells, 8, 16, 2, cudaMemcpyDeviceToHost);
    if (is("long-fill")) cudaMemset(cells + 1, 0, 128);
    if (is("free-twice")) cudaFree(cells);
    if (is("free-pinned")) cudaFree(pinned);
    if (is("no-blocks") || is("asks")) fill<<<0, 32>>>(cells);
    if (is("wide") || is("asks-wide")) fill<<<1, 2048>>>(cells);
    if (is("asks") || is("asks-wide")) cudaGetLastError();
    if (is("tests") && cudaMemset(cells, 0, 256) != cudaSuccess) puts("too long");

    cudaMemcpy(host, cells, 128, cudaMemcpyDeviceToHost);
    cudaFreeHost(pinned);
    cudaFree(cells);
    if (!is("exec")) wait(nullptr);
}
