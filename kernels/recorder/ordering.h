// Tells `reduce` which stream each piece of work is in, and when the host touches memory that
// unfinished work may use. src/launches/record/streams.rs knows what orders what.

#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

namespace {

size_t setting(const char* name) {
    const char* text = getenv(name);
    return text ? strtoull(text, nullptr, 10) : 0;
}

struct Stream {
    unsigned flags;
    int priority;
};

// Never freed, so that no two threads get the same address.
Stream* own_stream() {
    static thread_local Stream* stream;
    return stream ? stream : stream = new Stream{cudaStreamDefault, 0};
}

// Null for the legacy default stream. The default streams' handles are small numbers.
Stream* resolve(cudaStream_t stream) {
    if (stream == cudaStreamLegacy) return nullptr;
    if (!stream) return setting("REDUCE_STREAM_PER_THREAD") ? own_stream() : nullptr;
    return stream == cudaStreamPerThread ? own_stream() : reinterpret_cast<Stream*>(stream);
}

// Only their work can run beside that of the legacy default stream.
bool has_non_blocking_streams;

bool is_non_blocking(const Stream* stream) { return stream && stream->flags & cudaStreamNonBlocking; }

// An address in this process, as the executable's line table has it.
uint64_t in_executable(const void* code) {
    static const uint64_t base = [] {
        uint64_t first = 0;
        dl_iterate_phdr(
            [](dl_phdr_info* info, size_t, void* out) {
                return *static_cast<uint64_t*>(out) = info->dlpi_addr, 1;
            },
            &first);
        return first;
    }();
    return word(code) - base;
}

// The calls that led here, the innermost first.
struct Callers {
    static constexpr int kMost = 12;
    uint64_t addresses[kMost];
    int count;

    Callers() {
        void* frames[kMost];
        count = backtrace(frames, kMost);
        // A return address may already belong to the next line.
        for (int i = 0; i < count; ++i) addresses[i] = in_executable(frames[i]) - 1;
    }
};

// Pages of pinned or managed memory that unfinished work may use. The host's first access faults.
constexpr int kMostWatched = 256;
uint64_t watched[kMostWatched][2];
uint64_t watched_count;
bool has_shared_memory;
struct sigaction earlier_action;

uint64_t page_size() { return sysconf(_SC_PAGESIZE); }

void protect_watched(int protection) {
    for (uint64_t i = 0; i < watched_count; ++i) {
        mprotect(reinterpret_cast<void*>(watched[i][0]), watched[i][1] - watched[i][0], protection);
    }
}

void on_fault(int signal, siginfo_t* info, void* context) {
#ifdef __x86_64__
    const bool writes = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2;
    const int allowed = writes ? PROT_READ | PROT_WRITE : PROT_READ;
#else
    const bool writes = false;
    const int allowed = PROT_READ | PROT_WRITE;
#endif
    Callers callers;
    // The third frame is the faulting instruction itself, and no return address.
    for (int i = 0; i < callers.count && i < 4; ++i) ++callers.addresses[i];
    const uint64_t address = word(info->si_addr);
    if (info->si_code == SEGV_ACCERR && getpid() == recorded_process &&
        exchange(Ask::Touch, address, writes, callers.addresses, callers.count, page_size()).value) {
        mprotect(reinterpret_cast<void*>(address - address % page_size()), page_size(), allowed);
        return;
    }
    // The fault is the program's own.
    sigaction(signal, &earlier_action, nullptr);
    if (info->si_code <= 0) raise(signal);
}

// For as long as this lives, no other thread calls `reduce`, and all memory can be reached.
struct Call {
    static int& depth() {
        static int depth;
        return depth;
    }

    Call() {
        pthread_mutex_lock(&channel_lock);
        if (depth()++ == 0) protect_watched(PROT_READ | PROT_WRITE);
    }

    ~Call() {
        if (--depth() == 0 && has_shared_memory) {
            watched_count = exchange(Ask::ListWatched, watched, kMostWatched, page_size()).value;
            catch_faults();
            protect_watched(PROT_NONE);
        }
        pthread_mutex_unlock(&channel_lock);
    }

    static void catch_faults() {
        if (watched_count == 0) return;
        struct sigaction action = {}, found;
        action.sa_sigaction = on_fault;
        action.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &action, &found);
        if (found.sa_sigaction != on_fault) earlier_action = found;
    }
};

template <typename... Words>
Answer ask(Ask what, Words... words) {
    const Call call;
    return exchange(what, words...);
}

enum class Operation : uint64_t { Launch, Copy, Fill };

// Fails a call as CUDA would, and tells `reduce`. `why` goes on from "a copy" or the like.
cudaError_t reject(Operation operation, const char* why, cudaError_t status = cudaErrorInvalidValue) {
    const Callers callers;
    return rejected({status, ask(Ask::Reject, operation, why, callers.addresses, callers.count).value});
}

enum class Manner : uint64_t { Asynchronous, Synchronous, Dependent };

// The launches, copies and fills that are asked for while this lives go into one stream.
struct Work : Call {
    explicit Work(cudaStream_t handle, Manner manner = Manner::Asynchronous) {
        // A synchronous call may be a part of an asynchronous one.
        if (depth() > 1) return;
        const Stream* stream = resolve(handle);
        const Callers callers;
        exchange(Ask::Enqueue, stream, is_non_blocking(stream), manner, callers.addresses, callers.count,
                 has_non_blocking_streams);
    }
};

enum class Step : uint64_t { AwaitDevice, AwaitStream, AwaitEvent, RecordEvent, WaitForEvent };

cudaError_t order(Step step, cudaStream_t handle = nullptr, cudaEvent_t event = nullptr) {
    const Stream* stream = resolve(handle);
    ask(Ask::Order, step, stream, is_non_blocking(stream), event);
    return report();
}

}  // namespace
