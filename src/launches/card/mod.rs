//! Watches an application on a GPU, through a hook that the driver loads. It records the launches that a
//! `Consumer` wants, with their memory, and tells it which of them may overlap.

mod graphs;
mod hooks;
mod memory;
mod modules;
mod order;
mod process;
mod recorded;
mod requests;
mod session;
mod snapshot;
mod watcher;

pub use hooks::{find_cupti, glibc_that_hides_nvrtc};
pub use modules::{Kernel, Module};
pub use recorded::{Consumer, Ending, Novelty, Options, Overlap, RecordedLaunch};
pub use session::Summary;
pub use watcher::Watcher;
