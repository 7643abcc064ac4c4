//! A fast path that executes each instruction once for all the lanes of a warp that have reached it.
//!
//! A lane leaves the lockstep group before anything whose order another thread could observe, such as
//! an atomic or a `printf`, and continues alone. So a race-free program gives the same bytes as it would
//! thread by thread. The group never reports a finding: a lane with an unusual operand falls back to
//! executing that instruction alone, with every check.

mod compute;
mod group;
mod locals;
mod memory;
mod run;

pub use group::LockstepGroup;
