//! Chooses which thread of a block or a cluster runs next, and reports deadlocks.

mod block;
mod cluster;
mod deadlock;

pub use cluster::Cluster;
pub use deadlock::WaitSummary;
