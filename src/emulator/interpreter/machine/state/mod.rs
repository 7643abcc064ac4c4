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

pub use async_work::{Copies, Copy, Errand};
pub use barrier::{Arrival, Counter, Gathering};
pub use block::{Block, Commons};
pub use cluster::Neighbourhood;
pub use context::{Core, Pause};
pub use grid::{Grid, Schedule, volume};
pub use location::{Bounds, Place, Spot};
pub use machine::{Machine, Running, Share, refused};
pub use region::{Page, Region};
pub use row::{Registers, Row};
pub use thread::{Frame, Life, Local, SLICE, Stacks, Thread, Wait};
pub use warp::Warp;
pub use word::{LOW_32_BITS, Word, byte_mask};
