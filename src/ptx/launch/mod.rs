//! The input of a run (`Plan`) and its result (`Outcome`), which are the same for every executor.

pub mod divergence;
pub mod effects;
mod poison;
pub mod probe;
mod tensor_map;
mod texture;

pub use poison::POISON;
pub use tensor_map::{Swizzle, TensorElement, TensorMap};
pub use texture::{Channel, Edge, Storage, Texture};

use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// The limits of the device that a host can raise. `None` is CUDA's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceLimits {
    /// The size of the heap of the device's `malloc`.
    pub heap_bytes: Option<u64>,
    /// The stack size of each thread.
    pub stack_bytes: Option<u64>,
}

impl DeviceLimits {
    pub const DEFAULT_HEAP: u64 = 8 << 20;
    pub const DEFAULT_STACK: u64 = 1 << 10;
    pub const MAX_HEAP: u64 = 4 << 30;
    pub const MAX_STACK: u64 = 512 << 10;

    pub fn heap(self) -> u64 {
        self.heap_bytes.unwrap_or(Self::DEFAULT_HEAP)
    }

    pub fn stack(self) -> u64 {
        self.stack_bytes.unwrap_or(Self::DEFAULT_STACK)
    }

    pub fn is_possible(self) -> bool {
        self.heap() <= Self::MAX_HEAP && self.stack() <= Self::MAX_STACK
    }
}

/// Memory and the launches to run over it, with every name resolved for one PTX module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub buffers: Vec<Buffer>,
    pub launches: Vec<Launch>,
    pub limits: DeviceLimits,
    /// Added to the `%gridid` of each launch.
    pub earlier_grids: u32,
}

impl Plan {
    /// Whether two arguments point to different places within one buffer. A pointer just past the
    /// end only marks where an array ends.
    pub fn shares_an_allocation(&self) -> bool {
        let pointers =
            self.launches.iter().flat_map(|launch| &launch.args).flat_map(|it| &it.pointers);
        let mut inside =
            pointers.filter(|it| (it.offset as usize) < self.buffers[it.buffer].image.bytes.len());
        let mut offsets = std::collections::HashMap::new();
        inside.any(|it| *offsets.entry(it.buffer).or_insert(it.offset) != it.offset)
    }
}

/// One allocation in global memory, or one variable of the module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    /// The PTX name, when this is a `__device__` or `__constant__` variable. An image with no
    /// bytes then leaves the variable's initialiser in place; a shorter one overwrites its start.
    pub symbol: Option<String>,
    pub image: Image,
}

/// Memory contents that are valid on every executor: the pointers in them are stored separately, as
/// a buffer and an offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Zero wherever `pointers` has an entry.
    pub bytes: Arc<Vec<u8>>,
    pub pointers: Vec<Pointer>,
    /// Byte ranges that hold no defined value, in order.
    pub unwritten: Vec<Range<usize>>,
}

/// The eight bytes from `at` hold the address of `Plan::buffers[buffer]` plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    pub at: usize,
    pub buffer: usize,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel's PTX name.
    pub entry: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub grouping: Grouping,
    pub order: Order,
    pub args: Vec<Image>,
}

/// Which earlier launches may still be running when a launch begins. Every executor runs launches
/// one after another, and the checker looks for races between those that may overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// Launches in different streams are in no order.
    pub stream: u32,
    /// A programmatic dependent launch may begin before the previous one in its stream has ended.
    pub is_dependent: bool,
}

/// The launch attributes that guarantee that blocks run at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grouping {
    /// The cluster's size in blocks. It can be `None` if the kernel declares its own.
    pub cluster: Option<[u32; 3]>,
    /// In a cooperative launch, all blocks run at the same time.
    pub is_cooperative: bool,
}

impl Grouping {
    /// Unpacks the word that `kernels/launches/descriptors.h` writes.
    pub fn unpacked(word: u64) -> Self {
        let cluster = [16, 32, 48].map(|at| u32::from((word >> at) as u16));
        Self { cluster: (!cluster.contains(&0)).then_some(cluster), is_cooperative: word & 1 == 1 }
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The final contents of each of the plan's buffers, and what the kernels printed.
    Finished { buffers: Vec<Image>, printed: String },
    /// An out-of-bounds or misaligned access, a `trap`, a failed `assert`, or a deadlock.
    Trapped(LaunchError, String),
    /// The run exceeded its budget of instructions or time.
    TimedOut,
    /// The executor cannot run this. The text names the instruction or the limit.
    Refused(String),
}

/// The `cudaError_t` that the host gets when a kernel traps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LaunchError {
    IllegalAddress = 700,
    Assert = 710,
    MisalignedAddress = 716,
    Other = 719,
}

impl Image {
    pub fn plain(bytes: Vec<u8>) -> Self {
        Self { bytes: Arc::new(bytes), ..Self::default() }
    }

    /// The bytes as an executor needs them, given where it placed each buffer.
    pub fn relocated(&self, ranges: &[Range<u64>]) -> Vec<u8> {
        let mut bytes = self.bytes.to_vec();
        for pointer in &self.pointers {
            let address = ranges[pointer.buffer].start.wrapping_add(pointer.offset);
            bytes[pointer.at..pointer.at + 8].copy_from_slice(&address.to_le_bytes());
        }
        bytes
    }

    /// The reverse of `relocated`: an aligned word that points into a buffer, or just past its
    /// end, is treated as a pointer.
    pub fn from_memory(mut bytes: Vec<u8>, ranges: &[Range<u64>]) -> Self {
        let lowest = ranges.iter().map(|range| range.start).filter(|&start| start != 0).min();
        let highest = ranges.iter().map(|range| range.end).max();
        let span = lowest.unwrap_or(1)..=highest.unwrap_or(0);
        let mut pointers = Vec::new();
        for (index, word) in bytes.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let address = u64::from_le_bytes(*word);
            if !span.contains(&address) {
                continue;
            }
            let inside = ranges.iter().position(|range| range.contains(&address));
            if let Some(buffer) = inside.or_else(|| ranges.iter().position(|p| p.end == address)) {
                let offset = address - ranges[buffer].start;
                pointers.push(Pointer { at: index * 8, buffer, offset });
                *word = [0; 8];
            }
        }
        Self { pointers, ..Self::plain(bytes) }
    }
}
