//! Runs a command with no GPU. Its processes load a stand-in for NVIDIA's libcudart and libcuda,
//! which passes each call on to us. We hold the device's memory, and a `Backend` runs the kernels.

mod backend;
mod device;
mod dispatch;
mod graphs;
mod launching;
mod library;
mod memory;
mod modules;
mod operation;
mod process;
mod races;
mod record;
mod rejections;
mod requests;
mod session;
mod stdin;
mod submission;
mod transfers;
mod virtual_memory;
mod watch;

pub use backend::{Backend, Execution, Gap, PendingLaunch, RacingLaunch, SourceId};
pub use device::Device;
pub use library::{build as build_library, install};
pub use record::footprint_of;
pub use session::{Ended, Streams, run};
