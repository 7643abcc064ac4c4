//! The happens-before relation between threads, tracked with vector clocks.

mod clock;
mod clock_set;
mod phases;
mod thread_clocks;

pub use clock::{forget_joins, live_clock_bytes};
pub use clock_set::{ClockSet, Ordering};
pub use phases::PhaseClocks;
pub use thread_clocks::{ScopedClocks, SyncClocks, SyncSnapshot, ThreadSync};
