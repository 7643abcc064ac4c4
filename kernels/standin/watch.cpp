// Tells `reduce` when the host touches pinned or managed memory that unfinished work uses. Such
// pages are protected, so that the host's first access to each is a page fault.

#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "connection.h"

namespace {

struct WatchedPages {
    uint64_t start, end, is_readable;
};

WatchedPages watched[kMaxWatchedRanges];
uint64_t watched_count;
struct sigaction earlier_action;

void protect(uint64_t start, uint64_t end, int protection) {
    const uint64_t page = sysconf(_SC_PAGESIZE);
    start -= start % page;
    mprotect(reinterpret_cast<void*>(start), end - start, protection);
}

// Returns whether the memory is known to `reduce`, and so may have been protected by us.
bool report_access(uint64_t start, uint64_t size, bool writes, const Caller& caller) {
    const Lock lock;
    if (!exchange(Request::HostAccess, start, size, writes, caller).value) return false;
    protect(start, start + size, writes ? PROT_READ | PROT_WRITE : PROT_READ);
    return true;
}

void on_page_fault(int signal, siginfo_t* info, [[maybe_unused]] void* context) {
    // An access that faults again once its page is readable is a write, on any processor.
    static thread_local uint64_t last_read;
    const uint64_t address = word(info->si_addr);
    bool writes = address == last_read;
#ifdef __x86_64__
    // This processor says so at once.
    writes = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2;
#endif
    last_read = writes ? 0 : address;
    Caller caller;
    // The frame after the handler's is the faulting instruction itself, and no return address.
    for (int i = 0; i < caller.count && i < 4; ++i) caller.frames[i] = static_cast<char*>(caller.frames[i]) + 1;
    if (info->si_code == SEGV_ACCERR && report_access(address, 1, writes, caller)) return;
    // The fault is the program's own.
    sigaction(signal, &earlier_action, nullptr);
    if (info->si_code <= 0) raise(signal);
}

// A system call fails on a protected page, and raises no signal. So its access is reported first.
void before_system_call(const void* buffer, size_t size, bool writes) {
    if (watched_count == 0 || is_in_host_function || is_forked()) return;
    const Lock lock;
    for (uint64_t i = 0; i < watched_count; ++i) {
        const uint64_t start = word(buffer) > watched[i].start ? word(buffer) : watched[i].start;
        const uint64_t end = word(buffer) + size < watched[i].end ? word(buffer) + size : watched[i].end;
        if (start < end && (writes || !watched[i].is_readable)) report_access(start, end - start, writes, Caller());
    }
}

void before_system_call(const iovec* parts, size_t count, bool writes) {
    for (size_t i = 0; watched_count && i < count; ++i) before_system_call(parts[i].iov_base, parts[i].iov_len, writes);
}

}  // namespace

void unprotect_watched_pages() {
    for (uint64_t i = 0; i < watched_count; ++i) protect(watched[i].start, watched[i].end, PROT_READ | PROT_WRITE);
}

void protect_watched_pages() {
    if (watched_count == 0) return;
    struct sigaction action = {}, found;
    action.sa_sigaction = on_page_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &found);
    if (found.sa_sigaction != on_page_fault) earlier_action = found;
    for (uint64_t i = 0; i < watched_count; ++i) {
        protect(watched[i].start, watched[i].end, watched[i].is_readable ? PROT_READ : PROT_NONE);
    }
}

void receive_watched_pages(uint64_t count) {
    static const int registered = pthread_atfork(nullptr, nullptr, [] { unprotect_watched_pages(), watched_count = 0; });
    (void)registered;
    channel.get(word(watched), count * sizeof *watched);
    watched_count = count;
}

// Each wrapped function takes at most six integers or pointers, which all travel in registers.
using Word = uintptr_t;
#define WRAP(name, buffer, size, writes)                                                         \
    EXPORTED Word wrap_##name(Word a, Word b, Word c, Word d, Word e, Word f) asm(#name);        \
    Word wrap_##name(Word a, Word b, Word c, Word d, Word e, Word f) {                           \
        static void* next;                                                                       \
        if (!next) next = dlsym(RTLD_NEXT, #name);                                               \
        if (watched_count) before_system_call(buffer, size, writes);                             \
        return reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word)>(next)(a, b, c, d, e, f); \
    }
#define BYTES(name, writes) WRAP(name, (const void*)b, c, writes)
#define VECTOR(name, writes) WRAP(name, (const iovec*)b, int(c), writes)
#define MESSAGE(name, writes) WRAP(name, (const iovec*)((msghdr*)b)->msg_iov, ((msghdr*)b)->msg_iovlen, writes)
#define STDIO(name, writes) WRAP(name, (const void*)a, b * c, writes)

// clang-format off
BYTES(read, true) BYTES(pread, true) BYTES(pread64, true) BYTES(recv, true) BYTES(recvfrom, true)
BYTES(__read_chk, true) BYTES(__pread_chk, true) BYTES(__pread64_chk, true) BYTES(__recv_chk, true)
BYTES(write, false) BYTES(pwrite, false) BYTES(pwrite64, false) BYTES(send, false) BYTES(sendto, false)
VECTOR(readv, true) VECTOR(preadv, true) VECTOR(preadv64, true) MESSAGE(recvmsg, true)
VECTOR(writev, false) VECTOR(pwritev, false) VECTOR(pwritev64, false) MESSAGE(sendmsg, false)
STDIO(fread, true) STDIO(fread_unlocked, true) STDIO(fwrite, false) STDIO(fwrite_unlocked, false)
WRAP(__fread_chk, (const void*)a, c * d, true)
WRAP(getrandom, (const void*)a, b, true)
