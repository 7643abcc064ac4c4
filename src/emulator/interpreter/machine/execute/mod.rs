//! Fetches and dispatches instructions, for one thread at a time or for a warp in lockstep.

mod lockstep;
mod slow_path;
mod step;

pub use lockstep::LockstepGroup;
