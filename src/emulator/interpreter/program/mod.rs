//! Decoded PTX: what the machine executes.

mod bulk;
mod mark;
mod matrix;
mod slow;
mod texture;

pub use bulk::*;
pub use mark::Mark;
pub use matrix::*;
pub use slow::*;
pub use texture::*;

pub use crate::emulator::semantics::{Pure, low_bits};

use crate::emulator::semantics::address::Layout;
use crate::findings::Site;
use std::ops::Range;
use std::sync::Arc;

/// A register's number within its function's frame.
pub type Reg = u32;
/// Always zero, so that a literal is an operand like any other.
pub const ZERO: Reg = 0;
/// The address of the frame's local memory.
pub const FRAME: Reg = 1;
/// Takes the results that nobody wants.
pub const SINK: Reg = 2;
pub const FIXED_REGISTERS: Reg = 3;

/// An index into `Program::sites`.
pub type SiteId = u32;
pub const NO_SITE: SiteId = 0;
pub const SITE_BITS: u32 = 24;
/// The widest access, and so the most alignment that any needs.
pub const WIDEST: u8 = 32;

#[derive(Default)]
pub struct Program {
    pub code: Vec<Instr>,
    /// One for each instruction.
    pub sources: Vec<Source>,
    /// The same, but only for a probe.
    pub texts: Vec<String>,
    pub sites: Vec<Site>,
    pub functions: Vec<Function>,
    /// The plan's buffers first, in its order.
    pub globals: Vec<Global>,
    pub shared: Vec<Shared>,
    /// The function of each of the plan's launches.
    pub kernels: Vec<usize>,
    /// The global at which the blocks of a cooperative launch meet.
    pub grid_workspace: Option<usize>,
    /// Some load or store is volatile.
    pub has_volatile: bool,
    /// Built with `-G`.
    pub is_debug: bool,
    pub layout: Layout,
}

/// Where an instruction came from.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub site: SiteId,
    /// The user's own C++: no inline assembly, no toolkit code.
    pub own: bool,
    /// One of the toolkit's function objects, such as `plus`.
    pub in_operator: bool,
    /// Part of a sequence that the compiler made of one operation: an access of an aggregate copy,
    /// which may move padding, or a shift of a wide integer, which may exceed the width.
    pub expanded: bool,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub body: Body,
    pub registers: usize,
    /// Those that it may read before it has written them.
    pub unwritten_registers: Range<usize>,
    pub frame_bytes: usize,
    pub frame_align: usize,
    pub params: Vec<Slot>,
    pub result: Option<Slot>,
    /// Its result is a scalar, and some path reaches its end with no `return`.
    pub may_omit_return: bool,
    /// The parts of the frame whose address is taken.
    pub locals: Vec<Range<usize>>,
    /// A kernel's parameters, as indices into `Program::globals`.
    pub kernel_params: Vec<usize>,
    /// The shared variables that it names, and the functions.
    pub shared: Vec<usize>,
    pub callees: Vec<usize>,
    pub most_threads: Option<u64>,
    pub has_fixed_block: bool,
    pub cluster: Option<[u32; 3]>,
    /// It is one of libcu++'s atomics on a value of this many bytes, at its first argument. Those
    /// work on the whole word around the value.
    pub narrow_atomic: Option<u8>,
}

#[derive(Default)]
pub enum Body {
    At(u32),
    Builtin(Builtin),
    Refused(String),
    #[default]
    Undecoded,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    Printf,
    AssertFail,
    Malloc,
    Free,
    Mark(Mark),
}

/// Bytes of a frame.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
}

pub struct Global {
    pub name: String,
    /// The alignment that its declaration promises.
    pub align: u8,
    pub kind: GlobalKind,
    pub size: usize,
    /// The rest is zero.
    pub start: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GlobalKind {
    Writable,
    /// A string: in global memory, but not to be written.
    Literal,
    Constant,
    Parameter,
}

pub struct Shared {
    pub name: String,
    /// As in `Global`.
    pub align: u8,
    pub kind: SharedKind,
    /// How far it lies past the usual start in its slot, to be apart from the others in its low bits.
    pub lead: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SharedKind {
    Static(usize),
    Dynamic,
    /// What the system sets aside in each block, for cooperative groups.
    Reserved,
}

/// Its value is the register's plus `plus`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Operand {
    pub reg: Reg,
    pub plus: u64,
}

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
    /// A plain load of one value.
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
pub struct Access {
    pub address: Operand,
    pub space: Space,
    /// Of one element, and of all together.
    pub element: u8,
    pub size: u8,
    /// The compiler may widen a load past the bytes that it needs.
    pub needed: u8,
    pub order: Order,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Window {
    Global,
    Shared,
    /// The shared memory of any block of the cluster.
    Cluster,
    Local,
    Constant,
    Parameter,
}

#[derive(Clone, Copy, Default)]
pub struct Order {
    pub strength: Strength,
    pub scope: Scope,
    pub acquire: bool,
    pub release: bool,
}

/// Which accesses a fence orders.
#[derive(Clone, Copy)]
pub enum Fence {
    All(Order),
    /// `.sync_restrict`
    OfSharedMemory(Order),
    /// `.mbarrier_init`
    OfBarrierInit,
    /// Between threads and bulk copies or `wgmma`, in this space or in both.
    AsyncProxy(Space),
    ReleaseTensorMap,
    AcquireTensorMap,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Strength {
    #[default]
    Plain,
    Volatile,
    Atomic,
}

/// The narrowest first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Scope {
    Block,
    Cluster,
    #[default]
    Device,
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Cluster(usize),
    Clusters(usize),
    InCluster(usize),
    ClusterSize(usize),
    Rank,
    Ranks,
    HasClusters,
    Lane,
    Warp,
    /// The lanes below, at and above this one.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    Processor,
    Launch,
    Clock,
    DynamicSharedSize,
    TotalSharedSize,
}

impl Program {
    /// Those that are known.
    pub fn sites_of(&self, sites: impl IntoIterator<Item = SiteId>) -> Vec<Site> {
        let known = sites.into_iter().filter(|&site| site != NO_SITE);
        known.map(|site| self.sites[site as usize].clone()).collect()
    }
}

impl Function {
    /// Its first instruction, or why it cannot run.
    pub fn entry(&self) -> Result<usize, &str> {
        match &self.body {
            Body::At(entry) => Ok(*entry as usize),
            Body::Refused(what) => Err(what),
            Body::Builtin(_) | Body::Undecoded => Err("a kernel with no body"),
        }
    }
}

impl Access {
    /// A plain access to one value, at an address that is given apart.
    pub fn generic(size: u8) -> Self {
        let (address, order) = (Operand::default(), Order::default());
        Self { address, space: Space::Generic, element: size, size, needed: size, order }
    }

    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.order.strength == Strength::Plain
    }

    pub fn within(space: Space, size: u8) -> Self {
        Self { space, ..Self::generic(size) }
    }
}

impl SharedKind {
    pub fn bytes(self, dynamic: u32) -> u64 {
        match self {
            Self::Static(size) => size as u64,
            Self::Dynamic => dynamic.into(),
            Self::Reserved => 1024,
        }
    }
}

impl Special {
    /// What a thread's clock gains between two readings.
    pub const CLOCK_STEP: u64 = 1 << 12;
    /// How many multiprocessors the machine claims to have.
    pub const PROCESSORS: u32 = 128;
}

impl Operand {
    pub fn register(reg: Reg) -> Self {
        Self { reg, plus: 0 }
    }

    pub fn constant(value: u64) -> Self {
        Self { reg: ZERO, plus: value }
    }

    pub fn offset(self, by: u64) -> Self {
        Self { plus: self.plus.wrapping_add(by), ..self }
    }
}
