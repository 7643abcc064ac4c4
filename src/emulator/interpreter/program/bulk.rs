//! Asynchronous bulk copies (`cp.async.bulk`), and the mbarriers that count their bytes.

use super::{Access, Operand, Pure, Reg, Scope, Space};
use std::sync::Arc;

/// The kinds of asynchronous operation. Each is committed and awaited in its own groups.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Copies,
    Bulk,
    Products,
}

/// A copy between shared memory and somewhere else.
pub struct Bulk {
    pub shared: Operand,
    pub far: OtherEnd,
    /// A copy into shared memory signals an mbarrier. A copy out of it is awaited by its group.
    pub completion: Option<Completion>,
    pub combination: Option<Combination>,
}

/// The other end of a bulk copy from its shared address.
pub enum OtherEnd {
    Flat {
        address: Operand,
        space: Space,
        size: Operand,
        /// How many bytes at the start and at the end are not read, and arrive with indeterminate
        /// values.
        ignored: [Operand; 2],
    },
    /// A box of a tensor. With `picks_rows` (`gather4`, `scatter4`), `corner` is a column and four
    /// rows.
    Tensor { map: Operand, corner: Vec<Operand>, picks_rows: bool },
}

/// The mbarrier that counts the bytes as they arrive.
pub struct Completion {
    pub barrier: Operand,
    /// A mask of the blocks that each get a copy, at the same offset.
    pub multicast: Option<Operand>,
}

/// The reduction that combines the stored data with the old contents.
pub enum Combination {
    /// An operation on elements of this many bytes.
    Typed(Arc<Pure>, u8),
    /// An operation such as `add`, whose element type comes from the tensor map.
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
    /// A count, a phase parity, or the state that an arrival returned.
    pub value: Operand,
    pub dst: Reg,
    /// Whether the operation has release or acquire semantics.
    pub orders: bool,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MbarrierStep {
    Begin,
    End,
    ExpectBytes,
    CompleteBytes,
    /// With `drops` (`arrive_drop`), later phases expect fewer arrivals.
    Arrive {
        drops: bool,
    },
    /// `cp.async.mbarrier.arrive`: signals the end of the thread's `cp.async` copies, and releases
    /// nothing else.
    ArriveAfterCopies,
    Test {
        by_parity: bool,
    },
}
