// Finding the driver's functions by name, tensor maps, the handles of NVIDIA's libraries, and what
// happens when a program calls a function that the stand-in lacks.

// The generated stubs.s has a weak stub for each name in the toolkit, which calls this.
extern "C"
#ifdef __x86_64__
    __attribute__((force_align_arg_pointer))
#endif
    void called_a_stub() {
    Dl_info stub = {};
    dladdr(static_cast<char*>(__builtin_return_address(0)) - 1, &stub);
    not_covered(stub.dli_sname);
}

extern "C" const char stubs_begin[], stubs_end[];

static void* own_symbol(const char* name, const char* version, const char* suffix) {
    static void* library;
    Dl_info own;
    if (!library) dladdr(stubs_begin, &own), library = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s%s", name, version, suffix);
    return dlsym(library, symbol);
}

// `kDriverVersions` has a line for each function: its name, and the release of each of its versions.
static int entry_point(const char* name, void** out, long release, uint64_t flags, int* found) {
    if (!name || !out) return kInvalidValue;
    char line[256], version[8] = "";
    int count = 0;
    const int length = snprintf(line, sizeof line, "\n%s ", name);
    char* rest = const_cast<char*>(strstr(kDriverVersions, line));
    for (rest = rest ? rest + length - 1 : rest; rest && *rest == ' ';) count += strtol(rest, &rest, 10) <= release;
    if (count > 1) snprintf(version, sizeof version, "_v%d", count);
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (flags == cudaEnableDefault && !is_in_driver_api) flags = cudaEnablePerThreadDefaultStream;
#endif
    *out = nullptr;
    const auto is_implemented = [&] { return *out && (*out < stubs_begin || *out >= stubs_end); };
    if (flags == cudaEnablePerThreadDefaultStream) *out = own_symbol(name, version, "_ptsz");
    if (flags == cudaEnablePerThreadDefaultStream && !is_implemented()) *out = own_symbol(name, version, "_ptds");
    if (!is_implemented()) *out = own_symbol(name, version, "");
    // A few functions have a later version of their type, and only one symbol.
    if (!*out) *out = own_symbol(name, "", "");
    may_give(found, *out ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound);
    return kSuccess;
}

EXACT_DRIVER("cuGetProcAddress", (const char* name, void** out, int release, uint64_t flags), entry_point(name, out, release, flags, nullptr))
EXACT_DRIVER("cuGetProcAddress_v2", (const char* name, void** out, int release, uint64_t flags, int* found), entry_point(name, out, release, flags, found))
RUNTIME(cudaGetDriverEntryPoint, (const char* name, void** out, uint64_t flags, int* found), entry_point(name, out, CUDART_VERSION, flags, found))
RUNTIME(cudaGetDriverEntryPointByVersion, (const char* name, void** out, unsigned release, uint64_t flags, int* found),
        entry_point(name, out, release, flags, found))

// NVIDIA's own runtime and libraries reach the driver through these undocumented tables.
static int export_table(const void* caller) {
    Dl_info user = {};
    dladdr(caller, &user);
    // The compilers only look for the driver's cache, and work without it.
    const char* name = basename(user.dli_fname);
    for (const char* compiler : {"nvlink", "ptxas", "cicc", "libnvrtc", "libnvJitLink", "libnvvm"}) {
        if (strncmp(name, compiler, strlen(compiler)) == 0) return kNotSupported;
    }
    stop(Request::ForeignRuntime, user.dli_fname);
}

DRIVER(cuGetExportTable, (), export_table(__builtin_return_address(0)))

static int encode_tiled(const TiledParameters& given) {
    if (!given.is_covered()) not_covered("a tensor map that is interleaved, or swizzled in units of over 16 bytes");
    if (!given.map || word(given.map) % 64 || given.rank - 1 >= 5) return kInvalidValue;
    const OwnTensorMap own = own_tensor_map(given);
    const int status = ask(Request::ValidateTensorMap, Bytes{&own, sizeof own}).status;
    return status ? status : (memcpy(given.map, &own, sizeof own), kSuccess);
}

DRIVER(cuTensorMapEncodeTiled,
       (CUtensorMap* map, CUtensorMapDataType element, cuuint32_t rank, void* address, const cuuint64_t* size, const cuuint64_t* strides,
        const cuuint32_t* tile, const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
        CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill),
       encode_tiled({map, element, rank, address, size, strides, tile, steps, interleave, swizzle, promotion, fill}))
DRIVER(cuTensorMapReplaceAddress, (OwnTensorMap* map, uint64_t address), address % 16 ? kInvalidValue : give(&map->address, address))

// A program may make and set up a handle of these libraries. A call that computes is a stub.
#define HANDLE(create, destroy) FUNCTION(int, create, (void** out), give(out, new_handle(0))) NO_EFFECT(destroy)
// clang-format off
HANDLE(cublasCreate_v2, cublasDestroy_v2) NO_EFFECT(cublasSetStream_v2) NO_EFFECT(cublasSetWorkspace_v2)
NO_EFFECT(cublasSetMathMode) NO_EFFECT(cublasSetPointerMode_v2) NO_EFFECT(cublasSetAtomicsMode) NO_EFFECT(cublasLoggerConfigure)
HANDLE(cublasLtCreate, cublasLtDestroy)
HANDLE(cusparseCreate, cusparseDestroy) NO_EFFECT(cusparseSetStream) NO_EFFECT(cusparseSetPointerMode)
HANDLE(cusolverDnCreate, cusolverDnDestroy) NO_EFFECT(cusolverDnSetStream)
HANDLE(cusolverSpCreate, cusolverSpDestroy) NO_EFFECT(cusolverSpSetStream)
HANDLE(curandCreateGenerator, curandDestroyGenerator) NO_EFFECT(curandSetStream) NO_EFFECT(curandSetPseudoRandomGeneratorSeed)
HANDLE(cudnnCreate, cudnnDestroy) NO_EFFECT(cudnnSetStream)
FUNCTION(int, cufftCreate, (int* out), give(out, 1)) NO_EFFECT(cufftDestroy) NO_EFFECT(cufftSetStream)
