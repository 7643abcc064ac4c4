//! Memory accesses and fences: their state space, size and ordering.

use super::operand::Operand;

/// The size of the widest access, and so the largest alignment that any needs.
pub const WIDEST: u8 = 32;

#[derive(Clone, Copy)]
pub struct Access {
    pub address: Operand,
    pub space: Space,
    /// The sizes in bytes of one element and of the whole access.
    pub element: u8,
    pub size: u8,
    /// The bytes that the program uses. The compiler may widen a load beyond them.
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

/// A state space's window in the generic address space, as `isspacep` and `cvta` name it.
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
    /// `fence.proxy.async`: orders ordinary accesses with bulk copies or `wgmma`, in this space.
    /// `Generic` covers both global and shared memory.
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

/// Ordered from the narrowest scope to the widest.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Scope {
    Block,
    Cluster,
    #[default]
    Device,
}

impl Access {
    /// A plain access to one value, whose address the caller supplies separately.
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
