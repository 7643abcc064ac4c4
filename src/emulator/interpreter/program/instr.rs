//! The instructions that the interpreter's inner loop executes itself.

use super::{Access, Operand, Pure, Reg, Slot, Slow};
use std::sync::Arc;

pub enum Instr {
    Mov {
        dst: Reg,
        src: Operand,
    },
    Add32 {
        dst: Reg,
        a: Operand,
        b: Operand,
    },
    Add64 {
        dst: Reg,
        a: Operand,
        b: Operand,
    },
    Compute {
        dst: Reg,
        pure: Arc<Pure>,
        src: [Operand; 3],
    },
    Jump {
        target: u32,
    },
    Branch {
        predicate: Reg,
        when: bool,
        target: u32,
    },
    LoadFrame {
        dst: Reg,
        offset: u32,
        size: u8,
        signed: bool,
    },
    StoreFrame {
        src: Operand,
        offset: u32,
        size: u8,
    },
    Load {
        access: Access,
        dst: Box<[Reg]>,
        signed: bool,
    },
    /// A non-volatile, non-atomic load of one value.
    LoadOne {
        access: Access,
        dst: Reg,
        signed: bool,
    },
    Store {
        access: Access,
        src: Box<[Operand]>,
    },
    Special {
        dst: Reg,
        which: Special,
    },
    JumpTable {
        index: Operand,
        targets: Vec<u32>,
    },
    Call(Box<Call>),
    Return,
    Slow(Box<Slow>),
}

pub struct Call {
    pub target: Operand,
    pub args: Vec<Slot>,
    pub result: Option<Slot>,
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Cluster(usize),
    Clusters(usize),
    /// `%cluster_ctaid`
    InCluster(usize),
    ClusterSize(usize),
    Rank,
    Ranks,
    HasClusters,
    Lane,
    Warp,
    /// `%lanemask_*`: whether the mask has the lanes below this one, this lane, and the lanes above it.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    /// `%smid`
    Processor,
    /// `%gridid`
    Launch,
    Clock,
    DynamicSharedSize,
    TotalSharedSize,
}

impl Special {
    /// How far a thread's clock advances between two readings.
    pub const CLOCK_STEP: u64 = 1 << 12;
    /// How many multiprocessors the machine claims to have.
    pub const PROCESSORS: u32 = 128;
}
