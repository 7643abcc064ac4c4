// Replaces the driver's tensor maps and texture handles by our own descriptors, in the copies of
// arguments and memory that `reduce` reads.

#include <cxxabi.h>

#include <map>

#include "descriptors.h"

namespace {

class Translation {
  public:
    // Tracks a call that has succeeded. Returns false if it created something that we cannot
    // record.
    bool observe(const std::string& function, const void* parameters) {
        const auto* words = static_cast<const uint64_t*>(parameters);
        if (!words) return true;
        if (function == "cuTensorMapEncodeTiled") {
            const auto& given = *static_cast<const TiledParameters*>(parameters);
            if (given.is_covered()) maps[key_of(given.map)] = own_tensor_map(given);
            return given.is_covered();
        }
        if (function == "cuTensorMapReplaceAddress") return false;
        if (function == "cuTexObjectDestroy" || function == "cuSurfObjectDestroy") textures.erase(words[0]);
        const bool is_surface = function == "cuSurfObjectCreate";
        if (!is_surface && function != "cuTexObjectCreate") return true;
        Resource made;
        if (!describe(made, *reinterpret_cast<const CUDA_RESOURCE_DESC*>(words[1]))) return false;
        made.own.is_surface = is_surface;
        if (!is_surface) {
            const auto& sampling = *reinterpret_cast<const CUDA_TEXTURE_DESC*>(words[2]);
            if (words[3] || sampling.flags & (CU_TRSF_SRGB | CU_TRSF_SEAMLESS_CUBEMAP)) return false;
            made.own.sample_by(sampling, sampling.flags & CU_TRSF_NORMALIZED_COORDINATES, !(sampling.flags & CU_TRSF_READ_AS_INTEGER));
        }
        textures[*reinterpret_cast<const uint64_t*>(words[0])] = made;
        return true;
    }

    void translate_maps(char* bytes, size_t size) const {
        for (size_t at = 0; !maps.empty() && at + sizeof(CUtensorMap) <= size; at += 64) {
            const auto found = maps.find(key_of(bytes + at));
            if (found != maps.end()) memcpy(bytes + at, &found->second, sizeof(CUtensorMap));
        }
    }

    // A handle is a small number, so only the parameter's type distinguishes it from an integer.
    void translate_handle(std::string& argument, const char* kernel) {
        uint64_t handle = 0;
        if (argument.size() == sizeof handle) memcpy(&handle, argument.data(), sizeof handle);
        const auto found = textures.find(handle);
        if (found == textures.end() || !may_take_handles(kernel)) return;
        OwnTexture own = found->second.own;
        if (const CUarray array = found->second.array) {
            if (!mirrors.count(array)) mirrors[array] = {own, allocate(own.bytes())};
            own.address = mirrors[array].second;
        }
        const CUdeviceptr description = allocate(sizeof own);
        DRIVER(cuMemcpyHtoD)(description, &own, sizeof own);
        memcpy(&argument[0], &description, sizeof description);
    }

    // Copies each array that the launch uses to the address in its descriptor.
    void mirror_arrays() const {
        for (const auto& each : mirrors) {
            const OwnTexture& shape = each.second.first;
            CUDA_MEMCPY3D copy = {};
            copy.srcMemoryType = CU_MEMORYTYPE_ARRAY, copy.srcArray = each.first;
            copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.dstDevice = each.second.second;
            copy.WidthInBytes = copy.dstPitch = shape.pitch;
            copy.Height = copy.dstHeight = shape.extent(1), copy.Depth = shape.extent(2);
            DRIVER(cuMemcpy3D)(&copy);
        }
    }

    void end_launch() {
        for (const CUdeviceptr place : allocations) DRIVER(cuMemFree)(place);
        allocations.clear(), mirrors.clear();
    }

  private:
    struct Resource {
        OwnTexture own;
        CUarray array = nullptr;
    };

    // Libraries clear this bit of a map, to work around a bug in some drivers.
    static std::string key_of(const void* map) {
        std::string key(static_cast<const char*>(map), sizeof(CUtensorMap));
        key[10] &= ~0x20;
        return key;
    }

    static bool may_take_handles(const char* kernel) {
        char* signature = abi::__cxa_demangle(kernel, nullptr, nullptr, nullptr);
        const bool may = !signature || strstr(signature, "unsigned long long,") || strstr(signature, "unsigned long long)");
        free(signature);
        return may;
    }

    static bool describe(Resource& made, const CUDA_RESOURCE_DESC& given) {
        OwnTexture& own = made.own;
        const auto has_format = [&](CUarray_format format, unsigned channels) {
            own.channel = format, own.channels = channels;
            return format <= CU_AD_FORMAT_FLOAT && own.has_a_plain_format();
        };
        CUDA_ARRAY3D_DESCRIPTOR array;
        if (given.resType == CU_RESOURCE_TYPE_ARRAY) {
            made.array = given.res.array.hArray;
            if (!DRIVER(cuArray3DGetDescriptor)(&array, made.array) || is_a_layered_cube_map(array.Flags)) return false;
            if (!has_format(array.Format, array.NumChannels)) return false;
            own.lay_out(storage_of_array(array.Flags), array.Width, array.Height, array.Depth);
        } else if (given.resType == CU_RESOURCE_TYPE_LINEAR) {
            const auto& linear = given.res.linear;
            if (!has_format(linear.format, linear.numChannels)) return false;
            own.address = linear.devPtr;
            own.lay_out(Storage::Linear, linear.sizeInBytes / own.texel_bytes(), 0, 0);
        } else {
            const auto& pitched = given.res.pitch2D;
            if (given.resType != CU_RESOURCE_TYPE_PITCH2D || !has_format(pitched.format, pitched.numChannels)) return false;
            own.address = pitched.devPtr;
            own.lay_out(Storage::Linear, pitched.width, pitched.height, 0, pitched.pitchInBytes);
        }
        return true;
    }

    CUdeviceptr allocate(size_t size) {
        CUdeviceptr place = 0;
        if (DRIVER(cuMemAlloc)(&place, size)) allocations.push_back(place);
        return place;
    }

    std::map<std::string, OwnTensorMap> maps;
    std::map<uint64_t, Resource> textures;
    // The array copies and allocations of the launch that is being recorded.
    std::map<CUarray, std::pair<OwnTexture, CUdeviceptr>> mirrors;
    std::vector<CUdeviceptr> allocations;
};

}  // namespace
