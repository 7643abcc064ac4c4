// The line to `reduce`, for the stand-in runtime and for the hooks of `reduce capture`.
// src/launches/record/channel.rs is the other end, and numbers things alike.

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

namespace {

enum class Order : uint64_t { Return, Read, Write, Print, Measure, Locate, Fetch, FindVariable };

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

    // Sends a request, and lends `reduce` this process's memory until it answers.
    // Other orders go to `obey`.
    template <typename Obey, typename... Words>
    Reply exchange(Obey obey, Words... words) {
        const uint64_t request[kRequestWords] = {word(words)...};
        put(word(request), sizeof request);
        for (;;) {
            uint64_t order[3];
            get(word(order), sizeof order);
            if (socket < 0) return {0, 0};
            switch (Order(order[0])) {
            case Order::Return: return {order[1], order[2]};
            case Order::Read: put(order[1], order[2]); break;
            case Order::Write: get(order[1], order[2]); break;
            case Order::Measure: put_pair(order[1], strlen((const char*)order[1])); break;
            default: obey(Order(order[0]), order[1], order[2]);
            }
        }
    }

    void hang_up() {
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
            if (done <= 0) return hang_up();
            address += done;
            size -= done;
        }
    }
};

}  // namespace
