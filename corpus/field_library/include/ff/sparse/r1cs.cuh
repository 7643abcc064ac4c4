// Rank-1 constraint systems: (A w) * (B w) = C w, row by row, for a witness w.
#pragma once

#include <array>

#include "ff/poly/vector.cuh"
#include "ff/sparse/multiply.cuh"

FF_NAMESPACE_BEGIN
namespace r1cs {

using sparse::Element;

struct Term {
    int wire;
    Element coefficient;
};

using Combination = std::vector<Term>;

// Builds the constraints and a witness that satisfies them, side by side.
class Builder {
public:
    static constexpr int kOne = 0;

    Builder() : witness_{Element::one()} {}

    int input(const Element& value) {
        witness_.push_back(value);
        return int(witness_.size()) - 1;
    }

    // A new wire, constrained to be the product of two combinations.
    int product(const Combination& left, const Combination& right) {
        const int wire = input(evaluate(left) * evaluate(right));
        constrain({left, right, {{wire, Element::one()}}});
        return wire;
    }

    void constrain(const std::array<Combination, 3>& sides) {
        for (int side = 0; side < 3; ++side) {
            for (const Term& term : sides[side]) {
                entries_[side].push_back({constraints_, term.wire, term.coefficient});
            }
        }
        ++constraints_;
    }

    Element evaluate(const Combination& combination) const {
        Element total = Element::zero();
        for (const Term& term : combination) {
            total += term.coefficient * witness_[term.wire];
        }
        return total;
    }

    int constraints() const { return constraints_; }
    const std::vector<Element>& witness() const { return witness_; }
    const std::vector<sparse::Entry>& entries(int side) const { return entries_[side]; }

private:
    std::vector<Element> witness_;
    std::array<std::vector<sparse::Entry>, 3> entries_;
    int constraints_ = 0;
};

class System {
public:
    System(const Builder& builder, const Stream& stream) {
        while (height_ < builder.constraints()) {
            height_ *= 2;
        }
        for (int side = 0; side < 3; ++side) {
            matrices_.emplace_back(builder.entries(side), palette_, stream);
        }
    }

    // The number of constraints, rounded up to a power of two.
    int height() const { return height_; }

    // The columns A w, B w and C w.
    Columns<Element> apply(const Buffer<Element>& witness, const Stream& stream) const {
        palette_.upload(stream);
        return sparse::multiply(matrices_, witness, height_, stream);
    }

private:
    sparse::Palette palette_;
    std::vector<sparse::Matrix> matrices_;
    int height_ = 2;
};

// Zero in each row whose constraint holds.
inline Buffer<Element> residuals(const Columns<Element>& applied, const Stream& stream) {
    const Buffer<Element> products = vector::zip(applied[0], applied[1], Product{}, stream);
    return vector::zip(products, applied[2], Difference{}, stream);
}

}  // namespace r1cs
FF_NAMESPACE_END
