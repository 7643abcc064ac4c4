//! The interpreter's resource limits. A run that needs more is refused, with a message that names
//! the limit.

/// Buffers, variables and the heap together.
pub const GLOBAL_BYTES: u64 = 2 << 30;
pub const SHARED_BYTES: u64 = 228 << 10;
/// More than a GPU allows: a `-G` build of a CUTLASS GEMM has a frame of over 600 KiB.
pub const STACK_BYTES: usize = 1 << 20;
pub const CALL_DEPTH: usize = 4096;
/// Live local variables of one thread.
pub const LOCALS: usize = 1 << 20;
pub const REGISTERS: u64 = 1 << 20;
pub const BLOCK_THREADS: u64 = 1024;
/// A thread's id has 22 bits for its block's index.
pub const BLOCKS: u64 = (1 << 22) - 1;
/// Registers, stacks and shared memory of the blocks that run at the same time, unless they wait.
pub const RESIDENT_BYTES: usize = 2 << 30;
/// Registers and stacks of the threads that must wait for one another.
pub const STACKS_BYTES: usize = 8 << 30;
/// The history of accesses, fences and `__restrict__` annotations in one checked launch.
pub const HISTORY_BYTES: usize = 4 << 30;
/// A run times out if no block exits for this many steps, whatever its budget. This does not apply
/// to a run with a deadline.
pub const MAX_STEPS_WITHOUT_BLOCK_EXIT: u64 = 1 << 32;
/// Further output is dropped, as on a GPU.
pub const PRINTED_BYTES: usize = crate::emulator::semantics::printf::MAX_PRINTED_BYTES;
/// Beyond this many findings, only the first of each kind is kept.
pub const FINDINGS: usize = 100;
/// Beyond this many origins of undefined values, a finding gives only the line of the use.
pub const ORIGINS: usize = 1 << 20;

pub fn exceeded(what: &str, bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("more than {} KiB of {what}", bytes >> 10),
        mebibytes => format!("more than {mebibytes} MiB of {what}"),
    }
}
