//! `reduce batch`: reduces many cases, and groups those that show the same fault.
//!
//! Each case runs as a separate `reduce` process, so that it cannot harm the others and its memory
//! is freed when it ends. All the state of a case is in its record on disk. A batch can therefore
//! be killed, resumed, or split over machines that share only a folder.

mod attempt;
pub mod failure;
mod fingerprint;
mod folder;
mod groups;
mod manifest;
mod progress;
mod record;
mod runner;
mod schedule;
pub mod slurm;
mod summary;

pub use folder::{BatchFolder, Shard};
pub use manifest::{CaseSettings, read_cases};
pub use runner::Runner;
pub use summary::Summary;

/// The file that identifies a folder as the output of a batch.
const MARKER_FILE: &str = ".reduce-batch.json";
