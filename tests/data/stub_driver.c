// A stub of the NVIDIA driver for the remote side of an ssh connection. Every launch stores 7 through its
// first argument. While DROPS names a file that is not empty, a launch takes a byte from it and ends
// the relay.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuMemFree_v2)

int cuDriverGetVersion(int *version) { return *version = 13020, 0; }
int cuCtxGetLimit(size_t *value, int is_heap) { return *value = is_heap ? 8 << 20 : 1024, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "a stand-in"), 0; }
int cuDeviceGetAttribute(int *value, int which) { return *value = which == 75 ? 9 : 0, 0; }
int cuMemAlloc_v2(void **place, size_t size) { return *place = malloc(size), 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }

int cuLaunchKernel(void *kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared,
                   void *stream, int ***arguments) {
    struct stat drops;
    if (!stat(getenv("DROPS"), &drops) && !truncate(getenv("DROPS"), drops.st_size - 1)) {
        kill(getppid(), SIGKILL);
        _exit(1);
    }
    return ***arguments = 7, 0;
}
