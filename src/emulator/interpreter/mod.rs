//! The PTX interpreter: runs a launch plan on the CPU and, in a checked run, looks for races and
//! undefined behaviour as it goes.
//!
//! `decode` turns PTX into a `program`, `machine` executes it, and `check` keeps the shadow state
//! and the findings. `run` has the entry points.

mod check;
mod decode;
mod limits;
mod machine;
mod probing;
mod program;
mod results;
#[cfg(test)]
mod robustness;
mod run;
mod schedules;
mod settings;
mod unused_loads;

pub use check::{Footprint, Use, launch_races};
pub use limits::GLOBAL_BYTES;
pub use probing::Probing;
pub use results::{Deadlock, Extent, InvalidAccesses, Overrun, Run, UnspecifiedBehaviour};
pub use run::{footprint, run, run_past_invalid_accesses};
pub use settings::{FastPathThresholds, Settings};
