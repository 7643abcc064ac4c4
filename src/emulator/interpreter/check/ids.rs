//! Identifies the threads, async agents and memory objects that the checker tracks.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Numbers its members in the order met.
pub type Interned<T> = IndexSet<T, FxBuildHasher>;

/// Something that memory belongs to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    Global(usize),
    /// Numbered through the blocks of a cluster.
    Shared(usize),
    Local,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub fn new(block: u32, in_block: u32) -> Self {
        Self(block << 10 | in_block)
    }

    pub fn block(self) -> u32 {
        self.0 >> 10
    }

    pub fn in_block(self) -> u32 {
        self.0 % 1024
    }

    pub fn warp(self) -> u32 {
        self.in_block() / 32
    }

    pub fn lane(self) -> usize {
        self.0 as usize % 32
    }

    /// Stands for the hardware that makes this thread's asynchronous copies. No launch has its block.
    pub fn copier(self) -> Self {
        Self(self.0 | !1023)
    }

    pub fn is_copier(self) -> bool {
        self == self.copier()
    }

    /// `None` if that would be a copier's.
    pub fn plus(self, count: usize) -> Option<Self> {
        Some(Self(self.0.checked_add(count.try_into().ok()?)?)).filter(|id| !id.is_copier())
    }

    pub fn after(self, first: Self) -> Option<usize> {
        Some(self.0.checked_sub(first.0)? as usize)
    }

    /// 0 within a warp, 1 within a block, and 2 beyond.
    #[inline(always)]
    pub fn distance(self, other: ThreadId) -> usize {
        let differing = self.0 ^ other.0;
        usize::from(differing >= 32) + usize::from(differing >= 1024)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum AgentKind {
    /// `cp.async` or `st.async`, which reach memory as threads do.
    Copy,
    BulkCopy,
    Wgmma,
    /// Reads the tensor maps of bulk copies.
    MapReader,
}

/// Who did something, and when by its block's time.
pub type Epoch = (ThreadId, u32);

/// Of the `index`th point of a grid or a block.
#[inline]
pub fn coordinate(index: u32, [x, y, _]: [u32; 3], axis: usize) -> u32 {
    match axis {
        0 if index < x => index,
        0 => index % x,
        1 => index / x % y,
        _ => index / x / y,
    }
}
