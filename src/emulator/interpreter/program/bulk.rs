//! Asynchronous copies in bulk, and the barriers in memory that count their bytes.

use super::{Access, Operand, Pure, Reg, Scope, Space};
use std::sync::Arc;

/// Each kind of asynchronous work is awaited in groups of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Copies,
    Bulk,
    Products,
}

/// A copy between shared memory and somewhere else.
pub struct Bulk {
    pub shared: Operand,
    pub far: Far,
    /// A load has one, and a store is awaited by its group.
    pub completion: Option<Completion>,
    pub combination: Option<Combination>,
}

pub enum Far {
    Flat {
        address: Operand,
        space: Space,
        size: Operand,
        /// How many bytes at its start and at its end are not read, and land as indeterminate.
        ignored: [Operand; 2],
    },
    /// With `picks_rows`, the corner is a column and four rows.
    Tensor { map: Operand, corner: Vec<Operand>, picks_rows: bool },
}

/// The barrier that counts the bytes as they land.
pub struct Completion {
    pub barrier: Operand,
    /// A bit for each block that gets a copy, at the same place.
    pub multicast: Option<Operand>,
}

/// How what is stored is combined with what was there.
pub enum Combination {
    /// On elements of this many bytes.
    Typed(Arc<Pure>, u8),
    /// Such as `add`, in the type of the tensor map.
    Named(String),
}

/// `st.async` and `red.async`, to a block of the cluster.
pub struct SignalledStore {
    pub access: Access,
    pub src: Vec<Operand>,
    pub update: Option<Arc<Pure>>,
    pub completion: Completion,
}

pub struct Mbarrier {
    pub step: MbarrierStep,
    pub access: Access,
    /// A count, a parity or a token.
    pub value: Operand,
    pub dst: Reg,
    /// It releases or acquires.
    pub orders: bool,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MbarrierStep {
    Begin,
    End,
    ExpectBytes,
    CompleteBytes,
    /// Later phases do without an arrival that `drops` out.
    Arrive {
        drops: bool,
    },
    /// It stands for the end of the thread's `cp.async` copies, and releases nothing else.
    ArriveAfterCopies,
    Test {
        by_parity: bool,
    },
}
