//! Executes a decoded program. Each folder uses only those listed before it:
//!
//! - `state`: threads, warps, blocks and memory, with no execution.
//! - `checks`: the checks on values and addresses that a running thread makes.
//! - `memory`: bounds-checked reads and writes, reported to the checker.
//! - `instructions`: one file for each group of instructions.
//! - `execute`: the dispatch loops, for one thread and for a warp in lockstep.
//! - `schedule`: which thread of a block or cluster runs next.
//! - `grid`: launches, and their spread over the host's cores.

mod checks;
mod execute;
mod grid;
mod instructions;
mod memory;
mod schedule;
mod state;

pub use state::{Contents, ExecResult, Machine, Region, Schedule, Word};
