// The socket to `reduce`, for the stand-in runtime and for the hooks of `reduce capture`.
// src/launches/channel.rs is the other end.

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

namespace {

enum class Command : uint64_t { Return, Read, Write, Print, StringLength, FindAllocation, ReadDevice, FindVariable };

constexpr int kRequestWords = 12;

template <typename T>
uint64_t word(T value) {
    return (uint64_t)value;
}

// Once `reduce` has gone, every transfer does nothing and every answer is zero.
struct Channel {
    int socket = -1;

    void put(uint64_t address, uint64_t size) {
        transfer(address, size, [&](char* at, size_t n) { return send(socket, at, n, MSG_NOSIGNAL); });
    }

    void get(uint64_t address, uint64_t size) {
        transfer(address, size, [&](char* at, size_t n) { return recv(socket, at, n, 0); });
    }

    void put_pair(uint64_t first, uint64_t second) {
        const uint64_t pair[] = {first, second};
        put(word(pair), sizeof pair);
    }

    struct Reply {
        uint64_t status;
        uint64_t value;
    };

    // Sends a request, and lets `reduce` read and write this process's memory until it replies.
    // Other commands go to `execute`.
    template <typename Execute, typename... Words>
    Reply exchange(Execute execute, Words... words) {
        const uint64_t request[kRequestWords] = {word(words)...};
        put(word(request), sizeof request);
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
    template <typename Step>
    void transfer(uint64_t address, uint64_t size, Step step) {
        while (size > 0 && socket >= 0) {
            const ssize_t done = step(reinterpret_cast<char*>(address), size);
            if (done < 0 && errno == EINTR) continue;
            // The program gave a bad host pointer, of which it would die without us too.
            if (done < 0 && errno == EFAULT) raise(SIGSEGV);
            if (done <= 0) return disconnect();
            address += done;
            size -= done;
        }
    }
};

}  // namespace
