// How the stand-in asks `reduce`, which holds the device's state and decides everything but what
// lies in this process. src/launches/standin/requests.rs has each request's fields.
#pragma once

#include <pthread.h>

#include "caller.h"
#include "channel.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

#pragma GCC visibility push(hidden)

// All state is constant-initialised, since the program's own constructors may call us.
inline Channel channel;
inline pid_t connected_process;
inline pthread_mutex_t channel_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
inline thread_local bool is_in_host_function;

// watch.cpp defines these.
void unprotect_watched_pages();
void protect_watched_pages();
void receive_watched_pages(uint64_t count);

// The same numbers in the runtime API and in the driver API.
enum Status : int {
    kSuccess = 0,
    kInvalidValue = 1,
    kOutOfMemory = 2,
    kNotInitialised = 3,
    kInvalidDevice = 101,
    kInvalidHandle = 400,
    kNotFound = 500,
    kNotPermitted = 800,
    kNotSupported = 801,
};

struct Lock {
    Lock() { pthread_mutex_lock(&channel_lock); }
    ~Lock() { pthread_mutex_unlock(&channel_lock); }
};

inline void execute(Command command, uint64_t first, uint64_t second) {
    if (command == Command::Watch) receive_watched_pages(first);
    if (command == Command::Call) {
        is_in_host_function = true;
        reinterpret_cast<void (*)(uint64_t)>(first)(second);
        is_in_host_function = false;
    }
    for (char piece[4096]; command == Command::Print && second > 0 && channel.socket >= 0;) {
        const uint64_t part = second < sizeof piece ? second : sizeof piece;
        channel.get(word(piece), part);
        fwrite(piece, 1, part, stdout);
        second -= part;
    }
}

inline bool is_forked() { return connected_process && connected_process != getpid(); }

// Makes a request, and leaves the protection of watched pages as it is.
template <typename... Fields>
Reply exchange(Request request, const Fields&... fields) {
    // As on a card, CUDA does not survive a fork.
    if (is_forked()) return {kNotInitialised, 0};
    if (is_in_host_function) return {kNotPermitted, 0};
    const Lock lock;
    if (!connected_process) connected_process = getpid(), channel.connect_to("REDUCE_STANDIN_SOCKET");
    const Reply reply = channel.exchange(execute, request, fields...);
    // `reduce` closes the socket to stop a process that it cannot serve.
    if (channel.socket < 0) fflush(nullptr), _exit(EXIT_FAILURE);
    return reply;
}

// Makes a request during which `reduce` can reach all of this process's memory.
template <typename... Fields>
Reply ask(Request request, const Fields&... fields) {
    if (is_forked()) return {kNotInitialised, 0};
    const Lock lock;
    unprotect_watched_pages();
    const Reply reply = exchange(request, fields...);
    protect_watched_pages();
    return reply;
}

// Makes a request on a connection of its own, which works even in a host function or after a fork.
template <typename... Fields>
void tell(Request request, const Fields&... fields) {
    Channel own;
    own.connect_to("REDUCE_STANDIN_SOCKET");
    own.exchange(execute, request, fields...);
    close(own.socket);
}

// For a process that must say why it ends.
[[noreturn]] inline void stop(Request request, const char* what) {
    tell(request, text(what));
    fflush(nullptr);
    _exit(EXIT_FAILURE);
}

[[noreturn]] inline void not_covered(const char* what) { stop(Request::NotCovered, what); }

// Never freed, so that no two handles have the same address.
template <typename T>
T* new_handle(const T& value) {
    return static_cast<T*>(memcpy(malloc(sizeof(T)), &value, sizeof(T)));
}

#pragma GCC visibility pop
