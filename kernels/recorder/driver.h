// The few calls of the driver API that a program of the runtime needs, to make tensor maps.

extern "C" CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

extern "C" CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType element, cuuint32_t rank, void* address,
                                           const cuuint64_t* size, const cuuint64_t* strides, const cuuint32_t* tile,
                                           const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    const TiledParameters given = {map, element, rank, address, size, strides, tile, steps, interleave, swizzle, promotion, fill};
    if (!given.is_covered()) reduce_uncovered("a tensor map that is interleaved, or swizzled in units of over 16 bytes");
    if (!map || rank - 1 >= 5 || word(address) % 16 != 0) return CUDA_ERROR_INVALID_VALUE;
    const OwnTensorMap own = own_tensor_map(given);
    if (ask(Ask::VetTensorMap, &own).status != cudaSuccess) return CUDA_ERROR_INVALID_VALUE;
    memcpy(map, &own, sizeof own);
    return CUDA_SUCCESS;
}

// Defined by their symbols, because the headers of several releases declare only one of the two.
extern "C" cudaError_t find_entry(const char* name, void** out, unsigned long long, int* found) asm("cudaGetDriverEntryPoint");
extern "C" cudaError_t find_entry_of_version(const char* name, void** out, unsigned, unsigned long long, int* found)
    asm("cudaGetDriverEntryPointByVersion");

cudaError_t find_entry(const char* name, void** out, unsigned long long, int* found) {
    if (found) *found = cudaDriverEntryPointSuccess;
    if (strcmp(name, "cuTensorMapEncodeTiled") == 0) return give(out, &cuTensorMapEncodeTiled);
    if (strcmp(name, "cuDriverGetVersion") == 0) return give(out, &cuDriverGetVersion);
    reduce_uncovered(name);
}

cudaError_t find_entry_of_version(const char* name, void** out, unsigned, unsigned long long flags, int* found) {
    return find_entry(name, out, flags, found);
}
