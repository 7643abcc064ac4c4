// Makes sure that no process of the command can launch kernels unseen.

#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>

#include "connection.h"

namespace {

// A child needs these to load the stand-in and to reach `reduce`, and to be stopped with it.
struct Variable {
    const char* prefix;
    // As `NAME=value`.
    char* entry;
    // A child's own value is a list, to which ours is added.
    bool is_a_list;
};
Variable variables[] = {{"REDUCE_STANDIN_SOCKET="}, {"reduce_run_"}, {"LD_PRELOAD=", nullptr, true}, {"LD_LIBRARY_PATH=", nullptr, true}};
constexpr int kVariables = sizeof variables / sizeof *variables;

bool starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

const char* own_path() {
    Dl_info own;
    dladdr(variables, &own);
    return own.dli_fname;
}

__attribute__((constructor)) void on_start() {
    for (char** entry = environ; entry && *entry; ++entry) {
        for (Variable& variable : variables) {
            if (!variable.is_a_list && starts_with(*entry, variable.prefix)) variable.entry = strdup(*entry);
        }
    }
    const char* path = own_path();
    asprintf(&variables[2].entry, "LD_PRELOAD=%s", path);
    asprintf(&variables[3].entry, "LD_LIBRARY_PATH=%.*s", int(strrchr(path, '/') - path), path);
    // `reduce` keeps a program's stdout and stderr in one file. This keeps them in order.
    if (getenv("REDUCE_LINE_BUFFERED")) setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

// Calls `start` with an environment that has our variables. After `vfork`, only the stack may be used.
template <typename Start>
int with_our_variables(char* const* given, Start start) {
    size_t count = 0;
    while (given && given[count]) ++count;
    char** all = static_cast<char**>(alloca((count + kVariables + 1) * sizeof(char*)));
    if (count) memcpy(all, given, count * sizeof(char*));
    for (const Variable& variable : variables) {
        if (!variable.entry) continue;
        size_t at = 0;
        while (at < count && !starts_with(all[at], variable.prefix)) ++at;
        const size_t name_length = strlen(variable.prefix);
        if (at == count) {
            all[count++] = variable.entry;
        } else if (variable.is_a_list && !strstr(all[at], variable.entry + name_length)) {
            char* joined = static_cast<char*>(alloca(strlen(all[at]) + strlen(variable.entry) + 2));
            char* end = stpcpy(joined, variable.entry);
            if (all[at][name_length]) stpcpy(stpcpy(end, ":"), all[at] + name_length);
            all[at] = joined;
        }
    }
    all[count] = nullptr;
    return start(all);
}

// Looked up at the start, since `dlsym` may allocate.
#define NEXT(name) const auto next_##name = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name));
NEXT(execve) NEXT(execvpe) NEXT(fexecve) NEXT(posix_spawn) NEXT(posix_spawnp)
// Another library's constructor may start a process before ours have run.
#define REAL(name) (next_##name ? next_##name : reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name)))

// A driver that was loaded by its path has bypassed the stand-in.
__attribute__((destructor)) void on_exit_look_for_a_driver() {
    const auto check = [](dl_phdr_info* object, size_t, void*) {
        const char* name = strstr(object->dlpi_name, "/libcuda.so");
        if (name && strncmp(object->dlpi_name, own_path(), name + 1 - object->dlpi_name) != 0) {
            tell(Request::ForeignDriver, text(object->dlpi_name));
        }
        return 0;
    };
    dl_iterate_phdr(check, nullptr);
}

}  // namespace

using Words = char* const*;

EXPORTED int execve(const char* path, Words words, Words given) noexcept {
    return with_our_variables(given, [&](Words all) { return REAL(execve)(path, words, all); });
}

EXPORTED int execvpe(const char* name, Words words, Words given) noexcept {
    return with_our_variables(given, [&](Words all) { return REAL(execvpe)(name, words, all); });
}

EXPORTED int fexecve(int file, Words words, Words given) noexcept {
    return with_our_variables(given, [&](Words all) { return REAL(fexecve)(file, words, all); });
}

EXPORTED int execv(const char* path, Words words) noexcept { return execve(path, words, environ); }
EXPORTED int execvp(const char* name, Words words) noexcept { return execvpe(name, words, environ); }

EXPORTED int execle(const char* path, const char* first, ...) noexcept {
    va_list rest;
    size_t count = 1;
    va_start(rest, first);
    while (va_arg(rest, char*)) ++count;
    va_end(rest);
    char** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
    words[0] = const_cast<char*>(first);
    va_start(rest, first);
    for (size_t i = 1; i <= count; ++i) words[i] = va_arg(rest, char*);
    const Words given = va_arg(rest, Words);
    va_end(rest);
    return execve(path, words, given);
}

#define SPAWN(name)                                                                                         \
    EXPORTED int name(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,            \
                      const posix_spawnattr_t* attributes, Words words, Words given) {                      \
        return with_our_variables(given, [&](Words all) { return REAL(name)(child, path, actions, attributes, words, all); }); \
    }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
