//! Decoded PTX, in the form that the interpreter executes.

mod access;
mod bulk;
mod instr;
mod instrumentation;
mod matrix;
mod operand;
mod slow;
mod texture;

pub use access::*;
pub use bulk::*;
pub use instr::*;
pub use instrumentation::Mark;
pub use matrix::*;
pub use operand::*;
pub use slow::*;
pub use texture::*;

pub use crate::emulator::semantics::{Pure, low_bits};

use crate::emulator::semantics::address::Layout;
use crate::findings::Site;
use std::ops::Range;

/// An index into `Program::sites`.
pub type SiteId = u32;
pub const NO_SITE: SiteId = 0;
pub const SITE_BITS: u32 = 24;
#[derive(Default)]
pub struct Program {
    pub code: Vec<Instr>,
    /// The origin of each instruction.
    pub sources: Vec<Source>,
    /// The PTX text of each instruction. Empty unless the run has a probe.
    pub texts: Vec<String>,
    pub sites: Vec<Site>,
    pub functions: Vec<Function>,
    /// The objects in global memory. The plan's buffers come first, in the plan's order.
    pub globals: Vec<Global>,
    pub shared: Vec<Shared>,
    /// The function of each of the plan's launches.
    pub kernels: Vec<usize>,
    /// The global object that holds a cooperative launch's grid barrier.
    pub grid_workspace: Option<usize>,
    /// Whether any load or store is volatile.
    pub has_volatile: bool,
    /// Built with `-G`.
    pub is_debug: bool,
    pub layout: Layout,
}

/// Where an instruction came from.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub site: SiteId,
    /// Whether it comes from the user's own C++, not from inline assembly or the toolkit's code.
    pub own: bool,
    /// Whether it is in one of the toolkit's function objects, such as `plus`.
    pub in_template_header: bool,
    /// Whether it is part of a sequence that the compiler expanded from one operation: an aggregate
    /// copy, which may move padding, or a shift of a wide integer, whose parts may shift by more
    /// than their width.
    pub expanded: bool,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub body: Body,
    pub registers: usize,
    /// The registers that the function may read before it has written them.
    pub unwritten_registers: Range<usize>,
    pub frame_bytes: usize,
    pub frame_align: usize,
    pub params: Vec<Slot>,
    pub result: Option<Slot>,
    /// Whether the result is a scalar and some path reaches the function's end with no `return`.
    pub may_omit_return: bool,
    /// The parts of the frame whose address is taken.
    pub locals: Vec<Range<usize>>,
    /// A kernel's parameters, as indices into `Program::globals`.
    pub kernel_params: Vec<usize>,
    /// The shared variables and the functions that the body refers to.
    pub shared: Vec<usize>,
    pub callees: Vec<usize>,
    pub max_threads: Option<u64>,
    pub has_fixed_block: bool,
    pub cluster: Option<[u32; 3]>,
    /// Set if this is one of libcu++'s atomics on a value of this many bytes, at its first
    /// argument. Those access the whole word around the value.
    pub narrow_atomic: Option<u8>,
}

#[derive(Default)]
pub enum Body {
    /// The index of the first instruction.
    At(u32),
    Builtin(Builtin),
    /// The function cannot be interpreted, for this reason.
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
    /// `cudaGraphSetConditional`. A condition's handle is the address of its value.
    SetCondition,
    Mark(Mark),
}

pub struct Global {
    pub name: String,
    /// The declared alignment.
    pub align: u8,
    pub kind: GlobalKind,
    pub size: usize,
    /// The first bytes of the initial contents. The rest is zero.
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
    /// The declared alignment.
    pub align: u8,
    pub kind: SharedKind,
    /// The variable's offset from the usual start in its slot. This keeps variables apart in the
    /// low address bits, which are all that a matrix descriptor holds.
    pub lead: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SharedKind {
    Static(usize),
    Dynamic,
    /// The memory that the system reserves in each block for cooperative groups.
    Reserved,
}

impl Program {
    /// The source locations of these ids, skipping `NO_SITE`.
    pub fn sites_of(&self, sites: impl IntoIterator<Item = SiteId>) -> Vec<Site> {
        let known = sites.into_iter().filter(|&site| site != NO_SITE);
        known.map(|site| self.sites[site as usize].clone()).collect()
    }
}

impl Function {
    /// The index of the function's first instruction, or why it cannot run.
    pub fn entry(&self) -> Result<usize, &str> {
        match &self.body {
            Body::At(entry) => Ok(*entry as usize),
            Body::Refused(what) => Err(what),
            Body::Builtin(_) | Body::Undecoded => Err("a kernel with no body"),
        }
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
