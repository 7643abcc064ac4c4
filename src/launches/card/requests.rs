//! What the hook sends. Fields are in the order in which `kernels/card/` sends them.

use crate::launches::callers::CallSite;
use crate::launches::channel::{Text, words};
use crate::launches::streams::Stream;
use crate::support::cache::{self, Key};
use serde::Deserialize;
use serde_bytes::ByteBuf;
use std::ops::Range;
use strum::VariantNames;

/// Where device memory lies. Lower addresses look like ordinary numbers.
pub const ADDRESSES: Range<u64> = 1 << 32..1 << 57;

/// What has happened since the last request.
#[derive(Deserialize, VariantNames)]
#[allow(clippy::enum_variant_names, reason = "those variants are about CUDA's events")]
pub enum Event {
    /// A kernel whose launches are not offered.
    Launched {
        kernel: usize,
        stream: Stream,
    },
    /// Other work, which only takes a place in its stream.
    Submitted {
        stream: Stream,
    },
    AwaitDevice,
    AwaitStream {
        stream: Stream,
    },
    AwaitEvent {
        event: u64,
    },
    RecordEvent {
        stream: Stream,
        event: u64,
    },
    WaitForEvent {
        stream: Stream,
        event: u64,
    },
    Allocated {
        start: u64,
        size: u64,
    },
    ModuleOfLibrary {
        module: u64,
        library: u64,
    },
    GraphDestroyed {
        graph: u64,
    },
}

#[derive(Deserialize, VariantNames)]
pub enum Request {
    /// It only brings events.
    Flush,
    /// CUPTI cannot watch this process.
    Unwatchable {
        why: Text,
    },
    /// The process does something that is not recorded.
    Omission {
        what: Text,
    },

    /// `module` is the handle of a module or of a library. A lasting image can be read at any time.
    ImageLoaded {
        module: u64,
        image: u64,
        is_lasting: bool,
    },
    FileLoaded {
        module: u64,
        path: Text,
    },
    LinkData {
        link: u64,
        data: u64,
        size: u64,
    },
    LinkFile {
        link: u64,
        path: Text,
    },
    LinkOutput {
        link: u64,
        cubin: u64,
    },
    /// The reply's value is the kernel's index, and its status whether to offer the kernel's launches.
    FindKernel {
        module: u64,
        symbol: Text,
        card: Text,
        architecture: u32,
    },

    /// The reply is the launch's number if it is to be recorded, and otherwise 0.
    Offer(LaunchRequest),
    BeforeLaunch(Box<BeforeLaunch>),
    /// `error` is the name of the driver's error, or empty.
    AfterLaunch {
        error: Text,
        was_refused: bool,
    },

    /// The launch becomes a graph's node. The reply is whether to send `Captured`.
    OfferCaptured(LaunchRequest),
    Captured(LaunchRequest, Context),
    DescribeGraph {
        graph: u64,
        nodes: Vec<NodeRequest>,
    },
    /// Writes what `Offer` would reply for each node. The reply is whether any is to be recorded.
    OfferGraph {
        graph: u64,
        stream: Stream,
        numbers: u64,
    },
}

#[derive(Deserialize)]
pub struct LaunchRequest {
    pub kernel: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub packed_grouping: u64,
    pub is_dependent: bool,
    pub stream: Stream,
    pub arguments: Vec<ByteBuf>,
}

#[derive(Deserialize)]
pub struct BeforeLaunch {
    pub number: usize,
    /// With our descriptors in the place of tensor maps and texture handles.
    pub launch: LaunchRequest,
    pub context: Context,
    /// Why the launch cannot be recorded, or empty.
    pub obstacle: Text,
    /// The text of `/proc/self/maps`.
    pub maps: Text,
    pub heap_bytes: u64,
    pub stack_bytes: u64,
}

#[derive(Deserialize)]
pub struct Context {
    pub caller: CallSite,
    /// An address and a size for each live array of the pools that Python's packages keep.
    pub arrays: ByteBuf,
}

#[derive(Deserialize)]
pub struct NodeRequest {
    pub launch: Option<LaunchRequest>,
    /// Earlier nodes, each with whether this one may begin before it has ended.
    pub dependencies: Vec<(usize, bool)>,
}

impl LaunchRequest {
    /// The same when a launch is captured, and in the node that it becomes.
    pub fn identity(&self) -> Key {
        cache::key(&(self.kernel, self.grid, self.block, &self.arguments))
    }

    /// Equal for launches that differ only in their addresses. `stream` is `None` in a graph.
    pub fn shape(&self, stream: Option<Stream>) -> Key {
        let (mut pointers, mut arguments) = (indexmap::IndexSet::new(), Vec::new());
        for argument in &self.arguments {
            let plain = words(argument).map(|word| match ADDRESSES.contains(&word) {
                true => Err(pointers.insert_full(word).0),
                false => Ok(word),
            });
            arguments.push((Vec::from_iter(plain), argument.as_chunks::<8>().1));
        }
        let Self { grid, block, shared_bytes, packed_grouping, is_dependent, .. } = self;
        let stream = stream.map(|it| it.handle);
        cache::key(&(grid, block, shared_bytes, packed_grouping, is_dependent, stream, arguments))
    }
}
