// The line to `reduce`. src/record/channel.rs is the other end, and numbers things alike.

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace {

enum class Ask : uint64_t {
    Uncovered,
    Allocate,
    Share,
    Free,
    Locate,
    Copy,
    Set,
    PlaceVariable,
    DescribeKernel,
    Launch,
    Reset,
};

enum class Order : uint64_t { Read, Write, Print, Return };

struct Answer {
    cudaError_t status;
    uint64_t value;
};

constexpr int kRequestWords = 12;

// All state is constant-initialised: the program's own constructors may call us.
int channel = -1;
pid_t recorded_process;
pthread_mutex_t channel_lock = PTHREAD_MUTEX_INITIALIZER;

// The channel arrives as stdin. The program gets an empty one.
__attribute__((constructor(101))) void open_channel() {
    if (channel >= 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    recorded_process = getpid();
    channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 100);
    const int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    close(nothing);
    // Keeps stdout and stderr in order, and loses nothing in a crash.
    setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

template <typename Transfer>
void transfer_all(Transfer transfer, uint64_t address, uint64_t size) {
    while (size > 0) {
        const ssize_t done = transfer(channel, reinterpret_cast<char*>(address), size);
        if (done < 0 && errno == EINTR) continue;
        // The program gave a bad host pointer, of which it would die in the real runtime too.
        if (done < 0 && errno == EFAULT) raise(SIGSEGV);
        if (done <= 0) _exit(EXIT_FAILURE);
        address += done;
        size -= done;
    }
}

template <typename T>
uint64_t word(T value) {
    return (uint64_t)value;
}

void print_from_channel(uint64_t size) {
    char piece[4096];
    while (size > 0) {
        const uint64_t part = size < sizeof piece ? size : sizeof piece;
        transfer_all(read, word(piece), part);
        fwrite(piece, 1, part, stdout);
        size -= part;
    }
}

// Sends a request, and lends `reduce` this process's memory until it answers.
template <typename... Words>
Answer ask(Ask what, Words... words) {
    open_channel();
    if (what != Ask::Uncovered && getpid() != recorded_process) {
        static const char forked[] = "CUDA in a forked process";
        return ask(Ask::Uncovered, word(forked), word(sizeof forked - 1));
    }
    const uint64_t request[kRequestWords] = {word(what), word(words)...};
    pthread_mutex_lock(&channel_lock);
    transfer_all(write, word(request), sizeof request);
    for (;;) {
        uint64_t order[3];
        transfer_all(read, word(order), sizeof order);
        switch (Order(order[0])) {
        case Order::Read: transfer_all(write, order[1], order[2]); break;
        case Order::Write: transfer_all(read, order[1], order[2]); break;
        case Order::Print: print_from_channel(order[2]); break;
        case Order::Return:
            pthread_mutex_unlock(&channel_lock);
            return {cudaError_t(order[1]), order[2]};
        }
    }
}

}  // namespace

// Also the body of each function that the program names and that nothing defines.
extern "C" [[noreturn]] void reduce_uncovered(const char* what) {
    ask(Ask::Uncovered, what, strlen(what));
    _exit(EXIT_FAILURE);
}

// The real driver would know nothing of our memory.
extern "C" void* __real_dlopen(const char* path, int mode);
extern "C" void* __wrap_dlopen(const char* path, int mode) {
    if (path && strstr(path, "libcuda.so")) reduce_uncovered("the driver API (libcuda.so)");
    return __real_dlopen(path, mode);
}
