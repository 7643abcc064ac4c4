// Sparse matrices in coordinate form, sorted by row.
//
// Constraint systems use few distinct coefficients, so an entry holds an index into a palette
// in constant memory.
#pragma once

#include <algorithm>

#include "ff/fields/small_prime.cuh"
#include "ff/runtime/buffer.cuh"

FF_NAMESPACE_BEGIN
namespace sparse {

using Element = BabyBear;

constexpr int kPaletteSize = 16;

static __constant__ Element device_palette[kPaletteSize];

class Palette {
public:
    u8 index_of(const Element& coefficient) {
        const auto found = std::find(colours_.begin(), colours_.end(), coefficient);
        if (found != colours_.end()) {
            return u8(found - colours_.begin());
        }
        FF_REQUIRE(colours_.size() < kPaletteSize);
        colours_.push_back(coefficient);
        return u8(colours_.size() - 1);
    }

    void upload(const Stream& stream) const {
        FF_CHECK(cudaMemcpyToSymbolAsync(device_palette, colours_.data(),
                                         colours_.size() * sizeof(Element), 0,
                                         cudaMemcpyHostToDevice, stream));
    }

private:
    std::vector<Element> colours_;
};

struct Entry {
    int row;
    int column;
    Element coefficient;
};

struct MatrixView {
    const int* rows;
    const int* columns;
    const u8* colours;
    int entries;

    FF_DEVICE_INLINE bool holds(int at) const { return at < entries; }

    // Padding joins the last row, to which it adds zero.
    FF_DEVICE_INLINE int row_or_last(int at) const { return rows[holds(at) ? at : entries - 1]; }

    FF_DEVICE_INLINE Element term(int at, const Element* FF_RESTRICT x) const {
        return holds(at) ? device_palette[colours[at]] * x[columns[at]] : Element::zero();
    }
};

class Matrix {
public:
    Matrix(std::vector<Entry> entries, Palette& palette, const Stream& stream) {
        FF_REQUIRE(!entries.empty());
        std::stable_sort(entries.begin(), entries.end(),
                         [](const Entry& a, const Entry& b) { return a.row < b.row; });
        std::vector<int> rows, columns;
        std::vector<u8> colours;
        for (const Entry& entry : entries) {
            rows.push_back(entry.row);
            columns.push_back(entry.column);
            colours.push_back(palette.index_of(entry.coefficient));
        }
        rows_ = Buffer<int>(rows, stream);
        columns_ = Buffer<int>(columns, stream);
        colours_ = Buffer<u8>(colours, stream);
    }

    MatrixView view() const {
        return {rows_.data(), columns_.data(), colours_.data(), rows_.size()};
    }

private:
    Buffer<int> rows_;
    Buffer<int> columns_;
    Buffer<u8> colours_;
};

}  // namespace sparse
FF_NAMESPACE_END
