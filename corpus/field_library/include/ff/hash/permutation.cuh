// A permutation of eight BabyBear elements, in the shape of Poseidon2.
// Its constants come from a plain generator and it has few rounds: it is not for real use.
#pragma once

#include "ff/fields/small_prime.cuh"
#include "ff/runtime/error.cuh"

FF_NAMESPACE_BEGIN
namespace hash {

using Element = BabyBear;

constexpr int kWidth = 8;
constexpr int kRate = 4;
constexpr int kFullRounds = 4;
constexpr int kPartialRounds = 5;
constexpr unsigned kSboxDegree = 7;

struct Constants {
    Element full[kFullRounds][kWidth];
    Element partial[kPartialRounds];
    Element diagonal[kWidth];
};

static __constant__ Constants device_constants;

inline const Constants& host_constants() {
    static const Constants constants = [] {
        u64 state = 0x6669656c64ull;
        const auto next = [&state] {
            state = state * 6364136223846793005ull + 1442695040888963407ull;
            return Element::from(state >> 24);
        };
        Constants drawn;
        for (auto& round : drawn.full) {
            for (Element& constant : round) {
                constant = next();
            }
        }
        for (Element& constant : drawn.partial) {
            constant = next();
        }
        for (Element& constant : drawn.diagonal) {
            constant = next();
        }
        return drawn;
    }();
    return constants;
}

// Once in each translation unit, before any kernel that hashes.
static inline void upload_constants() {
    FF_CHECK(cudaMemcpyToSymbol(device_constants, &host_constants(), sizeof(Constants)));
}

struct State {
    Element lane[kWidth];

    static FF_HD_INLINE State zero() {
        State state;
        FF_UNROLL
        for (int i = 0; i < kWidth; ++i) {
            state.lane[i] = Element::zero();
        }
        return state;
    }

    FF_HD void permute(const Constants& constants) {
        mix_fully();
        for (int round = 0; round < kFullRounds / 2; ++round) {
            full_round(constants.full[round]);
        }
        for (int round = 0; round < kPartialRounds; ++round) {
            lane[0] = fixed_power<kSboxDegree>(lane[0] + constants.partial[round]);
            mix_cheaply(constants.diagonal);
        }
        for (int round = kFullRounds / 2; round < kFullRounds; ++round) {
            full_round(constants.full[round]);
        }
    }

private:
    FF_HD_INLINE void full_round(const Element (&constants)[kWidth]) {
        FF_UNROLL
        for (int i = 0; i < kWidth; ++i) {
            lane[i] = fixed_power<kSboxDegree>(lane[i] + constants[i]);
        }
        mix_fully();
    }

    // The circulant matrix (2 3 1 1) on each group of four, then the groups with each other.
    FF_HD_INLINE void mix_fully() {
        FF_UNROLL
        for (int group = 0; group < kWidth; group += 4) {
            Element* x = lane + group;
            const Element first = x[0];
            const Element sum = x[0] + x[1] + x[2] + x[3];
            x[0] += sum + twice(x[1]);
            x[1] += sum + twice(x[2]);
            x[2] += sum + twice(x[3]);
            x[3] += sum + twice(first);
        }
        FF_UNROLL
        for (int i = 0; i < 4; ++i) {
            const Element sum = lane[i] + lane[i + 4];
            lane[i] += sum;
            lane[i + 4] += sum;
        }
    }

    // All ones, plus a diagonal.
    FF_HD_INLINE void mix_cheaply(const Element (&diagonal)[kWidth]) {
        Element sum = Element::zero();
        FF_UNROLL
        for (int i = 0; i < kWidth; ++i) {
            sum += lane[i];
        }
        FF_UNROLL
        for (int i = 0; i < kWidth; ++i) {
            lane[i] = lane[i] * diagonal[i] + sum;
        }
    }
};

}  // namespace hash
FF_NAMESPACE_END
