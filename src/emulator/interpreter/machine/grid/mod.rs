//! Runs whole launches: starts their clusters in turn, or spreads them over the host's cores.

mod clusters;
mod launch;
mod plan;
mod shards;
mod stall;
