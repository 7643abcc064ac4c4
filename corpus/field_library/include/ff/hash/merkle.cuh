// A Merkle tree over the rows of a matrix. Node 1 is the root, and node n has 2n and 2n + 1.
#pragma once

#include "ff/hash/sponge.cuh"
#include "ff/runtime/columns.cuh"
#include "ff/runtime/launch.cuh"

FF_NAMESPACE_BEGIN
namespace merkle {

using hash::Digest;
using hash::Element;

namespace kernels {

template <typename Config>
FF_KERNEL(Config) void hash_rows(ColumnsView<const Element> columns, Digest* FF_RESTRICT leaves) {
    FF_GRID_STRIDE(Config, row, columns.height) {
        hash::Sponge sponge(hash::device_constants);
        for (int index = 0; index < columns.width; ++index) {
            sponge.absorb(columns.at(row, index));
        }
        leaves[row] = sponge.squeeze();
    }
}

FF_DEVICE_INLINE void join(Digest* nodes, int parent) {
    nodes[parent] = hash::compress(nodes[2 * parent], nodes[2 * parent + 1], hash::device_constants);
}

template <typename Config>
FF_KERNEL(Config) void one_level(Digest* nodes, int parents) {
    FF_GRID_STRIDE(Config, i, parents) {
        join(nodes, parents + i);
    }
}

// The levels that one block can hold.
template <typename Config>
FF_KERNEL(Config) void top_levels(Digest* nodes, int parents) {
    for (; parents > 0; parents /= 2) {
        if (threadIdx.x < parents) {
            join(nodes, parents + threadIdx.x);
        }
        __syncthreads();
    }
}

}  // namespace kernels

struct Path {
    int row;
    std::vector<Digest> siblings;

    bool leads_to(const Digest& root, const std::vector<Element>& values) const {
        const hash::Constants& constants = hash::host_constants();
        hash::Sponge sponge(constants);
        for (const Element& value : values) {
            sponge.absorb(value);
        }
        Digest digest = sponge.squeeze();
        int position = row;
        for (const Digest& sibling : siblings) {
            digest = position % 2 == 0 ? hash::compress(digest, sibling, constants)
                                       : hash::compress(sibling, digest, constants);
            position /= 2;
        }
        return digest == root;
    }
};

template <typename Config = DefaultConfig>
class Tree {
public:
    Tree(const Columns<Element>& columns, const Stream& stream) : leaves_(columns.height()) {
        FF_REQUIRE(is_power_of_two(leaves_));
        Buffer<Digest> nodes = Buffer<Digest>::zeros(2 * leaves_, stream);
        kernels::hash_rows<Config><<<blocks_for<Config>(leaves_), Config::kThreads, 0, stream>>>(
            columns.view(), nodes.data() + leaves_);
        int parents = leaves_ / 2;
        for (; parents > Config::kThreads; parents /= 2) {
            const int blocks = blocks_for<Config>(parents);
            kernels::one_level<Config><<<blocks, Config::kThreads, 0, stream>>>(nodes.data(),
                                                                               parents);
        }
        kernels::top_levels<Config><<<1, Config::kThreads, 0, stream>>>(nodes.data(), parents);
        FF_CHECK_LAUNCH();
        nodes_ = nodes.download(stream);
    }

    const Digest& root() const { return nodes_[1]; }

    Path open(int row) const {
        FF_REQUIRE(row >= 0 && row < leaves_);
        Path path{row, {}};
        for (int node = leaves_ + row; node > 1; node /= 2) {
            path.siblings.push_back(nodes_[node ^ 1]);
        }
        return path;
    }

private:
    int leaves_;
    std::vector<Digest> nodes_;
};

}  // namespace merkle
FF_NAMESPACE_END
