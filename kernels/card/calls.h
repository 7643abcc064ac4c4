// What the hook does after each of the other calls of the driver has succeeded.

namespace {

struct Completed {
    const cupti::Call& call;
    // The call's arguments. One that is narrower than a word shares it with the next such.
    const uint64_t* words = static_cast<const uint64_t*>(call.parameters);

    template <typename T = uint64_t>
    T at(int index) const { return (T)words[index]; }
    // What the call stored through its first argument.
    template <typename T = uint64_t>
    T output() const { return *at<T*>(0); }
    Stream stream(int index) const { return {call, words[index]}; }
    Stream default_stream() const { return {call, 0}; }
};

void on_image_loaded(Completed it) {
    // An image in a program or a library can be read later, and only if one of its kernels is launched.
    Dl_info object;
    request(Request::ImageLoaded, it.output(), it.at(1), dladdr(it.at<void*>(1), &object) != 0);
}

void on_file_loaded(Completed it) { request(Request::FileLoaded, it.output(), text(it.at<const char*>(1))); }

// Their handles may be used again.
void forget_kernels(Completed) { state->kernels.clear(); }

void on_allocated(Completed it) {
    poison_now(it.output(), it.at(1));
    post(Event::Allocated, it.output(), it.at(1));
}

template <int StreamIndex>
void on_allocated_in_stream(Completed it) {
    if (it.stream(StreamIndex).is_being_captured()) return;
    poison(it.output(), it.at(1), it.stream(StreamIndex).handle);
    post(Event::Allocated, it.output(), it.at(1));
}

template <int StreamIndex>
void submit(Completed it) { post(Event::Submitted, it.stream(StreamIndex)); }

template <int StreamIndex>
void await_stream(Completed it) { post(Event::AwaitStream, it.stream(StreamIndex)); }

void await_event(Completed it) { post(Event::AwaitEvent, it.at(0)); }

// This also stands for calls that order work in ways that we do not follow. It can hide a race, but
// cannot make one up.
void await_device(Completed) { post(Event::AwaitDevice); }

// A copy to pageable memory blocks the host, in spite of its name.
void on_copy_to_any_memory(Completed it) {
    unsigned kind = 0;
    DRIVER(cuPointerGetAttribute)(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, it.at(0));
    submit<3>(it);
    if (!kind) await_stream<3>(it);
}

void on_other_copy(Completed it) {
    if (strstr(it.call.function, "Async")) return await_device(it);
    post(Event::Submitted, it.default_stream()), post(Event::AwaitStream, it.default_stream());
}

void on_fill(Completed it) {
    if (!strstr(it.call.function, "Async")) return post(Event::Submitted, it.default_stream());
    post(Event::Submitted, it.stream(starts_with(it.call.function, "cuMemsetD2D") ? 5 : 3));
}

void on_stream_created(Completed it) {
    if (it.at<unsigned>(1) & CU_STREAM_NON_BLOCKING) state->non_blocking_streams.insert(it.output<CUstream>());
    else state->non_blocking_streams.erase(it.output<CUstream>());
}

void on_descriptor(Completed it) {
    if (!state->translation.observe(it.call.function, it.words)) request(Request::Omission, text("a tensor map or a texture of a rare kind"));
}

void on_node_changed(Completed it) {
    const bool is_a_kernel = starts_with(it.call.function, "cuGraphExecKernelNodeSetParams_v2");
    change_kernel_node(it.at<CUgraphExec>(0), it.at<CUgraphNode>(1), is_a_kernel ? it.at<CUDA_KERNEL_NODE_PARAMS*>(2) : nullptr);
}

void ignore(Completed) {}

// The first rule whose prefix begins a function's name applies.
const struct Rule {
    const char* prefix;
    void (*after)(Completed);
} kRules[] = {
    {"cuModuleLoadData", on_image_loaded},
    {"cuModuleLoadFatBinary", on_image_loaded},
    {"cuLibraryLoadData", on_image_loaded},
    {"cuModuleLoad", on_file_loaded},
    {"cuLibraryLoadFromFile", on_file_loaded},
    {"cuLibraryGetModule", [](Completed it) { post(Event::ModuleOfLibrary, it.output(), it.at(1)); }},
    {"cuKernelGetFunction", [](Completed it) { state->origins[it.output<void*>()] = it.at<CUkernel>(1); }},
    {"cuLinkAddData", [](Completed it) { request(Request::LinkData, it.at(0), it.at(2), it.at(3)); }},
    {"cuLinkAddFile", [](Completed it) { request(Request::LinkFile, it.at(0), text(it.at<const char*>(2))); }},
    {"cuLinkComplete", [](Completed it) { request(Request::LinkOutput, it.at(0), it.at(1) ? *it.at<uint64_t*>(1) : 0); }},
    {"cuModuleUnload", forget_kernels},
    {"cuLibraryUnload", [](Completed it) { forget_kernels(it), state->origins.clear(); }},
    {"cuCtxDestroy", [](Completed it) { forget_kernels(it), state->origins.clear(), await_device(it); }},
    {"cuDevicePrimaryCtxReset", [](Completed it) { forget_kernels(it), state->origins.clear(), await_device(it); }},

    {"cuMemAlloc_v2", on_allocated},
    {"cuMemAllocAsync", on_allocated_in_stream<2>},
    {"cuMemAllocFromPoolAsync", on_allocated_in_stream<3>},
    {"cuMemFreeAsync", ignore},
    {"cuMemFree", await_device},
    {"cuMemUnmap", await_device},
    {"cuMemcpyHtoDAsync", submit<3>},
    {"cuMemcpyDtoDAsync", submit<3>},
    {"cuMemcpyDtoHAsync", on_copy_to_any_memory},
    {"cuMemcpyAsync", on_copy_to_any_memory},
    {"cuMemcpy2DAsync", [](Completed it) { submit<1>(it), await_stream<1>(it); }},
    {"cuMemcpy3DAsync", [](Completed it) { submit<1>(it), await_stream<1>(it); }},
    {"cuMemcpy", on_other_copy},
    {"cuMemset", on_fill},

    {"cuStreamCreate", on_stream_created},
    {"cuStreamSynchronize", await_stream<0>},
    {"cuStreamQuery", await_stream<0>},
    {"cuStreamAddCallback", await_stream<0>},
    {"cuLaunchHostFunc", await_stream<0>},
    {"cuStreamWaitEvent", [](Completed it) { post(Event::WaitForEvent, it.stream(0), it.at(1)); }},
    {"cuEventRecord", [](Completed it) { post(Event::RecordEvent, it.stream(1), it.at(0)); }},
    {"cuEventSynchronize", await_event},
    {"cuEventQuery", await_event},
    {"cuEventElapsedTime", [](Completed it) { post(Event::AwaitEvent, it.at(1)), post(Event::AwaitEvent, it.at(2)); }},
    {"cuCtxSynchronize", await_device},
    {"cuCtxWaitEvent", await_device},
    {"cuCtxRecordEvent", await_device},
    {"cuGreenCtxWaitEvent", await_device},
    {"cuGreenCtxRecordEvent", await_device},
    {"cuStreamWaitValue", await_device},
    {"cuStreamBatchMemOp", await_device},
    {"cuWaitExternalSemaphores", await_device},

    {"cuStreamBeginCapture", [](Completed) { ++state->graph_captures; }},
    {"cuStreamEndCapture", [](Completed) { --state->graph_captures; }},
    {"cuGraphInstantiate", [](Completed it) { state->graphs[it.output<CUgraphExec>()] = std::make_shared<Graph>(it.at<CUgraph>(1)); }},
    {"cuGraphExecUpdate", [](Completed it) { state->graphs[it.at<CUgraphExec>(0)] = std::make_shared<Graph>(it.at<CUgraph>(1)); }},
    {"cuGraphExecDestroy", [](Completed it) { state->graphs.erase(it.at<CUgraphExec>(0)), post(Event::GraphDestroyed, it.at(0)); }},
    {"cuGraphExecGet", ignore},
    {"cuGraphExec", on_node_changed},
    {"cuGraphNodeSetEnabled", on_node_changed},

    {"cuTensorMapEncodeIm2col", [](Completed) { request(Request::Omission, text("tensor maps for im2col")); }},
    {"cuTensorMap", on_descriptor},
    {"cuTexObject", on_descriptor},
    {"cuSurfObject", on_descriptor},
    {"cuLaunchCooperativeKernelMultiDevice", [](Completed) { request(Request::Omission, text("launches that span several GPUs")); }},
    {"cuLaunch", [](Completed) { request(Request::Omission, text("kernels launched by cuLaunchGrid")); }},
    {"", ignore},
};

}  // namespace
