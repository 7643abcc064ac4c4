//! What the watcher records, and who takes it.

use super::modules::Kernel;
use crate::launches::callers::Caller;
use crate::launches::placed::PlacedLaunch;
use crate::ptx::launch::Image;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// The application's processes call this at the same time, and wait meanwhile.
pub trait Consumer: Sync {
    /// Whether to be asked about each launch of this kernel. The others are only counted.
    fn selects(&self, kernel: &Kernel) -> bool;

    fn wants(&self, kernel: &Kernel, novelty: Novelty) -> bool;

    /// A launch that repeats an earlier one on the same memory is not given again.
    fn take(&self, launch: Arc<RecordedLaunch>) -> Result<()>;

    fn take_overlap(&self, overlap: Overlap);
}

pub struct Options {
    /// A larger allocation or array is recorded only in part.
    pub max_whole_bytes: u64,
    /// How much of such a one is kept after each pointer into it.
    pub reach: u64,
    pub max_bytes_per_launch: u64,
    /// Says what that limit is, after "more memory than".
    pub limit_name: &'static str,
    /// For storing: kernels that cannot be checked here are recorded too, and so are results.
    pub is_for_later: bool,
    /// How long the application may be held up to record launches that are repeats.
    pub time_for_repeats: Duration,
}

/// What is new about a launch. The most telling is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    Kernel,
    /// Its grid, block, scalar arguments or stream, or which of its pointers are equal.
    Shape,
    /// At most its addresses and its data.
    Repeat,
}

pub struct RecordedLaunch {
    /// Among all of the application's launches, from 1. A copy of an earlier launch has that one's.
    pub number: usize,
    pub kernel: Arc<Kernel>,
    pub placed: PlacedLaunch,
    /// The indices of the buffers that may be only a part of an array.
    pub cut: Vec<usize>,
    /// Each of its buffers is known to be one array of a pool, or a variable.
    pub has_array_bounds: bool,
    pub caller: Caller,
    pub novelty: Novelty,
    pub ending: Ending,
}

pub enum Ending {
    /// With the final contents of the buffers, if `Options::is_for_later`.
    Finished(Vec<Image>),
    /// The driver's name for the error.
    Refused(String),
    /// Says how, as in "the kernel trapped with ...".
    Failed(String),
}

/// Two launches that share memory, and of which the second may begin before the first has ended.
pub struct Overlap {
    pub launches: [Arc<RecordedLaunch>; 2],
    /// Otherwise they are in different streams, or in different branches of a graph.
    pub is_dependent: bool,
    /// The dependent launches between the two. They overlap only if each of these lets the next begin
    /// before it has itself waited.
    pub between: Vec<Arc<RecordedLaunch>>,
}

impl RecordedLaunch {
    /// The memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        let buffers = self.placed.plan.buffers.iter().map(|it| it.image.bytes.len());
        size_of::<Self>() + buffers.sum::<usize>()
    }
}
