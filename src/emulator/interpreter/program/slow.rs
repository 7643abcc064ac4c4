//! The instructions that the inner loop hands to its slow path.

use super::{
    Access, Bulk, Fence, Matrix, Mbarrier, Operand, Pure, Queue, Reg, SignalledStore, Space,
    Texturing, Window,
};
pub use crate::emulator::semantics::warp::{Shuffle, Vote};
use std::sync::Arc;

/// The instructions that need not be fast to reach.
pub enum Slow {
    /// Four operands, or the carry flag.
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
    /// Makes a generic address of one of 32 bits, as LLVM has for local and constant memory.
    WidenAddress {
        dst: Reg,
        src: Operand,
        window: Window,
    },
    /// An operand that has no effect here.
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
    /// Closes a group of this thread's asynchronous work.
    Commit(Queue),
    /// Waits for all groups but the `left` latest.
    Await {
        queue: Queue,
        left: usize,
        /// Only until their sources have been read.
        reads_only: bool,
    },
    Bulk(Bulk),
    SignalledStore(SignalledStore),
    /// Zeroes `size` bytes, or takes their value away.
    Clear {
        to: Access,
        size: Operand,
        discards: bool,
    },
    /// An output of inline assembly that a predicate may leave unwritten. C++ takes it as assigned.
    AsmOutput {
        dst: Reg,
    },
    /// Shows a probe the result of the instruction before it.
    Show {
        dst: Reg,
        size: u8,
    },
    Mbarrier(Mbarrier),
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    /// `mapa`, or with no `rank`, `getctarank`.
    Locate {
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
    Refuse(String),
}

pub struct Atomic {
    pub access: Access,
    /// The destination and two operands of each element.
    pub elements: Vec<(Reg, [Operand; 2])>,
    pub update: Update,
    /// It makes up for a stale read before it, as compare-and-swap and `max` do.
    pub rechecks: bool,
    /// Several of them leave the same value in any order.
    pub commutes: bool,
}

pub enum Update {
    Exchange,
    /// All elements as one value.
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
    /// Whether every thread must come to this very instruction.
    pub aligned: bool,
    pub reduction: Option<(Vote, Reg, Operand)>,
}

impl Atomic {
    pub const MOST_ELEMENTS: usize = 8;
}
