//! The instructions that the inner loop hands to its slow path.

use super::{
    Access, Bulk, Fence, Matrix, Mbarrier, Operand, Pure, Queue, Reg, SignalledStore, Space,
    Texturing, Window,
};
pub use crate::emulator::semantics::warp::{Shuffle, Vote};
use std::sync::Arc;

/// An instruction that is rare or large, and so is boxed.
pub enum Slow {
    /// A pure instruction that has four operands or uses the carry flag.
    Compute {
        dst: Reg,
        pure: Arc<Pure>,
        src: [Operand; 4],
    },
    Pack {
        dst: Reg,
        parts: Vec<Operand>,
        bits: u32,
    },
    Unpack {
        parts: Vec<Reg>,
        src: Operand,
        bits: u32,
    },
    IsSpace {
        dst: Reg,
        address: Operand,
        window: Window,
    },
    /// Converts a 32-bit address, which LLVM uses for local and constant memory, to a generic one.
    WidenAddress {
        dst: Reg,
        src: Operand,
        window: Window,
    },
    /// Checks that an operand is defined. The hardware reads it, although the interpreter has no
    /// use for it.
    RequireDefined {
        src: Operand,
        mask: u64,
    },
    Atomic(Atomic),
    Fence(Fence),
    /// `cp.async`: `filled` of `to.size` bytes come from `from`, and the rest are zero.
    Copy {
        to: Access,
        from: Access,
        filled: Operand,
    },
    /// `commit_group`: closes a group of this thread's asynchronous operations.
    Commit(Queue),
    /// `wait_group`: waits for all groups but the latest `left`.
    Await {
        queue: Queue,
        left: usize,
        /// Waits only until their sources have been read.
        reads_only: bool,
    },
    Bulk(Bulk),
    SignalledStore(SignalledStore),
    /// Zeroes `size` bytes (`st.bulk`), or makes them undefined (`discard`).
    Clear {
        to: Access,
        size: Operand,
        discards: bool,
    },
    /// An output of inline assembly that a predicate may leave unwritten. C++ treats it as assigned.
    AsmOutput {
        dst: Reg,
    },
    /// Passes the previous instruction's result to the probe.
    ProbeResult {
        dst: Reg,
        size: u8,
    },
    Mbarrier(Mbarrier),
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    /// `mapa`, or with no `rank`, `getctarank`.
    MapClusterAddress {
        dst: Reg,
        address: Operand,
        space: Space,
        rank: Option<Operand>,
    },
    Matrix(Matrix),
    Texturing(Texturing),
    /// Waits for the kernel that this launch depends on.
    AwaitLaunch,
    /// Lets a launch that depends on this one begin.
    ReleaseLaunch,
    Alloca {
        dst: Reg,
        size: Operand,
        align: usize,
    },
    StackSave {
        dst: Reg,
    },
    StackRestore {
        src: Operand,
    },
    Collective(Collective),
    ActiveMask {
        dst: Reg,
    },
    Barrier(Barrier),
    Nothing,
    Exit,
    Trap,
    /// Follows a function's last instruction.
    FellOff,
    /// Stands for PTX that the interpreter does not support, which this text names.
    Refuse(String),
}

pub struct Atomic {
    pub access: Access,
    /// The destination and two operands of each element.
    pub elements: Vec<(Reg, [Operand; 2])>,
    pub update: Update,
    /// Whether the operation makes a stale read before it harmless, as compare-and-swap and `max` do.
    pub rechecks: bool,
    /// Whether several such operations leave the same value in any order.
    pub commutes: bool,
}

pub enum Update {
    Exchange,
    /// Compares and swaps all elements as one value.
    CompareAndSwap,
    Apply {
        global: Arc<Pure>,
        shared: Arc<Pure>,
    },
}

/// An instruction that the lanes in `mask` execute together.
pub struct Collective {
    pub kind: CollectiveKind,
    pub mask: Operand,
    pub dst: Reg,
    pub predicate: Reg,
    pub src: [Operand; 3],
}

pub enum CollectiveKind {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    Match { all: bool, bits: u32 },
    Reduce(Arc<Pure>),
    Elect,
}

pub struct Barrier {
    pub number: Operand,
    pub threads: Option<Operand>,
    pub waits: bool,
    /// Whether every thread must arrive at this same instruction.
    pub aligned: bool,
    pub reduction: Option<(Vote, Reg, Operand)>,
}

impl Atomic {
    pub const MAX_ELEMENTS: usize = 8;
}
