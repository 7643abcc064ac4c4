// Records the kernels of a graph. Memory can be read only between launches, so a launch of a graph that
// `reduce` wants is replaced: our copy of the graph runs in its place, a few nodes at a time.

#include <algorithm>

namespace {

struct Node {
    // In the application's graph, which may have been destroyed, and in our copy.
    CUgraphNode original = nullptr, copy = nullptr;
    // Whether it does work, which can be switched off.
    bool is_switched = false;
    // It has no kernel unless this is a kernel's node.
    Launch launch;
    // Positions in `Graph::nodes`, each with whether this node may begin before that one has ended.
    std::vector<std::pair<uint64_t, bool>> dependencies;

    bool read_launch() {
        CUDA_KERNEL_NODE_PARAMS given = {};
        if (!DRIVER(cuGraphKernelNodeGetParams)(copy, &given)) return false;
        launch = {};
        launch.given = {
            given.kern ? CUfunction(given.kern) : given.func,
            {given.gridDimX, given.gridDimY, given.gridDimZ},
            {given.blockDimX, given.blockDimY, given.blockDimZ},
            given.sharedMemBytes,
            nullptr,
            given.kernelParams,
            given.extra,
        };
        for (const auto id : {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}) {
            CUlaunchAttributeValue value = {};
            if (DRIVER(cuGraphKernelNodeGetAttribute)(copy, id, &value)) launch.set_attribute(id, value);
        }
        launch.kernel = find_kernel(launch.given.function);
        if (launch.kernel->is_offered) launch.copy_arguments();
        return true;
    }

    void encode(Message& message) const {
        message.add(bool(launch.kernel));
        if (launch.kernel) message.add(launch);
        message.add(dependencies.size());
        for (const auto& [position, overlaps] : dependencies) message.add_all(position, overlaps);
    }
};

struct Graph {
    CUgraph copy = nullptr;
    // Each after those that it depends on.
    std::vector<Node> nodes;
    // Why its kernels cannot be recorded, or null.
    const char* obstacle = nullptr;
    // `reduce` has not been told of a change.
    bool is_changed = true;
    // The copy with all its nodes switched off, and a graph that only sets `flag`.
    CUgraphExec stepped = nullptr, substitute = nullptr;
    CUdeviceptr flag = 0;

    explicit Graph(CUgraph original) {
        if (!DRIVER(cuGraphClone)(&copy, original) || !read_nodes(original)) {
            obstacle = "kernels in a graph that has allocations, conditions, host functions or child graphs";
        }
    }

    ~Graph() {
        forget_stepped();
        if (substitute) DRIVER(cuGraphExecDestroy)(substitute);
        if (flag) DRIVER(cuMemFree)(flag);
        if (copy) DRIVER(cuGraphDestroy)(copy);
    }

    void forget_stepped() {
        if (stepped) DRIVER(cuGraphExecDestroy)(stepped);
        stepped = nullptr;
    }

    bool read_nodes(CUgraph original) {
        size_t count = 0, edge_count = 0;
        const auto get_edges = DRIVER_AS(CUresult (*)(CUgraph, CUgraphNode*, CUgraphNode*, CUgraphEdgeData*, size_t*), "cuGraphGetEdges_v2");
        if (!DRIVER(cuGraphGetNodes)(original, nullptr, &count) || !get_edges(original, nullptr, nullptr, nullptr, &edge_count)) return false;
        std::vector<CUgraphNode> all(count), from(edge_count), to(edge_count);
        std::vector<CUgraphEdgeData> kinds(edge_count);
        if (count && !DRIVER(cuGraphGetNodes)(original, all.data(), &count)) return false;
        if (edge_count && !get_edges(original, from.data(), to.data(), kinds.data(), &edge_count)) return false;

        struct Waiting {
            Node node;
            size_t missing = 0;
            std::vector<size_t> edges_out;
        };
        std::unordered_map<CUgraphNode, Waiting> waiting;
        for (size_t edge = 0; edge < edge_count; ++edge) waiting[from[edge]].edges_out.push_back(edge), ++waiting[to[edge]].missing;
        std::vector<CUgraphNode> ready;
        std::copy_if(all.begin(), all.end(), std::back_inserter(ready), [&](CUgraphNode it) { return waiting[it].missing == 0; });
        for (size_t position = 0; position < ready.size(); ++position) {
            Waiting& next = waiting[ready[position]];
            next.node.original = ready[position];
            if (!add(std::move(next.node))) return false;
            for (const size_t edge : next.edges_out) {
                Waiting& later = waiting[to[edge]];
                later.node.dependencies.emplace_back(position, kinds[edge].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
                if (--later.missing == 0) ready.push_back(to[edge]);
            }
        }
        return true;
    }

    bool add(Node node) {
        CUgraphNodeType type;
        if (!DRIVER(cuGraphNodeFindInClone)(&node.copy, node.original, copy) || !DRIVER(cuGraphNodeGetType)(node.copy, &type)) return false;
        if (type == CU_GRAPH_NODE_TYPE_KERNEL && !node.read_launch()) return false;
        node.is_switched = type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET;
        // These run in every step, which does no harm.
        const bool may_repeat = type == CU_GRAPH_NODE_TYPE_EMPTY || type == CU_GRAPH_NODE_TYPE_WAIT_EVENT || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
        nodes.push_back(std::move(node));
        return nodes.back().is_switched || may_repeat;
    }

    bool switch_nodes(size_t begin, size_t end, bool is_on) const {
        return std::all_of(nodes.begin() + begin, nodes.begin() + end, [&](const Node& node) {
            return !node.is_switched || DRIVER(cuGraphNodeSetEnabled)(stepped, node.copy, is_on);
        });
    }

    // Nothing has run if this fails.
    bool prepare() {
        if (!stepped && !(DRIVER(cuGraphInstantiateWithFlags)(&stepped, copy, 0) && switch_nodes(0, nodes.size(), false))) {
            return forget_stepped(), false;
        }
        CUgraph setter = nullptr;
        CUcontext context;
        CUgraphNode node;
        if (!substitute && DRIVER(cuCtxGetCurrent)(&context) && (flag || DRIVER(cuMemAlloc)(&flag, 4)) && DRIVER(cuGraphCreate)(&setter, 0)) {
            const CUDA_MEMSET_NODE_PARAMS fill = {flag, 4, 1, 4, 1, 1};
            if (DRIVER(cuGraphAddMemsetNode)(&node, setter, nullptr, 0, &fill, context)) DRIVER(cuGraphInstantiateWithFlags)(&substitute, setter, 0);
            DRIVER(cuGraphDestroy)(setter);
        }
        return substitute && DRIVER(cuMemsetD32)(flag, 0, 1) && DRIVER(cuCtxSynchronize)();
    }

    bool has_substitute_run() const {
        unsigned value = 0;
        return DRIVER(cuCtxSynchronize)() && DRIVER(cuMemcpyDtoH)(&value, flag, 4) && value == 1;
    }

    CUresult run_nodes(size_t begin, size_t end, CUstream stream) const {
        if (begin == end) return CUDA_SUCCESS;
        switch_nodes(begin, end, true);
        const CUresult launched = DRIVER(cuGraphLaunch).status(stepped, stream);
        DRIVER(cuCtxSynchronize)();
        switch_nodes(begin, end, false);
        return launched;
    }
};

// The launch of a graph for which the substitute is running. Its thread holds the lock.
struct SteppedLaunch {
    std::shared_ptr<Graph> graph;
    CUgraphExec handle;
    // For each node, the number of its launch if it is to be recorded, and otherwise 0.
    std::vector<uint64_t> numbers;
    std::unique_ptr<Context> context;
};
thread_local SteppedLaunch* stepped_launch;

void begin_graph_launch(CUgraphExec& handle, Stream stream) {
    Lock lock(state->lock);
    if (stream.is_being_captured()) return;
    const auto found = state->graphs.find(handle);
    const std::shared_ptr<Graph> graph = found == state->graphs.end() ? nullptr : found->second;
    if (!graph || graph->obstacle) {
        request(Request::Omission, text(graph ? graph->obstacle : "kernels in a graph that was not seen to be made"));
        return post(Event::Submitted, stream);
    }
    if (graph->is_changed) request(Request::DescribeGraph, handle, List<Node>{graph->nodes.data(), graph->nodes.size()});
    graph->is_changed = false;
    std::vector<uint64_t> numbers(graph->nodes.size());
    if (!request(Request::OfferGraph, handle, stream, numbers.data()).value) return;
    auto context = find_context(lock);
    if (state->graph_captures > 0 || !graph->prepare()) {
        return void(request(Request::Omission, text("kernels in a graph that could not be run in steps")));
    }
    stepped_launch = new SteppedLaunch{graph, handle, std::move(numbers), std::move(context)};
    handle = graph->substitute;
    lock.release();
}

void end_graph_launch(CUgraphExec& handle, Stream stream, CUresult result) {
    const Lock lock(state->lock, std::adopt_lock);
    const std::unique_ptr<SteppedLaunch> launch(std::exchange(stepped_launch, nullptr));
    const Graph& graph = *launch->graph;
    handle = launch->handle;
    // CUPTI does not promise that the driver takes a changed argument. If it has not, the real graph has run.
    if (result != CUDA_SUCCESS || !graph.has_substitute_run()) {
        return void(request(Request::Omission, text("kernels in graphs, which this driver does not let us run in steps")));
    }
    size_t done = 0;
    for (size_t next = 0; next < graph.nodes.size(); ++next) {
        if (!launch->numbers[next]) continue;
        graph.run_nodes(done, next, stream.handle);
        begin_recording(launch->numbers[next], graph.nodes[next].launch, *launch->context);
        end_recording(graph.run_nodes(next, next + 1, stream.handle));
        done = next + 1;
    }
    graph.run_nodes(done, graph.nodes.size(), stream.handle);
}

void on_graph_launch(const cupti::Call& call) {
    auto* const handles = static_cast<CUgraphExec*>(call.parameters);
    const Stream stream(call, word(handles[1]));
    if (call.site == cupti::kEnter) begin_graph_launch(handles[0], stream);
    else if (stepped_launch) end_graph_launch(handles[0], stream, *call.result);
}

// Makes the same change to our copy, given the handles of the executable graph and of the node.
void change_kernel_node(CUgraphExec handle, CUgraphNode original, const CUDA_KERNEL_NODE_PARAMS* parameters) {
    const auto found = state->graphs.find(handle);
    if (found == state->graphs.end() || found->second->obstacle) return;
    Graph& graph = *found->second;
    const auto node = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& it) { return it.original == original; });
    if (!parameters || node == graph.nodes.end() || !DRIVER(cuGraphKernelNodeSetParams)(node->copy, parameters) || !node->read_launch()) {
        graph.obstacle = "kernels in a graph of which another node than a kernel was changed, or switched off";
    }
    graph.forget_stepped();
    graph.is_changed = true;
}

}  // namespace
