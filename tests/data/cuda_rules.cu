// Prints what CUDA answers to calls at the edges of its rules. A Hopper card printed cuda_rules.txt,
// and the stand-in device must print the same.
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#define SHOW(value) (printf("%s: %lld\n", #value, (long long)(value)), (void)cudaGetLastError())

__device__ int variable[4];
__global__ void idle() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void put(int* to, int value) { to[threadIdx.x] = value; }
__global__ void add(int* to, int value) { to[threadIdx.x] += value; }
__global__ void grid_id(unsigned long long* to) { asm volatile("mov.u64 %0, %%gridid;" : "=l"(*to)); }
__global__ void stop() { __trap(); }

template <typename T>
T read(const T* on_device) {
    T value = {};
    cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

cudaError_t launch(void (*kernel)(), dim3 grid, dim3 block, size_t shared = 0, unsigned cluster = 0) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {cluster, 1, 1};
    const cudaLaunchConfig_t config = {grid, block, shared, 0, &attribute, cluster ? 1u : 0u};
    return cudaLaunchKernelEx(&config, kernel);
}

void launches() {
    SHOW(launch(idle, 0, 1));
    SHOW(launch(idle, 1, 1025));
    SHOW(launch(idle, 1, {1, 1, 65}));
    SHOW(launch(idle, {1, 65536}, 1));
    SHOW(launch(bounded, 1, 65));
    SHOW(launch(idle, 1, 1, 48 << 10));
    SHOW(launch(idle, 1, 1, 49 << 10));
    SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 228 << 10));
    SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 << 10));
    SHOW(launch(idle, 1, 1, 227 << 10));
    SHOW(launch(idle, 8, 1, 0, 8));
    SHOW(launch(idle, 9, 1, 0, 2));
    SHOW(launch(idle, 16, 1, 0, 16));
    SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    SHOW(launch(idle, 16, 1, 0, 16));
    SHOW(launch(idle, 32, 1, 0, 32));
    SHOW(cudaLaunchCooperativeKernel((void*)idle, 100, 32, nullptr));
    SHOW(cudaLaunchCooperativeKernel((void*)idle, 20000, 32, nullptr));
    int blocks = 0;
    for (int threads : {32, 96, 1024}) SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, idle, threads, 0), blocks));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, idle, 32, 40 << 10), blocks));
}

void memory() {
    int *device, *other, *pinned, *managed, host[64] = {};
    SHOW((cudaMalloc(&device, 0), device == nullptr));
    SHOW(cudaMalloc(&device, size_t(1) << 50));
    cudaMalloc(&device, 128), cudaMalloc(&other, 128), cudaMallocHost(&pinned, 128), cudaMallocManaged(&managed, 128);
    SHOW(cudaMemset(device, 0, 128));
    SHOW(cudaMemset(device, 0, 129));
    SHOW(cudaMemcpy(host, device, 256, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, device, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, device, 4, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(host, host + 8, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(other, 16, device, 16, 32, 2, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy2D(other, 64, device, 64, 32, 2, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy2D(other, 64, device, 64, 32, 3, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpyToSymbol(variable, host, 20));
    SHOW(cudaMemcpyToSymbol(variable, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    cudaPointerAttributes attributes;
    for (int* pointer : {host + 0, pinned, device + 1, managed}) SHOW((cudaPointerGetAttributes(&attributes, pointer), attributes.type));
    CUdeviceptr base;
    size_t size;
    SHOW((cuMemGetAddressRange(&base, &size, CUdeviceptr(device + 3)), size));
    static int registered[4096];
    SHOW(cudaHostRegister(registered, sizeof registered, 0));
    SHOW(cudaHostRegister(registered, sizeof registered, 0));
    SHOW(cudaHostUnregister(registered));
    SHOW(cudaHostUnregister(registered));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
}

void virtual_memory() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    size_t page = 0;
    SHOW((cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM), page));
    CUmemGenericAllocationHandle handle;
    CUdeviceptr start;
    SHOW(cuMemCreate(&handle, page / 2, &properties, 0));
    SHOW(cuMemCreate(&handle, page, &properties, 0));
    SHOW(cuMemAddressReserve(&start, 3 * page, 0, 0, 0));
    SHOW(cuMemMap(start, page, 0, handle, 0));
    SHOW(cuMemMap(start, page, 0, handle, 0));
    SHOW(cuMemMap(start + 2 * page, page, 0, handle, 0));
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cuMemSetAccess(start, page, &access, 1), cuMemSetAccess(start + 2 * page, page, &access, 1);
    put<<<1, 1>>>((int*)start, 5);
    SHOW(read((int*)(start + 2 * page)));
    SHOW(cudaFree((void*)start));
    SHOW(cuMemUnmap(start, page));
}

void CUDART_CB count(void* counter) { ++*static_cast<int*>(counter); }

void streams() {
    cudaStream_t stream;
    cudaEvent_t start, end, untimed;
    cudaStreamCreate(&stream), cudaEventCreate(&start), cudaEventCreate(&end);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    float time;
    SHOW(cudaEventQuery(start));
    SHOW(cudaEventElapsedTime(&time, start, end));
    cudaEventRecord(start, stream), cudaEventRecord(end, stream), cudaEventRecord(untimed, stream);
    int calls = 0, *pooled;
    cudaLaunchHostFunc(stream, count, &calls);
    SHOW(cudaStreamSynchronize(stream));
    SHOW(calls);
    SHOW(cudaEventElapsedTime(&time, start, end));
    SHOW(cudaEventElapsedTime(&time, start, untimed));
    SHOW(cudaMallocAsync(&pooled, 128, stream));
    put<<<1, 1, 0, stream>>>(pooled, 3);
    SHOW(read(pooled));
    SHOW(cudaFreeAsync(pooled, stream));
    SHOW(cudaSetDevice(99));
}

void graphs() {
    cudaStream_t stream, side;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCaptureStatus status;
    int* value;
    unsigned long long* id;
    cudaStreamCreate(&stream), cudaStreamCreate(&side), cudaEventCreate(&event);
    cudaMalloc(&value, 4), cudaMemset(value, 0, 4), cudaMalloc(&id, 8);
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(value, 2);
    grid_id<<<1, 1, 0, stream>>>(id);
    SHOW(cudaStreamEndCapture(stream, &graph));
    size_t nodes;
    SHOW((cudaGraphGetNodes(graph, nullptr, &nodes), nodes));
    SHOW(read(value));
    SHOW(cudaGraphInstantiate(&executable, graph));
    cudaGraphLaunch(executable, stream);
    const unsigned long long first_id = read(id);
    cudaGraphLaunch(executable, stream);
    SHOW(read(id) == first_id);
    SHOW(read(value));

    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    SHOW(cudaStreamSynchronize(stream));
    SHOW((cudaStreamIsCapturing(stream, &status), status));
    SHOW(cudaStreamEndCapture(stream, &graph));

    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventRecord(event, stream), cudaStreamWaitEvent(side, event);
    idle<<<1, 1, 0, side>>>();
    SHOW(cudaStreamEndCapture(stream, &graph));
}

CUresult tensor_map(int offset, cuuint64_t stride, cuuint32_t box, CUtensorMapSwizzle swizzle = {}, CUtensorMapFloatOOBfill fill = {}) {
    static char* tensor;
    if (!tensor) cudaMalloc(&tensor, 1 << 16);
    alignas(64) CUtensorMap map;
    const cuuint64_t size[] = {512, 8};
    const cuuint32_t tile[] = {box, 8}, steps[] = {1, 1};
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, tensor + offset, size, &stride, tile, steps, {}, swizzle, {}, fill);
}

void tensor_maps() {
    SHOW(tensor_map(0, 2048, 32));
    SHOW(tensor_map(8, 2048, 32));
    SHOW(tensor_map(0, 2056, 32));
    SHOW(tensor_map(0, 2048, 3));
    SHOW(tensor_map(0, 2048, 260));
    SHOW(tensor_map(0, 2048, 32, CU_TENSOR_MAP_SWIZZLE_128B));
    SHOW(tensor_map(0, 2048, 32, CU_TENSOR_MAP_SWIZZLE_64B));
    SHOW(tensor_map(0, 2048, 32, {}, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA));
}

__global__ void count_down(int* left, cudaGraphConditionalHandle goes_on) { cudaGraphSetConditional(goes_on, --*left); }

// Body `i` adds 10 to the power of `i`. A loop's body also counts down from 3.
int conditional(cudaGraphConditionalNodeType type, unsigned bodies, unsigned first_value) {
    int *values, host[] = {0, 3};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    cudaStream_t stream;
    cudaMalloc(&values, sizeof host), cudaMemcpy(values, host, sizeof host, cudaMemcpyDefault);
    cudaGraphCreate(&graph, 0), cudaStreamCreate(&stream);
    cudaGraphNodeParams it = {cudaGraphNodeTypeConditional};
    it.conditional.type = type, it.conditional.size = bodies;
    cudaGraphConditionalHandleCreate(&it.conditional.handle, graph, first_value, cudaGraphCondAssignDefault);
    if (const int status = cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &it)) return -status;
    for (int i = 0, term = 1; i < bodies; ++i, term *= 10) {
        cudaStreamBeginCaptureToGraph(stream, it.conditional.phGraph_out[i], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
        add<<<1, 1, 0, stream>>>(values, term);
        if (type == cudaGraphCondTypeWhile) count_down<<<1, 1, 0, stream>>>(values + 1, it.conditional.handle);
        if (const int status = cudaStreamEndCapture(stream, nullptr)) return -status;
    }
    cudaGraphInstantiate(&executable, graph), cudaGraphDestroy(graph), cudaGraphLaunch(executable, stream);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDefault);
    return host[0];
}

void conditionals() {
    SHOW(conditional(cudaGraphCondTypeIf, 1, 0));
    SHOW(conditional(cudaGraphCondTypeIf, 2, 0));
    SHOW(conditional(cudaGraphCondTypeIf, 2, 7));
    SHOW(conditional(cudaGraphCondTypeIf, 3, 1));
    SHOW(conditional(cudaGraphCondTypeWhile, 1, 0));
    SHOW(conditional(cudaGraphCondTypeWhile, 1, 1));
    SHOW(conditional(cudaGraphCondTypeSwitch, 3, 2));
    SHOW(conditional(cudaGraphCondTypeSwitch, 3, 3));
}

void settings() {
    cudaMemPool_t pool;
    int value = -1;
    SHOW((cudaDeviceGetDefaultMemPool(&pool, 0), cudaMemPoolGetAttribute(pool, cudaMemPoolReuseAllowOpportunistic, &value), value));
    SHOW((cudaDeviceSetCacheConfig(cudaFuncCachePreferL1), cudaDeviceGetCacheConfig((cudaFuncCache*)&value), value));
    char bus[32];
    SHOW((cudaDeviceGetPCIBusId(bus, sizeof bus, 0), cudaDeviceGetByPCIBusId(&value, bus), value));
    cudaStream_t first, second;
    cudaStreamAttrValue attribute;
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    SHOW((cudaStreamGetAttribute(first, cudaStreamAttributeSynchronizationPolicy, &attribute), attribute.syncPolicy));
    attribute.syncPolicy = cudaSyncPolicyYield;
    cudaStreamSetAttribute(first, cudaStreamAttributeSynchronizationPolicy, &attribute), cudaStreamCopyAttributes(second, first);
    SHOW((attribute = {}, cudaStreamGetAttribute(second, cudaStreamAttributeSynchronizationPolicy, &attribute), attribute.syncPolicy));
    CUcontext context, owner;
    CUdeviceptr memory;
    cuCtxCreate(&context, nullptr, 0, 0), cuMemAlloc(&memory, 4), cuCtxPopCurrent(nullptr);
    SHOW((cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, memory), owner == context));
    cuCtxDestroy(context);
}

int is_primary_context_active() {
    unsigned flags;
    int is_active = -1;
    return cuDevicePrimaryCtxGetState(0, &flags, &is_active), is_active;
}

// Before the runtime has begun.
void primary_context() {
    CUcontext context;
    CUgraphExec executable;
    SHOW((cuInit(0), is_primary_context_active()));
    SHOW((cuDevicePrimaryCtxRetain(&context, 0), is_primary_context_active()));
    SHOW(cuGraphInstantiate(&executable, nullptr, 0) != 0);
    SHOW((cuDevicePrimaryCtxRelease(0), is_primary_context_active()));
    SHOW((cudaFree(nullptr), is_primary_context_active()));
}

void modules() {
    CUmodule module;
    CUfunction function;
    SHOW(cuModuleLoad(&module, "no such file"));
    SHOW(cuModuleLoadData(&module, ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n"));
    SHOW(cuModuleGetFunction(&function, module, "missing"));
    SHOW(cuModuleGetFunction(&function, module, "k"));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, nullptr, nullptr, nullptr));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
}

void failures() {
    int *pointer, status;
    fflush(stdout);
    if (fork() == 0) _exit(cudaMalloc(&pointer, 4));
    SHOW((wait(&status), WEXITSTATUS(status)));
    stop<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaMalloc(&pointer, 4));
}

int main() {
    for (auto part : {primary_context, launches, memory, virtual_memory, streams, graphs, conditionals, settings, tensor_maps, modules, failures}) part();
}
