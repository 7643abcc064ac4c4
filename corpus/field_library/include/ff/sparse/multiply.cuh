// Several sparse matrices times one vector, a block to each matrix.
#pragma once

#include "ff/collective/segmented.cuh"
#include "ff/runtime/columns.cuh"
#include "ff/runtime/launch.cuh"
#include "ff/sparse/matrix.cuh"

FF_NAMESPACE_BEGIN
namespace sparse {
namespace kernels {

// A row can straddle tiles, but only one thread of a tile adds to it.
struct AddToRow {
    Element* y;

    FF_DEVICE_INLINE void operator()(int row, const Element& total) const { y[row] += total; }
};

template <typename Config>
FF_DEVICE_INLINE void accumulate(const MatrixView& matrix, const Element* FF_RESTRICT x,
                                 Element* y) {
    __shared__ int keys[Config::kThreads];
    __shared__ Element totals[Config::kThreads];
    segmented::BlockFold<Config, int, Element> fold(keys, totals);
    for (int base = 0; base < matrix.entries; base += Config::kThreads) {
        const int at = base + threadIdx.x;
        fold(matrix.row_or_last(at), matrix.term(at, x), Sum{}, AddToRow{y});
    }
}

template <typename Config>
FF_KERNEL(Config) void multiply(const MatrixView* FF_RESTRICT matrices,
                                const Element* FF_RESTRICT x, ColumnsView<Element> products) {
    accumulate<Config>(matrices[blockIdx.x], x, products.column(blockIdx.x));
}

}  // namespace kernels

// Column i of the result is matrices[i] * x. The matrices' palette must have been uploaded.
template <typename Config = DefaultConfig>
Columns<Element> multiply(const std::vector<Matrix>& matrices, const Buffer<Element>& x, int height,
                          const Stream& stream) {
    std::vector<MatrixView> views;
    for (const Matrix& matrix : matrices) {
        views.push_back(matrix.view());
    }
    const Buffer<MatrixView> table(views, stream);
    Columns<Element> products = Columns<Element>::zeros(table.size(), height, stream);
    kernels::multiply<Config><<<table.size(), Config::kThreads, 0, stream>>>(
        table.data(), x.data(), products.span());
    FF_CHECK_LAUNCH();
    stream.wait();
    return products;
}

}  // namespace sparse
FF_NAMESPACE_END
