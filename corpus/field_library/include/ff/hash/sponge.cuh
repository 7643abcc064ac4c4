// Hashing with the permutation: digests of rows, of pairs of digests, and of a whole transcript.
#pragma once

#include "ff/fields/extension.cuh"
#include "ff/hash/permutation.cuh"

FF_NAMESPACE_BEGIN
namespace hash {

struct Digest {
    Element lane[kRate];

    FF_HD_INLINE u64 value() const { return lane[0].value(); }

    FF_HD_INLINE bool operator==(const Digest& other) const {
        bool same = true;
        FF_UNROLL
        for (int i = 0; i < kRate; ++i) {
            same &= lane[i] == other.lane[i];
        }
        return same;
    }
};

class Sponge {
public:
    FF_HD_INLINE explicit Sponge(const Constants& constants)
        : constants_(constants), state_(State::zero()), filled_(0) {}

    FF_HD_INLINE void absorb(const Element& element) {
        if (filled_ == kRate) {
            state_.permute(constants_);
            filled_ = 0;
        }
        state_.lane[filled_++] += element;
    }

    FF_HD_INLINE Digest squeeze() {
        // Sets inputs of different lengths apart.
        state_.lane[kWidth - 1] += Element::from(filled_ + 1);
        state_.permute(constants_);
        filled_ = 0;
        Digest digest;
        FF_UNROLL
        for (int i = 0; i < kRate; ++i) {
            digest.lane[i] = state_.lane[i];
        }
        return digest;
    }

private:
    const Constants& constants_;
    State state_;
    int filled_;
};

FF_HD_INLINE Digest compress(const Digest& left, const Digest& right, const Constants& constants) {
    State state;
    FF_UNROLL
    for (int i = 0; i < kRate; ++i) {
        state.lane[i] = left.lane[i];
        state.lane[kRate + i] = right.lane[i];
    }
    state.permute(constants);
    Digest digest;
    FF_UNROLL
    for (int i = 0; i < kRate; ++i) {
        digest.lane[i] = state.lane[i] + left.lane[i];
    }
    return digest;
}

// Fiat and Shamir's stand-in for the verifier's coins.
class Transcript {
public:
    Transcript() : sponge_(host_constants()) {}

    void observe(const Digest& digest) {
        for (const Element& element : digest.lane) {
            sponge_.absorb(element);
        }
    }

    BabyBear4 challenge() {
        const Digest digest = sponge_.squeeze();
        return {{digest.lane[0], digest.lane[1], digest.lane[2], digest.lane[3]}};
    }

    int index_below(int limit) { return int(sponge_.squeeze().value() % limit); }

private:
    Sponge sponge_;
};

}  // namespace hash
FF_NAMESPACE_END
