// Modules, with their kernels and variables: those that nvcc's stubs register, and those that the
// program loads. `reduce` hears of a registered module only when the program first uses it.

struct Variable;

struct Module {
    const void* image;
    // `reduce`'s number for it, or 0 if it is not loaded yet.
    uint64_t id;
    bool is_unloaded;
    Variable* managed_variables;
};

struct Parameter {
    uint64_t offset, size;
};

struct Kernel {
    Module* module;
    const char* name;
    uint64_t id;
    // Null until the first launch.
    Parameter* parameters;
    uint64_t parameter_count;
};

struct Variable {
    Module* module;
    const char* name;
    size_t size;
    // The host's memory for a managed variable, or else null.
    void* managed;
    uint64_t address;
    Variable* next_managed;
};

// Maps a host address to the kernel or variable that it stands for.
template <typename T>
struct Registry {
    static constexpr size_t kBuckets = 4093;
    struct Entry {
        const void* key;
        T* value;
        Entry* next;
    };
    Entry* buckets[kBuckets];

    T* find(const void* key) const {
        for (const Entry* entry = buckets[word(key) % kBuckets]; entry; entry = entry->next) {
            if (entry->key == key && !entry->value->module->is_unloaded) return entry->value;
        }
        return nullptr;
    }

    // Several modules may register one instance of a template. The first counts.
    T* add(const void* key, T* value) {
        const Lock lock;
        Entry*& first = buckets[word(key) % kBuckets];
        if (!find(key)) first = new_handle(Entry{key, value, first});
        return value;
    }
};

// A kernel is found by its host stub, and by its own address, which is its handle in both APIs.
inline Registry<Kernel> kernels;
inline Registry<Variable> variables;

static int load(Module* module) {
    const Lock lock;
    return module->id ? kSuccess : give(&module->id, ask(Request::LoadModule, module->image));
}

static int load(Kernel* kernel) {
    if (!kernel) return is_in_driver_api ? int(kInvalidHandle) : cudaErrorInvalidDeviceFunction;
    if (const int status = load(kernel->module)) return status;
    return kernel->id ? kSuccess : give(&kernel->id, ask(Request::FindKernel, kernel->module->id, text(kernel->name)));
}

static int load(Variable* variable) {
    if (const int status = load(variable->module)) return status;
    if (variable->address) return kSuccess;
    return give(&variable->address, ask(Request::FindVariable, variable->module->id, text(variable->name), variable->managed, &variable->size));
}

// A kernel may use a managed variable that the host has not touched yet.
static int load_managed_variables(Module* module) {
    for (Variable* variable = module->managed_variables; variable; variable = variable->next_managed) {
        if (const int status = load(variable)) return status;
    }
    return kSuccess;
}

static Kernel* new_kernel(Module* module, const char* name) {
    Kernel* kernel = new_handle(Kernel{module, name, 0, nullptr, 0});
    return kernels.add(kernel, kernel);
}

static void register_managed_variable(Module* module, void** pointer, const char* name, size_t size) {
    *pointer = zeroed_block(size);
    module->managed_variables = variables.add(*pointer, new_handle(Variable{module, name, size, *pointer, 0, module->managed_variables}));
}

FUNCTION(Module*, __cudaRegisterFatBinary, (void* wrapper), new_handle(Module{wrapper, 0, false, nullptr}))
NO_EFFECT(__cudaRegisterFatBinaryEnd)
NO_EFFECT(__cudaRegisterUnifiedTable)
NO_EFFECT(__cudaRegisterHostVar)
FUNCTION(bool, __cudaUnregisterFatBinary, (Module* module), module->is_unloaded = true)
FUNCTION(char, __cudaInitModule, (Module* module), load_managed_variables(module) == kSuccess)
FUNCTION(Kernel*, __cudaRegisterFunction, (Module* module, void* stub, char*, const char* name), kernels.add(stub, new_kernel(module, name)))
FUNCTION(Variable*, __cudaRegisterVar, (Module* module, void* shadow, char*, const char* name, int, size_t size),
         variables.add(shadow, new_handle(Variable{module, name, size, nullptr, 0, nullptr})))
FUNCTION(void, __cudaRegisterManagedVar, (Module* module, void** pointer, char*, const char* name, int, size_t size),
         register_managed_variable(module, pointer, name, size))

static int give_module(Module** out, Reply loaded) {
    return loaded.status ? int(loaded.status) : give(out, new_handle(Module{nullptr, loaded.value, false, nullptr}));
}

static int load_data(Module** out, const void* image) { return image ? give_module(out, ask(Request::LoadModule, image)) : kInvalidValue; }
static int load_file(Module** out, const char* path) { return give_module(out, ask(Request::LoadModuleFile, text(path))); }

static int find_kernel(Kernel** out, Module* module, const char* name) {
    if (!module || !name) return kInvalidValue;
    Kernel* kernel = new_kernel(module, strdup(name));
    const int status = load(kernel);
    return status ? status : give(out, kernel);
}

static int find_variable(uint64_t* address, size_t* size, Module* module, const char* name) {
    if (!module || !name) return kInvalidValue;
    Variable variable = {module, name, 0, nullptr, 0, nullptr};
    const int status = load(&variable);
    return status ? status : (may_give(address, variable.address), may_give(size, variable.size));
}

// Libraries and modules differ only in their contexts, and so do kernels and functions.
DRIVER(cuModuleLoad, (Module** out, const char* path), load_file(out, path))
DRIVER(cuModuleLoadData, (Module** out, void* image), load_data(out, image))
DRIVER(cuModuleLoadDataEx, (Module** out, void* image), load_data(out, image))
DRIVER(cuModuleLoadFatBinary, (Module** out, void* image), load_data(out, image))
BOTH(cudaLibraryLoadData, cuLibraryLoadData, (Module** out, void* image), load_data(out, image))
BOTH(cudaLibraryLoadFromFile, cuLibraryLoadFromFile, (Module** out, const char* path), load_file(out, path))
DRIVER(cuLibraryGetModule, (Module** out, Module* library), give(out, library))
DRIVER(cuModuleGetFunction, (Kernel** out, Module* module, const char* name), find_kernel(out, module, name))
BOTH(cudaLibraryGetKernel, cuLibraryGetKernel, (Kernel** out, Module* module, const char* name), find_kernel(out, module, name))
DRIVER(cuModuleGetGlobal, (uint64_t* address, size_t* size, Module* module, const char* name), find_variable(address, size, module, name))
BOTH(cudaLibraryGetGlobal, cuLibraryGetGlobal, (uint64_t* address, size_t* size, Module* module, const char* name),
     find_variable(address, size, module, name))
DRIVER(cuModuleGetLoadingMode, (int* out), give(out, CU_MODULE_LAZY_LOADING))
DRIVER(cuKernelGetFunction, (Kernel** out, Kernel* kernel), give(out, kernel))
DRIVER(cuFuncGetModule, (Module** out, Kernel* kernel), give(out, kernel->module))
DRIVER(cuFuncGetName, (const char** out, Kernel* kernel), give(out, kernel->name))
DRIVER(cuKernelGetName, (const char** out, Kernel* kernel), give(out, kernel->name))
NO_EFFECT(cuModuleUnload) NO_EFFECT(cuLibraryUnload) NO_EFFECT(cudaLibraryUnload) NO_EFFECT(cuFuncLoad)

static int kernel_of(Kernel** out, const void* stub) {
    Kernel* kernel = kernels.find(stub);
    return kernel ? give(out, kernel) : cudaErrorInvalidDeviceFunction;
}

RUNTIME(__cudaGetKernel, (Kernel** out, void* stub), kernel_of(out, stub))
RUNTIME(cudaGetKernel, (Kernel** out, void* stub), kernel_of(out, stub))
RUNTIME(cudaGetFuncBySymbol, (Kernel** out, void* stub), kernel_of(out, stub))
RUNTIME(cudaFuncGetName, (const char** out, void* stub), kernels.find(stub) ? give(out, kernels.find(stub)->name) : kInvalidValue)

// The driver's linker only collects its inputs here, in the format of `Image::Linked` in
// src/launches/ledger/image.rs.
static int create_link(Message** out) {
    Message linked;
    linked.append(kLinkedImageMagic, sizeof kLinkedImageMagic - 1);
    const uint64_t size = 0;
    linked.append(&size, sizeof size);
    return give(out, new_handle(linked));
}

static int add_to_link(Message* linked, const void* data, uint64_t size) {
    linked->append(&size, sizeof size);
    linked->append(data, size);
    memcpy(linked->bytes + sizeof kLinkedImageMagic - 1, &linked->size, sizeof linked->size);
    return kSuccess;
}

static int add_file_to_link(Message* linked, const char* path) {
    FILE* file = fopen(path, "rb");
    if (!file) return CUDA_ERROR_FILE_NOT_FOUND;
    Message contents;
    for (char piece[4096]; const size_t count = fread(piece, 1, sizeof piece, file);) contents.append(piece, count);
    fclose(file);
    add_to_link(linked, contents.bytes, contents.size);
    return free(contents.bytes), kSuccess;
}

DRIVER(cuLinkCreate, (unsigned, void*, void*, Message** out), create_link(out))
DRIVER(cuLinkAddData, (Message* linked, int, void* data, size_t size), add_to_link(linked, data, size))
DRIVER(cuLinkAddFile, (Message* linked, int, const char* path), add_file_to_link(linked, path))
DRIVER(cuLinkComplete, (Message* linked, void** out, size_t* size), (may_give(size, linked->size), give(out, linked->bytes)))
NO_EFFECT(cuLinkDestroy)

static int find_symbol(Variable*& variable, const void* shadow) {
    return (variable = variables.find(shadow)) ? load(variable) : int(cudaErrorInvalidSymbol);
}

static int copy_with_symbol(const Destination& destination, const void* shadow, void* other, size_t size, size_t offset, unsigned kind, bool is_to_symbol) {
    Variable* variable;
    const int status = find_symbol(variable, shadow);
    if (!variable) return reject(CallKind::Copy, "with a symbol that is no device variable", status);
    if (status) return status;
    if (offset > variable->size || size > variable->size - offset) return reject(CallKind::Copy, "that passes the end of its device variable");
    if (kind == cudaMemcpyHostToHost || kind == (is_to_symbol ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice)) {
        return reject(CallKind::Copy, "whose direction puts a device variable on the host", cudaErrorInvalidMemcpyDirection);
    }
    void* own = reinterpret_cast<void*>(variable->address + offset);
    return copy(destination, is_to_symbol ? own : other, is_to_symbol ? other : own, size, kind);
}

static int describe_symbol(uint64_t* address, size_t* size, const void* shadow) {
    Variable* variable;
    const int status = find_symbol(variable, shadow);
    return status ? status : (may_give(address, variable->address), may_give(size, variable->size));
}

WITH_ASYNC(RUNTIME, cudaMemcpyToSymbol, cudaMemcpyToSymbolAsync, (void* symbol, void* from, size_t size, size_t offset, unsigned kind),
           copy_with_symbol(where, symbol, from, size, offset, kind, true))
WITH_ASYNC(RUNTIME, cudaMemcpyFromSymbol, cudaMemcpyFromSymbolAsync, (void* to, void* symbol, size_t size, size_t offset, unsigned kind),
           copy_with_symbol(where, symbol, to, size, offset, kind, false))
RUNTIME(cudaGetSymbolAddress, (uint64_t* out, void* symbol), describe_symbol(out, nullptr, symbol))
RUNTIME(cudaGetSymbolSize, (size_t* out, void* symbol), describe_symbol(nullptr, out, symbol))
