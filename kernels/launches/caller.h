// Where a program is when it calls CUDA. src/launches/callers.rs reads this.
#pragma once

#include <dlfcn.h>
#include <execinfo.h>

#include "channel.h"

#pragma GCC visibility push(hidden)

// What a function of kernels/python/sitecustomize.py returns, or nothing if this thread is not Python's.
// It takes Python's global lock, so the caller must hold no lock that Python code may wait for.
class PythonAnswer {
  public:
    explicit PythonAnswer(const char* function) {
        static const bool has_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
        if (!function || !has_python || !call<int>("Py_IsInitialized") || !call<void*>("PyGILState_GetThisThreadState")) return;
        const int lock = call<int>("PyGILState_Ensure");
        void *type, *value, *traceback;
        call<void>("PyErr_Fetch", &type, &value, &traceback);
        void* const callable = call<void*>("PySys_GetObject", function);
        void* const answer = callable ? call<void*>("PyObject_CallObject", callable, nullptr) : nullptr;
        char* data;
        ssize_t size;
        if (answer && call<int>("PyBytes_AsStringAndSize", answer, &data, &size) == 0) bytes.append(data, size);
        call<void>("Py_DecRef", answer);
        call<void>("PyErr_Restore", type, value, traceback);
        call<void>("PyGILState_Release", lock);
    }

    PythonAnswer(const PythonAnswer&) = delete;
    ~PythonAnswer() { free(bytes.bytes); }

    void encode(Message& message) const { message.add(Bytes{bytes.bytes, bytes.size}); }

  private:
    template <typename Result, typename... Arguments>
    static Result call(const char* name, Arguments... arguments) {
        return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
    }

    Message bytes;
};

inline thread_local bool is_in_driver_api;

struct Caller {
    static constexpr int kMaxFrames = 128;
    void* frames[kMaxFrames];
    int count = backtrace(frames, kMaxFrames);
    PythonAnswer python_line;

    // A signal handler must not ask Python.
    explicit Caller(bool asks_python = false) : python_line(asks_python ? "_reduce_launch_site" : nullptr) {}

    void encode(Message& message) const {
        message.add_all(List<void*>{frames, size_t(count)}, python_line, text(getenv("PYTEST_CURRENT_TEST")), is_in_driver_api);
    }
};

#pragma GCC visibility pop
