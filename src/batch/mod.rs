//! Many cases overnight, and a summary in the morning.
//!
//! Each case is the main job in a process of its own, so that it can harm no other and its memory
//! goes with it. All that is known of a case is in its record on disk. So a batch can be killed,
//! resumed, or split over machines that share only a folder.

mod attempt;
mod display;
mod folder;
mod groups;
mod manifest;
mod record;
mod runner;
mod schedule;
pub mod slurm;
mod stamp;
mod summary;

pub use folder::{Folder, Shard};
pub use manifest::{Entry, Settings, entries};
pub use runner::Runner;
pub use summary::Summary;
