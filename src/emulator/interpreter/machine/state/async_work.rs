//! A thread's outstanding asynchronous copies, and the kinds of asynchronous operation.

use super::location::ResolvedAddress;
use crate::emulator::interpreter::program::SiteId;
use std::collections::VecDeque;

/// Those of one thread. The times are its block's.
#[derive(Default)]
pub struct AsyncWork {
    /// For each queue, when its latest groups were closed, the oldest first.
    pub groups: [VecDeque<u32>; 3],
    pub pending: VecDeque<PendingCopy>,
    /// When and where it began its latest bulk store, until that has read its source.
    pub bulk_store: Option<(u32, SiteId)>,
}

/// What a block's agent works for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AsyncOperation {
    /// The sources of a thread's `cp.async`.
    CopyReads(u32),
    /// The tensor maps of a thread's bulk copies.
    MapReads(u32),
    /// The sources and the targets of a thread's bulk stores.
    BulkReads(u32),
    BulkWrites(u32),
    Warpgroup(u32),
    /// The bulk copies that signal the barrier at this address, and the single stores.
    BulkCopiesToBarrier(u64),
    StoresToBarrier(u64),
}

pub struct PendingCopy {
    pub began: u32,
    pub to: ResolvedAddress,
    pub bytes: [u8; 16],
    pub size: u8,
}
