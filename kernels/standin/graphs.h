// Graphs, captured or built. A node holds the same operation that a stream would be given, and an
// executable graph is a copy of its graph. src/launches/standin/graphs.rs keeps them.

#define NEW_NODE void** node, void* graph, void** dependencies, size_t count
#define AS_NEW_NODE Destination{Target::NewNode, {}, false, graph, nullptr, node, {dependencies, count}}

// `executable` is null for the node's own graph.
static Destination into(void* executable, void* node) { return {Target::Node, {}, false, executable, node, nullptr, {}}; }

// Defines the calls that add a node of one type, change it, and change it in an executable graph.
// The expression finds where the operation goes in `where`.
#define NODE(api, add, set, set_in_executable, parameters, ...)                                                          \
    api(add, (NEW_NODE, UNPARENTHESISED parameters), [&](const Destination& where) { return __VA_ARGS__; }(AS_NEW_NODE)) \
    api(set, (void* node, UNPARENTHESISED parameters), [&](const Destination& where) { return __VA_ARGS__; }(into(nullptr, node))) \
    api(set_in_executable, (void* executable, void* node, UNPARENTHESISED parameters),                                   \
        [&](const Destination& where) { return __VA_ARGS__; }(into(executable, node)))

static int kernel_node(const Destination& where, const cudaKernelNodeParams& it) {
    return launch(where, it.func, {it.gridDim, it.blockDim, it.sharedMemBytes, it.kernelParams, it.extra});
}

static int kernel_node(const Destination& where, const CUDA_KERNEL_NODE_PARAMS& it) {
    const dim3 grid(it.gridDimX, it.gridDimY, it.gridDimZ), block(it.blockDimX, it.blockDimY, it.blockDimZ);
    return launch(where, it.func ? (void*)it.func : it.kern, {grid, block, it.sharedMemBytes, it.kernelParams, it.extra});
}

// Both APIs lay these parameters out alike.
static int fill_node(const Destination& where, const cudaMemsetParams& it) {
    return fill_rows(where, it.dst, it.pitch, it.value, it.elementSize, it.width, it.height);
}

static int allocation_node(const Destination& where, cudaMemAllocNodeParams& it) {
    return allocate_in(where, reinterpret_cast<uint64_t*>(&it.dptr), it.bytesize);
}

NODE(RUNTIME, cudaGraphAddKernelNode, cudaGraphKernelNodeSetParams, cudaGraphExecKernelNodeSetParams, (cudaKernelNodeParams* it), kernel_node(where, *it))
NODE(DRIVER, cuGraphAddKernelNode, cuGraphKernelNodeSetParams, cuGraphExecKernelNodeSetParams, (CUDA_KERNEL_NODE_PARAMS* it), kernel_node(where, *it))
NODE(RUNTIME, cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams, (cudaMemcpy3DParms* it), copy_volume(where, it))
NODE(DRIVER, cuGraphAddMemcpyNode, cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams, (CUDA_MEMCPY3D* it), copy_volume(where, it))
NODE(RUNTIME, cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D,
     (void* to, void* from, size_t size, unsigned kind), copy(where, to, from, size, kind))
NODE(RUNTIME, cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol,
     (void* symbol, void* from, size_t size, size_t offset, unsigned kind), copy_with_symbol(where, symbol, from, size, offset, kind, true))
NODE(RUNTIME, cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol, cudaGraphExecMemcpyNodeSetParamsFromSymbol,
     (void* to, void* symbol, size_t size, size_t offset, unsigned kind), copy_with_symbol(where, symbol, to, size, offset, kind, false))
NODE(RUNTIME, cudaGraphAddMemsetNode, cudaGraphMemsetNodeSetParams, cudaGraphExecMemsetNodeSetParams, (cudaMemsetParams* it), fill_node(where, *it))
NODE(DRIVER, cuGraphAddMemsetNode, cuGraphMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams, (cudaMemsetParams* it), fill_node(where, *it))
NODE(RUNTIME, cudaGraphAddHostNode, cudaGraphHostNodeSetParams, cudaGraphExecHostNodeSetParams, (cudaHostNodeParams* it), host_function(where, it->fn, it->userData))
NODE(DRIVER, cuGraphAddHostNode, cuGraphHostNodeSetParams, cuGraphExecHostNodeSetParams, (cudaHostNodeParams* it), host_function(where, it->fn, it->userData))
NODE(RUNTIME, cudaGraphAddEventRecordNode, cudaGraphEventRecordNodeSetEvent, cudaGraphExecEventRecordNodeSetEvent, (Event* event), record_event(where, event))
NODE(DRIVER, cuGraphAddEventRecordNode, cuGraphEventRecordNodeSetEvent, cuGraphExecEventRecordNodeSetEvent, (Event* event), record_event(where, event))
NODE(RUNTIME, cudaGraphAddEventWaitNode, cudaGraphEventWaitNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent, (Event* event), submit(where, Operation::WaitForEvent, event))
NODE(DRIVER, cuGraphAddEventWaitNode, cuGraphEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent, (Event* event), submit(where, Operation::WaitForEvent, event))
BOTH(cudaGraphAddEmptyNode, cuGraphAddEmptyNode, (NEW_NODE), submit(AS_NEW_NODE, Operation::Empty))
BOTH(cudaGraphAddChildGraphNode, cuGraphAddChildGraphNode, (NEW_NODE, void* child), submit(AS_NEW_NODE, Operation::Graph, child))
BOTH(cudaGraphAddMemAllocNode, cuGraphAddMemAllocNode, (NEW_NODE, cudaMemAllocNodeParams* it), allocation_node(AS_NEW_NODE, *it))
BOTH(cudaGraphAddMemFreeNode, cuGraphAddMemFreeNode, (NEW_NODE, void* address), submit(AS_NEW_NODE, Operation::Free, address))

#if CUDART_VERSION >= 12030
// A condition is four bytes of device memory, and its handle is their address.
static int create_condition(uint64_t* out, void* graph, unsigned value, unsigned flags) {
    if (const int status = allocate(out, sizeof value)) return status;
    return flags & cudaGraphCondAssignDefault ? ask(Request::SetDefaultCondition, graph, *out, value).status : kSuccess;
}

static int conditional_node(const Destination& where, cudaConditionalNodeParams& it) {
    const unsigned most = it.type == cudaGraphCondTypeIf ? 2 : it.type == cudaGraphCondTypeWhile ? 1 : UINT16_MAX;
    if (it.size == 0 || it.size > most || unsigned(it.type) > 2) return kInvalidValue;
    void** bodies = static_cast<void**>(calloc(it.size, sizeof(void*)));
    for (unsigned i = 0; i < it.size; ++i) give(bodies + i, ask(Request::CreateGraph));
    it.phGraph_out = reinterpret_cast<cudaGraph_t*>(bodies);
    return submit(where, Operation::Conditional, it.handle, it.type, Dependencies{bodies, it.size});
}

RUNTIME(cudaGraphConditionalHandleCreate, (uint64_t* out, void* graph, unsigned value, unsigned flags), create_condition(out, graph, value, flags))
#endif

#if CUDART_VERSION >= 12020
static int any_node(const Destination& where, cudaGraphNodeParams& it) {
    switch (it.type) {
    case cudaGraphNodeTypeKernel: return kernel_node(where, reinterpret_cast<cudaKernelNodeParams&>(it.kernel));
    case cudaGraphNodeTypeMemcpy: return copy_volume(where, &it.memcpy.copyParams);
    case cudaGraphNodeTypeMemset: return fill_node(where, reinterpret_cast<cudaMemsetParams&>(it.memset));
    case cudaGraphNodeTypeHost: return host_function(where, it.host.fn, it.host.userData);
    case cudaGraphNodeTypeGraph: return submit(where, Operation::Graph, it.graph.graph);
    case cudaGraphNodeTypeEmpty: return submit(where, Operation::Empty);
    case cudaGraphNodeTypeWaitEvent: return submit(where, Operation::WaitForEvent, it.eventWait.event);
    case cudaGraphNodeTypeEventRecord: return record_event(where, reinterpret_cast<Event*>(it.eventRecord.event));
    case cudaGraphNodeTypeMemAlloc: return allocation_node(where, reinterpret_cast<cudaMemAllocNodeParams&>(it.alloc));
    case cudaGraphNodeTypeMemFree: return submit(where, Operation::Free, it.free.dptr);
#if CUDART_VERSION >= 12030
    case cudaGraphNodeTypeConditional: return conditional_node(where, it.conditional);
#endif
    default: not_covered("a graph node that uses an external semaphore");
    }
}

RUNTIME(cudaGraphAddNode, (void** node, void* graph, void** dependencies EDGE_DATA, size_t count, cudaGraphNodeParams* it), any_node(AS_NEW_NODE, *it))
RUNTIME(cudaGraphNodeSetParams, (void* node, cudaGraphNodeParams* it), any_node(into(nullptr, node), *it))
RUNTIME(cudaGraphExecNodeSetParams, (void* executable, void* node, cudaGraphNodeParams* it), any_node(into(executable, node), *it))
#endif

static int add_dependencies(void** from, void** to, size_t count) {
    return ask(Request::AddDependencies, Dependencies{from, count}, Dependencies{to, count}).status;
}

// With no list to fill, it only counts them.
static int list_nodes(void* graph, bool only_roots, void** out, size_t* count) {
    return count ? give(count, ask(Request::ListNodes, graph, only_roots, out, out ? *count : 0)) : kInvalidValue;
}

static int update_executable(void* executable, void* graph, cudaGraphExecUpdateResultInfo* info) {
    const int status = ask(Request::UpdateGraph, executable, graph).status;
    may_give(info, cudaGraphExecUpdateResultInfo{status ? cudaGraphExecUpdateErrorTopologyChanged : cudaGraphExecUpdateSuccess, {}, {}});
    return status;
}

BOTH(cudaGraphCreate, cuGraphCreate, (void** out), give(out, ask(Request::CreateGraph)))
BOTH(cudaGraphClone, cuGraphClone, (void** out, void* graph), give(out, ask(Request::CloneGraph, graph)))
BOTH(cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, (void** out, void* graph), give(out, ask(Request::CloneGraph, graph)))
BOTH(cudaGraphInstantiateWithParams, cuGraphInstantiateWithParams, (void** out, void* graph), give(out, ask(Request::CloneGraph, graph)))
RUNTIME(cudaGraphInstantiate, (void** out, void* graph), give(out, ask(Request::CloneGraph, graph)))
BOTH(cudaGraphDestroy, cuGraphDestroy, (void* graph), ask(Request::DestroyGraph, graph).status)
BOTH(cudaGraphExecDestroy, cuGraphExecDestroy, (void* graph), ask(Request::DestroyGraph, graph).status)
BOTH(cudaGraphExecUpdate, cuGraphExecUpdate, (void* executable, void* graph, cudaGraphExecUpdateResultInfo* info), update_executable(executable, graph, info))
BOTH(cudaGraphLaunch, cuGraphLaunch, (void* executable, cudaStream_t stream), submit(in(stream), Operation::Graph, executable))
BOTH(cudaGraphUpload, cuGraphUpload, (void*, cudaStream_t stream), mark(stream))
BOTH(cudaGraphGetNodes, cuGraphGetNodes, (void* graph, void** out, size_t* count), list_nodes(graph, false, out, count))
BOTH(cudaGraphGetRootNodes, cuGraphGetRootNodes, (void* graph, void** out, size_t* count), list_nodes(graph, true, out, count))
BOTH(cudaGraphNodeGetType, cuGraphNodeGetType, (void* node, int* out), give(out, ask(Request::NodeType, node)))
RUNTIME(cudaGraphAddDependencies, (void*, void** from, void** to EDGE_DATA, size_t count), add_dependencies(from, to, count))
EXACT_DRIVER("cuGraphAddDependencies", (void*, void** from, void** to, size_t count), add_dependencies(from, to, count))
EXACT_DRIVER("cuGraphAddDependencies_v2", (void*, void** from, void** to, void*, size_t count), add_dependencies(from, to, count))
BOTH(cudaDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute, (int, int, uint64_t* out), give(out, 0))
NO_EFFECT(cudaDeviceGraphMemTrim) NO_EFFECT(cuDeviceGraphMemTrim) NO_EFFECT(cudaDeviceSetGraphMemAttribute)
NO_EFFECT(cudaGraphDebugDotPrint) NO_EFFECT(cuGraphDebugDotPrint)

// `reduce` writes the graph, the number of dependencies, and then as many of those as fit.
constexpr size_t kMaxCaptureDependencies = 1024;
inline thread_local void** capture_info;

static int describe_capture(cudaStream_t stream, int* state, uint64_t* id, void** graph, void*** dependencies, void** edges, size_t* count) {
    if (!capture_info) capture_info = static_cast<void**>(malloc((2 + kMaxCaptureDependencies) * sizeof(void*)));
    if (const int status = give(state, ask(Request::DescribeCapture, resolve(stream), capture_info, kMaxCaptureDependencies))) return status;
    if (*state == cudaStreamCaptureStatusNone) return kSuccess;
    may_give(id, capture_info[0]), may_give(graph, capture_info[0]), may_give(edges, nullptr);
    return may_give(count, capture_info[1]), may_give(dependencies, capture_info + 2);
}

static int begin_capture(cudaStream_t stream, void* graph = nullptr, void** dependencies = nullptr, size_t count = 0) {
    return ask(Request::BeginCapture, resolve(stream), graph, Dependencies{dependencies, count}).status;
}

// A program that captured into its own graph has no use for `out`.
static int end_capture(cudaStream_t stream, void** out) {
    void* graph = nullptr;
    const int status = give(&graph, ask(Request::EndCapture, resolve(stream)));
    return may_give(out, graph), status;
}

static int update_capture(cudaStream_t stream, void** dependencies, size_t count, unsigned flags) {
    return ask(Request::UpdateCapture, resolve(stream), Dependencies{dependencies, count}, flags == cudaStreamSetCaptureDependencies).status;
}

inline thread_local int capture_mode;

static int exchange_capture_mode(int* mode) {
    const int earlier = capture_mode;
    return mode ? (capture_mode = *mode, give(mode, earlier)) : kInvalidValue;
}

BOTH(cudaStreamBeginCapture, cuStreamBeginCapture, (cudaStream_t stream), begin_capture(stream))
BOTH(cudaStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph, (cudaStream_t stream, void* graph, void** dependencies, void*, size_t count),
     begin_capture(stream, graph, dependencies, count))
BOTH(cudaStreamEndCapture, cuStreamEndCapture, (cudaStream_t stream, void** out), end_capture(stream, out))
BOTH(cudaStreamIsCapturing, cuStreamIsCapturing, (cudaStream_t stream, int* state), describe_capture(stream, state, {}, {}, {}, {}, {}))
BOTH(cudaThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, (int* mode), exchange_capture_mode(mode))
#define CAPTURE_INFO (cudaStream_t stream, int* state, uint64_t* id, void** graph, void*** dependencies, size_t* count), \
    describe_capture(stream, state, id, graph, dependencies, nullptr, count)
#define CAPTURE_INFO_WITH_EDGES (cudaStream_t stream, int* state, uint64_t* id, void** graph, void*** dependencies, void** edges, size_t* count), \
    describe_capture(stream, state, id, graph, dependencies, edges, count)
#if CUDART_VERSION >= 13000
APPLY(RUNTIME, cudaStreamGetCaptureInfo, CAPTURE_INFO_WITH_EDGES)
#else
APPLY(RUNTIME, cudaStreamGetCaptureInfo, CAPTURE_INFO)
#endif
APPLY(STREAM_DRIVER, cuStreamGetCaptureInfo_v2, CAPTURE_INFO)
APPLY(STREAM_DRIVER, cuStreamGetCaptureInfo_v3, CAPTURE_INFO_WITH_EDGES)
RUNTIME(cudaStreamUpdateCaptureDependencies, (cudaStream_t stream, void** dependencies EDGE_DATA, size_t count, unsigned flags),
        update_capture(stream, dependencies, count, flags))
