// A matrix whose columns are separate allocations, as those of an execution trace are.
// Kernels reach them through a table of device pointers.
#pragma once

#include "ff/runtime/buffer.cuh"

FF_NAMESPACE_BEGIN

template <typename T>
struct ColumnsView {
    T* const* table;
    int width;
    int height;

    FF_DEVICE_INLINE T* column(int index) const { return table[index]; }
    FF_DEVICE_INLINE T& at(int row, int index) const { return table[index][row]; }
};

template <typename T>
class Columns {
public:
    Columns(std::vector<Buffer<T>> columns, const Stream& stream) : columns_(std::move(columns)) {
        FF_REQUIRE(!columns_.empty());
        std::vector<T*> pointers;
        for (Buffer<T>& column : columns_) {
            FF_REQUIRE(column.size() == height());
            pointers.push_back(column.data());
        }
        table_ = Buffer<T*>(pointers, stream);
    }

    static Columns zeros(int width, int height, const Stream& stream) {
        std::vector<Buffer<T>> columns;
        for (int index = 0; index < width; ++index) {
            columns.push_back(Buffer<T>::zeros(height, stream));
        }
        return Columns(std::move(columns), stream);
    }

    static Columns upload(const std::vector<std::vector<T>>& host, const Stream& stream) {
        std::vector<Buffer<T>> columns;
        for (const std::vector<T>& column : host) {
            columns.emplace_back(column, stream);
        }
        return Columns(std::move(columns), stream);
    }

    Columns resized(int height, const Stream& stream) const {
        std::vector<Buffer<T>> columns;
        for (const Buffer<T>& column : columns_) {
            columns.push_back(column.resized(height, stream));
        }
        return Columns(std::move(columns), stream);
    }

    std::vector<std::vector<T>> download(const Stream& stream) const {
        std::vector<std::vector<T>> host;
        for (const Buffer<T>& column : columns_) {
            host.push_back(column.download(stream));
        }
        return host;
    }

    int width() const { return int(columns_.size()); }
    int height() const { return columns_.front().size(); }

    const Buffer<T>& operator[](int index) const { return columns_[index]; }

    ColumnsView<T> span() { return {table_.data(), width(), height()}; }
    ColumnsView<const T> view() const { return {table_.data(), width(), height()}; }

private:
    std::vector<Buffer<T>> columns_;
    Buffer<T*> table_;
};

FF_NAMESPACE_END
