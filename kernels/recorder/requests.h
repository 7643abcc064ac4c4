// What the stand-in asks of `reduce`. src/launches/record/runtime.rs answers, and numbers things alike.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>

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
    SetLimit,
    Enqueue,
    Order,
    ListWatched,
    Touch,
    RefuseLaunch,
    VetTensorMap,
    Reject,
    AskForError,
};

struct Answer {
    cudaError_t status;
    uint64_t value;
};

// All state is constant-initialised: the program's own constructors may call us.
Channel channel;
pid_t recorded_process;
const char* fork_note;
pthread_mutex_t channel_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

// The first message on the channel carries a file descriptor.
int receive_descriptor() {
    char byte;
    iovec part = {&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    msghdr message = {nullptr, 0, &part, 1, control, sizeof control, 0};
    if (recvmsg(channel.socket, &message, 0) != 1 || !CMSG_FIRSTHDR(&message)) _exit(EXIT_FAILURE);
    int descriptor;
    memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof descriptor);
    return descriptor;
}

// The channel arrives as stdin, and the program's own stdin arrives through it.
__attribute__((constructor(101))) void open_channel() {
    if (channel.socket >= 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    recorded_process = getpid();
    fork_note = getenv("REDUCE_FORK_ERROR_FILE");
    channel.socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 100);
    const int input = receive_descriptor();
    dup2(input, STDIN_FILENO);
    close(input);
    // Keeps stdout and stderr in order, and loses nothing in a crash.
    setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

// The only order that is the stand-in's own is to print.
void print_from_channel(Command, uint64_t, uint64_t size) {
    char piece[4096];
    while (size > 0 && channel.socket >= 0) {
        const uint64_t part = size < sizeof piece ? size : sizeof piece;
        channel.get(word(piece), part);
        fwrite(piece, 1, part, stdout);
        size -= part;
    }
}

// A forked process shares the channel with its parent, so it says in a file what is not covered.
[[noreturn]] void leave_fork(const char* what) {
    if (FILE* note = fopen(fork_note, "w")) fputs(what, note), fclose(note);
    _exit(EXIT_FAILURE);
}

template <typename... Words>
Answer exchange(Ask what, Words... words) {
    open_channel();
    if (getpid() != recorded_process) leave_fork("CUDA in a forked process");
    pthread_mutex_lock(&channel_lock);
    const Channel::Reply reply = channel.exchange(print_from_channel, what, words...);
    if (channel.socket < 0) _exit(EXIT_FAILURE);
    pthread_mutex_unlock(&channel_lock);
    return {cudaError_t(reply.status), reply.value};
}

}  // namespace

// Also the body of each function that the program names and that nothing defines.
extern "C" [[noreturn]] void reduce_uncovered(const char* what) {
    open_channel();
    if (getpid() != recorded_process) leave_fork(what);
    exchange(Ask::Uncovered, what, strlen(what));
    _exit(EXIT_FAILURE);
}

// The real driver would know nothing of our memory.
extern "C" void* __real_dlopen(const char* path, int mode);
extern "C" void* __wrap_dlopen(const char* path, int mode) {
    if (path && strstr(path, "libcuda.so")) reduce_uncovered("the driver API (libcuda.so)");
    return __real_dlopen(path, mode);
}

// `reduce` learns of other processes through their environment, which these calls replace.
#define UNWATCHED(name) \
    extern "C" void __wrap_##name() { reduce_uncovered("a process that is started with " #name); }
UNWATCHED(execle)
UNWATCHED(execve)
UNWATCHED(execvpe)
UNWATCHED(fexecve)
UNWATCHED(posix_spawn)
UNWATCHED(posix_spawnp)
