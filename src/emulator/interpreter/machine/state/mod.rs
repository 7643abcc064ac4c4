//! The state of the machine, from a word of memory up to the `Machine`. Nothing here executes instructions.

mod async_work;
mod barrier;
mod block;
mod cluster;
mod context;
mod grid;
mod location;
mod machine;
mod region;
mod row;
mod thread;
mod warp;
mod word;

pub use async_work::{AsyncOperation, AsyncWork, PendingCopy};
pub use barrier::{Arrival, NamedBarrier, PhaseBarrier};
pub use block::{Block, BlockContext};
pub use cluster::ClusterContext;
pub use context::{Pause, ThreadContext};
pub use grid::{Grid, Schedule, volume};
pub use location::{Bounds, ObjectOffset, ResolvedAddress};
pub use machine::{ExecResult, Machine, Shard, refused};
pub use region::{Contents, Page, Region};
pub use row::{Registers, Row};
pub use thread::{Frame, Local, LocalState, TIME_SLICE, Thread, Wait, WarpStacks};
pub use warp::Warp;
pub use word::{LOW_32_BITS, Word, byte_mask};
