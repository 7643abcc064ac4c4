// Our encodings of tensor maps, textures and launch attributes. src/ptx/launch/ reads them.

#include <cuda.h>

namespace {

// `cluster` has zeros if the launch names none.
uint64_t packed_grouping(bool is_cooperative, const unsigned (&cluster)[3]) {
    return is_cooperative | uint64_t(cluster[0]) << 16 | uint64_t(cluster[1]) << 32 | uint64_t(cluster[2]) << 48;
}

// The parameters of cuTensorMapEncodeTiled.
struct TiledParameters {
    CUtensorMap* map;
    CUtensorMapDataType element;
    cuuint32_t rank;
    void* address;
    const cuuint64_t *size, *strides;
    const cuuint32_t *tile, *steps;
    CUtensorMapInterleave interleave;
    CUtensorMapSwizzle swizzle;
    CUtensorMapL2promotion promotion;
    CUtensorMapFloatOOBfill fill;

    bool is_covered() const {
        return interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B;
    }
};

struct OwnTensorMap {
    uint64_t address, spare;
    char mark[8];
    uint8_t element, rank_less_one, swizzle, fills_with_nan, padding[4];
    uint32_t size[5], tile[5], steps[5], more_padding;
    uint64_t strides[4];
};
static_assert(sizeof(OwnTensorMap) == sizeof(CUtensorMap), "it takes the place of one");

OwnTensorMap own_tensor_map(const TiledParameters& given) {
    OwnTensorMap own = {word(given.address), 0, {}, uint8_t(given.element), uint8_t(given.rank - 1),
                        uint8_t(given.swizzle), uint8_t(given.fill)};
    memcpy(own.mark, "tensmap1", sizeof own.mark);
    for (unsigned axis = 0; axis < given.rank; ++axis) {
        own.size[axis] = given.size[axis] >> 32 ? UINT32_MAX : given.size[axis];
        own.tile[axis] = given.tile[axis];
        own.steps[axis] = given.steps[axis];
        if (axis > 0) own.strides[axis - 1] = given.strides[axis - 1];
    }
    return own;
}

enum class Storage : uint8_t { Linear, Array, Layered, Cube };

// Both APIs number an array's flags alike.
inline bool is_a_layered_cube_map(unsigned flags) { return flags & CUDA_ARRAY3D_LAYERED && flags & CUDA_ARRAY3D_CUBEMAP; }
inline Storage storage_of_array(unsigned flags) {
    return flags & CUDA_ARRAY3D_CUBEMAP ? Storage::Cube : flags & CUDA_ARRAY3D_LAYERED ? Storage::Layered : Storage::Array;
}

struct OwnTexture {
    uint64_t address = 0;
    char mark[8] = {'t', 'e', 'x', 't', 'u', 'r', 'e', '1'};
    // A `CUarray_format`.
    uint8_t channel = 0, channels = 0;
    Storage storage = Storage::Linear;
    bool is_surface = false, is_filtered = false, has_normalised_coordinates = false, has_normalised_values = false;
    uint8_t padding = 0, edges[3] = {CU_TR_ADDRESS_MODE_CLAMP, CU_TR_ADDRESS_MODE_CLAMP, CU_TR_ADDRESS_MODE_CLAMP};
    uint8_t more_padding = 0;
    uint32_t size[3] = {};
    uint64_t pitch = 0;
    float border[4] = {};

    bool is_float() const { return channel == CU_AD_FORMAT_HALF || channel == CU_AD_FORMAT_FLOAT; }
    size_t channel_bytes() const { return is_float() ? channel / 8 : 1 << (channel < 8 ? channel - 1 : channel - 8); }
    size_t texel_bytes() const { return channel_bytes() * channels; }
    size_t extent(int axis) const { return size[axis] ? size[axis] : 1; }
    size_t bytes() const { return pitch * extent(1) * extent(2); }

    bool has_a_plain_format() const {
        return is_float() || (channel >= 1 && channel <= 3) || (channel >= 8 && channel <= 10);
    }

    // `row` is the pitch in bytes, or 0 if the rows are contiguous.
    void lay_out(Storage kind, size_t width, size_t height, size_t depth, size_t row = 0) {
        storage = kind, size[0] = width, size[1] = height, size[2] = depth;
        pitch = row ? row : width * texel_bytes();
    }

    // Sets the sampling fields from a texture description of the runtime API or the driver API.
    template <typename Sampling>
    void sample_by(const Sampling& given, bool normalises_coordinates, bool normalises_values) {
        const bool is_a_buffer = storage == Storage::Linear && size[1] == 0;
        is_filtered = int(given.filterMode) == CU_TR_FILTER_MODE_LINEAR && !is_a_buffer;
        has_normalised_coordinates = normalises_coordinates && !is_a_buffer;
        has_normalised_values = normalises_values && !is_float() && channel_bytes() < 4;
        for (int axis = 0; axis < 3; ++axis) edges[axis] = given.addressMode[axis];
        memcpy(border, given.borderColor, sizeof border);
    }
};
static_assert(sizeof(OwnTexture) == 64, "as src/ptx/launch/texture.rs reads it");

}  // namespace
