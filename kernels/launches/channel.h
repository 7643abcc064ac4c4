// The socket to `reduce`, for the stand-in libraries and for the hooks. src/launches/channel.rs is
// the other end. This header needs no C++ library, since it is loaded into every process.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

// Generated from the Rust enums of the same names.
#include "protocol.h"

#pragma GCC visibility push(hidden)

template <typename T>
inline uint64_t word(T value) {
    return (uint64_t)value;
}

struct Bytes {
    const void* data;
    size_t size;
};

inline Bytes text(const char* string) { return {string, string ? strlen(string) : 0}; }

template <typename T>
struct List {
    const T* items;
    size_t count;
};

// A request in the format of Rust's postcard crate: a number, a `bool` and an enum's variant are
// each a varint, and a list begins with its length.
struct Message {
    char* bytes = nullptr;
    size_t size = 0, capacity = 0;

    void append(const void* data, size_t count) {
        if (size + count > capacity) bytes = (char*)realloc(bytes, capacity = 2 * (size + count) + 4096);
        if (count) memcpy(bytes + size, data, count);
        size += count;
    }

    void add(uint64_t number) {
        do {
            const uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);
            append(&byte, 1);
        } while (number >>= 7);
    }

    void add(Bytes given) { add(word(given.size)), append(given.data, given.size); }

    template <typename T>
    void add(List<T> list) {
        add(word(list.count));
        for (size_t i = 0; i < list.count; ++i) add(list.items[i]);
    }

    // A struct writes its own fields.
    template <typename T>
    void add(const T& value) {
        if constexpr (__is_class(T)) value.encode(*this);
        else add(word(value));
    }

    template <typename... Fields>
    void add_all(const Fields&... fields) {
        (add(fields), ...);
    }
};

struct Reply {
    uint64_t status;
    uint64_t value;
};

// Once `reduce` has gone, every transfer does nothing and every reply is zero.
struct Channel {
    int socket = -1;
    Message message;

    // `variable` holds the name of an abstract socket.
    void connect_to(const char* variable) {
        sockaddr_un address = {};
        address.sun_family = AF_UNIX;
        const Bytes name = text(getenv(variable));
        if (name.size == 0 || name.size >= sizeof address.sun_path) return;
        memcpy(address.sun_path + 1, name.data, name.size);
        // Programs assume that the low descriptors are theirs.
        const int low = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        socket = fcntl(low, F_DUPFD_CLOEXEC, 100);
        close(low);
        const socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + name.size;
        if (connect(socket, (const sockaddr*)&address, length) != 0) disconnect();
    }

    // These make the system calls themselves, because the stand-in wraps the C library's.
    void put(uint64_t address, uint64_t size) { transfer(SYS_sendto, MSG_NOSIGNAL, address, size); }
    void get(uint64_t address, uint64_t size) { transfer(SYS_recvfrom, 0, address, size); }

    void put_pair(uint64_t first, uint64_t second) {
        const uint64_t pair[] = {first, second};
        put(word(pair), sizeof pair);
    }

    // Sends a request, and lets `reduce` read and write this process's memory until it replies.
    // Other commands go to `execute`.
    template <typename Execute, typename... Fields>
    Reply exchange(Execute execute, const Fields&... fields) {
        uint64_t length = message.size = 0;
        message.append(&length, sizeof length);
        message.add_all(fields...);
        length = message.size - sizeof length;
        memcpy(message.bytes, &length, sizeof length);
        put(word(message.bytes), message.size);
        for (;;) {
            uint64_t command[3];
            get(word(command), sizeof command);
            if (socket < 0) return {0, 0};
            switch (Command(command[0])) {
            case Command::Return: return {command[1], command[2]};
            case Command::Read: put(command[1], command[2]); break;
            case Command::Write: get(command[1], command[2]); break;
            case Command::StringLength: put_pair(command[1], strlen((const char*)command[1])); break;
            default: execute(Command(command[0]), command[1], command[2]);
            }
        }
    }

    void disconnect() {
        if (socket >= 0) close(socket);
        socket = -1;
    }

private:
    void transfer(long call, int flags, uint64_t address, uint64_t size) {
        const int earlier_errno = errno;
        while (size > 0 && socket >= 0) {
            const long done = syscall(call, socket, address, size, flags, nullptr, nullptr);
            if (done < 0 && errno == EINTR) continue;
            // The program gave a bad host pointer, of which it would die without us too.
            if (done < 0 && errno == EFAULT) raise(SIGSEGV);
            if (done <= 0) return disconnect();
            address += done;
            size -= done;
        }
        errno = earlier_errno;
    }
};

#pragma GCC visibility pop
