// What the test programs share: seeded inputs, comparisons, and a runner.
#pragma once

#include <cstdio>
#include <initializer_list>

#include "ff/ff.cuh"

namespace testing {

class Random {
public:
    explicit Random(ff::u64 seed) : state_(seed) {}

    ff::u64 word() {
        state_ = state_ * 2862933555777941757ull + 3037000493ull;
        return state_ ^ state_ >> 29;
    }

    int below(int limit) { return int(word() % limit); }

    // A power, so that a wide field's upper limbs are filled too.
    template <typename F>
    F element() {
        return ff::fixed_power<5>(F::from(word()));
    }

    template <typename F>
    std::vector<F> elements(int count) {
        std::vector<F> values;
        for (int i = 0; i < count; ++i) {
            values.push_back(element<F>());
        }
        return values;
    }

private:
    ff::u64 state_;
};

struct Failure {
    std::string message;
};

inline void expect(bool holds, const std::string& what) {
    if (!holds) {
        throw Failure{what + ": got false want true"};
    }
}

template <typename T>
void expect_equal(const T& got, const T& want, const std::string& what) {
    if (!(got == want)) {
        throw Failure{what + ": got " + std::to_string(got.value()) + " want " +
                      std::to_string(want.value())};
    }
}

template <typename T>
void expect_equal(const std::vector<T>& got, const std::vector<T>& want, const std::string& what) {
    expect(got.size() == want.size(), what + " has the right length");
    for (std::size_t i = 0; i < got.size(); ++i) {
        expect_equal(got[i], want[i], what + "[" + std::to_string(i) + "]");
    }
}

template <typename F>
F horner(const std::vector<F>& coefficients, const F& x) {
    F total = F::zero();
    for (auto next = coefficients.rbegin(); next != coefficients.rend(); ++next) {
        total = total * x + *next;
    }
    return total;
}

using Test = void (*)(const ff::Stream&);

// Prints `ok`, or the first failure. The result is the program's exit status.
inline int run(std::initializer_list<Test> tests) {
    try {
        const ff::Stream stream;
        for (const Test test : tests) {
            test(stream);
        }
    } catch (const Failure& failure) {
        std::puts(failure.message.c_str());
        return 1;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 2;
    }
    std::puts("ok");
    return 0;
}

}  // namespace testing
