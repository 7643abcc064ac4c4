//! The requests of the stand-in library. Fields are in the order in which `kernels/standin/` sends
//! them. The C++ enums are generated from these.

use super::memory::MemoryKind;
use super::rejections::CallKind;
use crate::launches::callers::CallSite;
use crate::launches::channel::Text;
use crate::launches::streams::Stream;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use strum::VariantNames;

// Values of `cudaError_t` and `CUresult`.
pub const INVALID_VALUE: u64 = 1;
pub const OUT_OF_MEMORY: u64 = 2;
pub const INVALID_CONFIGURATION: u64 = 9;
pub const INVALID_IMAGE: u64 = 200;
pub const FILE_NOT_FOUND: u64 = 301;
pub const ILLEGAL_STATE: u64 = 401;
pub const NOT_FOUND: u64 = 500;
pub const NOT_READY: u64 = 600;
pub const OUT_OF_RESOURCES: u64 = 701;
pub const ALREADY_REGISTERED: u64 = 712;
pub const NOT_REGISTERED: u64 = 713;
pub const COOPERATIVE_LAUNCH_TOO_LARGE: u64 = 720;
pub const CAPTURE_UNSUPPORTED: u64 = 900;
pub const CAPTURE_INVALIDATED: u64 = 901;
pub const CAPTURE_UNJOINED: u64 = 904;
pub const GRAPH_UPDATE_FAILURE: u64 = 910;
pub const INVALID_CLUSTER_SIZE: u64 = 912;

/// An `out` is an address in the program's process, which we write to.
#[derive(Deserialize, VariantNames)]
pub enum Request {
    /// The program has called something that the stand-in does not implement.
    NotCovered {
        what: Text,
    },
    /// This file has asked for the driver's undocumented tables.
    ForeignRuntime {
        file: Text,
    },
    ForeignDriver {
        file: Text,
    },
    /// Writes the value of each attribute. The reply is the size of the device's memory.
    DescribeDevice {
        out: u64,
    },
    SetLimit {
        size: u64,
        is_heap: bool,
    },
    Reset,

    /// The reply is the address.
    Allocate {
        size: u64,
    },
    /// Allocates memory for a texture's description. The reply is the address.
    CreateDescriptor {
        bytes: ByteBuf,
    },
    /// Kernels can now use this part of the host's memory.
    MapHostMemory {
        start: u64,
        size: u64,
        kind: MemoryKind,
    },
    /// `kind` is what the program's call is meant to free. The reply is the kind that was freed.
    Free {
        start: u64,
        kind: MemoryKind,
        caller: CallSite,
    },
    /// Writes the kind, the start and the size of the allocation at `address`.
    DescribeAddress {
        address: u64,
        out: u64,
    },
    ReserveAddresses {
        size: u64,
        alignment: u64,
        wanted: u64,
    },
    CreatePhysicalMemory {
        size: u64,
        properties: ByteBuf,
    },
    /// Writes the properties that it was created with.
    DescribePhysicalMemory {
        handle: u64,
        out: u64,
    },
    ReleasePhysicalMemory {
        handle: u64,
    },
    Map {
        address: u64,
        size: u64,
        offset: u64,
        handle: u64,
    },
    Unmap {
        address: u64,
        size: u64,
    },
    ValidateTensorMap {
        bytes: ByteBuf,
    },

    /// The reply is the module's number.
    LoadModule {
        image: u64,
    },
    LoadModuleFile {
        path: Text,
    },
    /// The reply is the kernel's number.
    FindKernel {
        module: u64,
        name: Text,
    },
    /// `managed` is the host's memory for a managed variable, or else 0. The reply is the address.
    FindVariable {
        module: u64,
        name: Text,
        managed: u64,
        size_out: u64,
    },
    /// Writes an offset and a size for each parameter. The reply is their number.
    ListParameters {
        kernel: u64,
        out: u64,
    },
    GetKernelAttribute {
        kernel: u64,
        attribute: KernelAttribute,
    },
    SetKernelAttribute {
        kernel: u64,
        attribute: KernelAttribute,
        value: u64,
    },
    /// The reply is the number of blocks on each multiprocessor.
    Occupancy {
        kernel: u64,
        threads: u32,
        shared_bytes: u64,
    },

    /// If the operation is rejected, the reply's value is the rejection's index.
    Submit {
        target: Target,
        operation: Operation,
        caller: CallSite,
    },
    AwaitDevice,
    AwaitStream {
        stream: Stream,
    },
    AwaitEvent {
        event: u64,
    },
    /// Asks whether an event is complete, in a call that does not wait.
    PollEvent {
        event: u64,
    },
    /// Sent at regular intervals once the program has submitted a host function.
    Idle,
    /// The host is about to access watched pages. The reply is whether CUDA knows that memory.
    HostAccess {
        start: u64,
        size: u64,
        writes: bool,
        caller: CallSite,
    },

    CreateGraph,
    /// Each launch of the graph begins by storing `value` at `condition`.
    SetDefaultCondition {
        graph: u64,
        condition: u64,
        value: u32,
    },
    CloneGraph {
        graph: u64,
    },
    DestroyGraph {
        graph: u64,
    },
    UpdateGraph {
        executable: u64,
        graph: u64,
    },
    AddDependencies {
        from: Vec<u64>,
        to: Vec<u64>,
    },
    /// Writes at most `capacity` nodes. The reply is how many it wrote, or with no `out` how many there are.
    ListNodes {
        graph: u64,
        only_roots: bool,
        out: u64,
        capacity: u64,
    },
    NodeType {
        node: u64,
    },
    /// `graph` is 0 for a new one.
    BeginCapture {
        stream: Stream,
        graph: u64,
        dependencies: Vec<u64>,
    },
    EndCapture {
        stream: Stream,
    },
    /// Writes the graph, the number of dependencies, and those. The reply is the capture's status.
    DescribeCapture {
        stream: Stream,
        out: u64,
        capacity: u64,
    },
    UpdateCapture {
        stream: Stream,
        dependencies: Vec<u64>,
        replaces: bool,
    },

    /// The stand-in has failed a call. The reply is the index of the rejection.
    RejectCall {
        call: CallKind,
        why: Text,
        caller: CallSite,
    },
    /// The program has read the error of the rejection with this index.
    ErrorRead {
        index: u64,
    },
}

/// Where an operation goes.
#[derive(Deserialize, VariantNames)]
pub enum Target {
    Stream {
        stream: Stream,
        /// The call has no `Async` in its name. Such a call does not always block the host.
        is_synchronous: bool,
        has_non_blocking_streams: bool,
    },
    NewNode {
        graph: u64,
        dependencies: Vec<u64>,
        out: u64,
    },
    /// It replaces a node's operation: in an executable graph, or with 0 in the node's own.
    Node {
        executable: u64,
        node: u64,
    },
}

/// What a stream or a graph's node does.
#[derive(Clone, Deserialize, VariantNames)]
pub enum Operation {
    Launch(LaunchRequest),
    /// The extent is a box's width in bytes, its height and its depth.
    Copy {
        to: Pitched,
        from: Pitched,
        extent: [u64; 3],
    },
    Fill {
        to: Pitched,
        extent: [u64; 3],
        value: u32,
        element_size: u32,
    },
    HostFunction {
        function: u64,
        data: u64,
    },
    /// `address` is 0 until we have chosen it.
    Allocate {
        size: u64,
        address: u64,
    },
    Free {
        address: u64,
    },
    RecordEvent {
        event: u64,
    },
    WaitForEvent {
        event: u64,
    },
    Graph {
        graph: u64,
    },
    /// Runs the body that the 32 bits at `condition` choose.
    Conditional {
        condition: u64,
        kind: ConditionalKind,
        bodies: Vec<u64>,
    },
    /// It only takes a place in the order of operations.
    Empty,
}

/// As `cudaGraphConditionalNodeType` numbers them.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum ConditionalKind {
    If,
    While,
    Switch,
}

/// The corner of a box of bytes, and the distances between its rows and between its slices.
#[derive(Clone, Copy, Deserialize)]
pub struct Pitched {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
    /// The call says that this is device memory.
    pub is_on_device: bool,
}

#[derive(Clone, Deserialize)]
pub struct LaunchRequest {
    pub kernel: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    /// Zeros if the launch names no cluster size.
    pub cluster: [u32; 3],
    pub is_cooperative: bool,
    /// A programmatic dependent launch may begin before the previous kernel has ended.
    pub is_dependent: bool,
    /// Each at the offset that `ListParameters` gave.
    pub arguments: ByteBuf,
}

#[derive(Clone, Copy, Deserialize, VariantNames)]
pub enum KernelAttribute {
    MaxThreads,
    StaticShared,
    Registers,
    PtxArchitecture,
    MaxDynamicShared,
    AllowsLargeClusters,
}
