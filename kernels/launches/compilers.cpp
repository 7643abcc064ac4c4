// Shows `reduce` what NVRTC, nvJitLink and ptxas are given and what they make, in any process.
// src/launches/compilers.rs has each request's fields.
//
// This is an audit library of the dynamic linker (LD_AUDIT). Unlike a preloaded one it also sees
// what is looked up by dlsym, which is how Python's packages and cudarc reach those libraries.

#include <dlfcn.h>
#include <link.h>
#include <time.h>

#include "channel.h"

namespace {

using Word = uintptr_t;
// Every wrapped function takes at most six integers or pointers, which all travel in registers.
using Function = int (*)(Word, Word, Word, Word, Word, Word);

template <typename... Fields>
Word tell(Request request, const Fields&... fields) {
    // A connection for each call needs no lock, and survives a fork.
    Channel channel;
    channel.connect_to("REDUCE_COMPILERS_SOCKET");
    const Word value = channel.exchange([](Command, uint64_t, uint64_t) {}, request, fields...).value;
    channel.disconnect();
    free(channel.message.bytes);
    return value;
}

// dlsym gives a wrapper for a function that we watch.
Word unwrapped(Word function);

// One release of NVRTC or of nvJitLink. A process can hold several.
struct Library {
    link_map* object;

    bool call(const char* name, Word a, Word b = 0, Word c = 0, Word d = 0, Word e = 0) const {
        // A library that was only linked to, and never opened, is no valid handle for dlsym.
        void* const handle = dlmopen(LM_ID_BASE, object->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle) return false;
        const auto function = Function(unwrapped(word(dlsym(handle, name))));
        dlclose(handle);
        return function && function(a, b, c, d, e, 0) == 0;
    }

    // Returns null if there is none. The caller frees it.
    char* fetch_ptx(const char* get_size, const char* get_text, Word handle) const {
        size_t size = 0;
        char* const ptx = call(get_size, handle, word(&size)) && size ? static_cast<char*>(calloc(size + 1, 1)) : nullptr;
        if (ptx) call(get_text, handle, word(ptx));
        return ptx;
    }
};

void on_program_output(Library library, const Word* words) {
    char* const ptx = library.fetch_ptx("nvrtcGetPTXSize", "nvrtcGetPTX", words[0]);
    tell(Request::ProgramOutput, words[0], words[1], ptx);
    free(ptx);
}

// Link-time optimisation keeps no PTX, so a second link gets the same inputs and is asked for that.
void on_link_created(Library library, const Word* words) {
    const uint32_t count = words[1];
    auto* const options = static_cast<const char**>(calloc(count + 1, sizeof(char*)));
    bool optimises = false;
    for (uint32_t i = 0; i < count; ++i) {
        options[i] = reinterpret_cast<const char* const*>(words[2])[i];
        optimises |= strcmp(options[i], "-lto") == 0;
    }
    options[count] = "-ptx";
    Word second = 0;
    if (optimises && !library.call("nvJitLinkCreate", word(&second), count + 1, word(options))) second = 0;
    free(options);
    tell(Request::LinkCreated, *reinterpret_cast<Word*>(words[0]), second);
}

void on_link_data(Library library, const Word* words) {
    const Word second = tell(Request::LinkData, words[0], words[2], words[3]);
    if (second) library.call("nvJitLinkAddData", second, words[1], words[2], words[3], words[4]);
}

void on_link_file(Library library, const Word* words) {
    const Word second = tell(Request::LinkFile, words[0], text(reinterpret_cast<const char*>(words[2])));
    if (second) library.call("nvJitLinkAddFile", second, words[1], words[2]);
}

void on_link_output(Library library, const Word* words) {
    Word second = tell(Request::TakeSecondLink, words[0]);
    const bool is_linked = second && library.call("nvJitLinkComplete", second);
    char* const ptx = is_linked ? library.fetch_ptx("nvJitLinkGetLinkedPtxSize", "nvJitLinkGetLinkedPtx", second) : nullptr;
    tell(Request::LinkOutput, words[0], words[1], ptx);
    free(ptx);
    if (second) library.call("nvJitLinkDestroy", word(&second));
}

const struct {
    const char* name;
    // Runs after a call that has succeeded.
    void (*after)(Library, const Word* arguments);
} kWatched[] = {
    {"nvrtcCreateProgram", [](Library, const Word* w) { tell(Request::ProgramCreated, *reinterpret_cast<Word*>(w[0]), w[1], w[2], uint32_t(w[3]), w[4], w[5]); }},
    {"nvrtcCompileProgram", [](Library, const Word* w) { tell(Request::ProgramCompiled, w[0], uint32_t(w[1]), w[2]); }},
    {"nvrtcGetCUBIN", on_program_output},
    {"nvrtcGetPTX", on_program_output},
    {"nvJitLinkCreate", on_link_created},
    {"nvJitLinkAddData", on_link_data},
    {"nvJitLinkAddFile", on_link_file},
    {"nvJitLinkGetLinkedCubin", on_link_output},
};

// Each function that has been wrapped has a slot, and each slot a wrapper.
constexpr int kSlots = 64;
struct Slot {
    Word original;
    Library library;
    int watched;
} slots[kSlots];
int slots_used;

template <int Index>
int wrapper(Word a, Word b, Word c, Word d, Word e, Word f) {
    const Slot& slot = slots[Index];
    const int result = Function(slot.original)(a, b, c, d, e, f);
    const Word arguments[] = {a, b, c, d, e, f};
    if (result == 0) kWatched[slot.watched].after(slot.library, arguments);
    return result;
}

template <int Index = 0>
Word wrapper_of(int slot) {
    if constexpr (Index + 1 < kSlots) {
        if (slot != Index) return wrapper_of<Index + 1>(slot);
    }
    return word(wrapper<Index>);
}

Word unwrapped(Word function) {
    for (int slot = 0; slot < kSlots; ++slot) {
        if (wrapper_of(slot) == function) return slots[slot].original;
    }
    return function;
}

// nvJitLink's header renames `nvJitLinkCreate` to `__nvJitLinkCreate_13_0`, and so on.
bool is_named(const char* symbol, const char* name) {
    const size_t length = strlen(name);
    return strcmp(symbol, name) == 0 ||
           (strncmp(symbol, "__", 2) == 0 && strncmp(symbol + 2, name, length) == 0 && symbol[2 + length] == '_');
}

timespec began;

}  // namespace

extern "C" unsigned la_version(unsigned version) {
    // Files get their times from this clock.
    clock_gettime(CLOCK_REALTIME_COARSE, &began);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

extern "C" unsigned la_objopen(link_map* object, Lmid_t, uintptr_t*) {
    const bool is_watched = strstr(object->l_name, "libnvrtc") || strstr(object->l_name, "libnvJitLink");
    return is_watched ? LA_FLG_BINDTO : LA_FLG_BINDFROM;
}

// The program itself has no name here, and is closed as it exits. nvcc sets `_HERE_` for its own ptxas.
extern "C" unsigned la_objclose(uintptr_t* cookie) {
    const bool is_ptxas = strncmp(program_invocation_short_name, "ptxas", 5) == 0 && !getenv("_HERE_");
    if (is_ptxas && !*reinterpret_cast<link_map*>(*cookie)->l_name) tell(Request::Assembled, began.tv_sec, began.tv_nsec);
    return 0;
}

extern "C" uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t*, uintptr_t* definer, unsigned*,
                                  const char* name) {
    for (int watched = 0; watched < int(sizeof kWatched / sizeof *kWatched); ++watched) {
        if (!is_named(name, kWatched[watched].name)) continue;
        int slot = 0;
        while (slot < slots_used && slot < kSlots && slots[slot].original != symbol->st_value) ++slot;
        if (slot >= slots_used) slot = __sync_fetch_and_add(&slots_used, 1);
        if (slot >= kSlots) break;
        slots[slot] = {symbol->st_value, {reinterpret_cast<link_map*>(*definer)}, watched};
        return wrapper_of(slot);
    }
    return symbol->st_value;
}
