// Shows `reduce` what the application gives to NVRTC, for which CUPTI has no callbacks.
//
// This is an audit library of the dynamic linker (LD_AUDIT). Unlike a preloaded one it also sees
// what is looked up by dlsym, which is how CuPy and cudarc reach NVRTC.

#include <link.h>

#include "channel.h"

namespace {

using Word = uintptr_t;
// Every wrapped function takes at most six integers or pointers, which all travel in registers.
using Function = int (*)(Word, Word, Word, Word, Word, Word);

// A process can hold several releases of NVRTC.
constexpr int kLibraries = 4;
constexpr int kFunctions = 5;
// In the same order as in `NvrtcRequest`.
const char* const kNames[kFunctions] = {
    "nvrtcCreateProgram", "nvrtcCompileProgram", "nvrtcGetCUBINSize", "nvrtcGetCUBIN", "nvrtcGetPTX",
};

Word originals[kFunctions][kLibraries];

template <int Index, int Library>
int wrapper(Word a, Word b, Word c, Word d, Word e, Word f) {
    const int result = Function(originals[Index][Library])(a, b, c, d, e, f);
    if (result == 0) {
        // A connection for each call needs no lock, and survives a fork.
        Channel channel;
        channel.connect_to("REDUCE_NVRTC_SOCKET");
        channel.exchange([](Command, uint64_t, uint64_t) {}, Index, getpid(), a, b, c, d, e, f);
        channel.disconnect();
        free(channel.message.bytes);
    }
    return result;
}

#define WRAPPERS(index) {wrapper<index, 0>, wrapper<index, 1>, wrapper<index, 2>, wrapper<index, 3>}
const Function kWrappers[kFunctions][kLibraries] = {
    WRAPPERS(0), WRAPPERS(1), WRAPPERS(2), WRAPPERS(3), WRAPPERS(4),
};

}  // namespace

extern "C" unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

extern "C" unsigned la_objopen(link_map* object, Lmid_t, uintptr_t*) {
    return LA_FLG_BINDFROM | (strstr(object->l_name, "libnvrtc") ? LA_FLG_BINDTO : 0);
}

extern "C" uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t*, uintptr_t*, unsigned*,
                                  const char* name) {
    for (int index = 0; index < kFunctions; ++index) {
        if (strcmp(name, kNames[index]) != 0) continue;
        for (int library = 0; library < kLibraries; ++library) {
            Word* original = &originals[index][library];
            const Word held = __sync_val_compare_and_swap(original, 0, symbol->st_value);
            if (held == 0 || held == symbol->st_value) return Word(kWrappers[index][library]);
        }
    }
    return symbol->st_value;
}
