//! The requests of the stand-in runtime. Variants and fields are in the order in which
//! `kernels/recorder/requests.h` numbers them and its callers send them.

use super::memory::MemoryKind;
use super::races::SubmissionMode;
use super::rejections::CallKind;
use super::streams::Stream;
use crate::launches::channel::Channel;
use anyhow::Result;
use serde::Deserialize;

const MAX_CALLERS: u64 = 64;

/// Every address is one in the program's process, or one that `Allocate` returned.
#[derive(Deserialize)]
pub enum Request {
    /// The program has called something that the stand-in does not implement.
    Uncovered {
        what: RemoteText,
    },
    /// The reply is the address.
    Allocate {
        size: u64,
    },
    /// Kernels can now use this part of the host's memory.
    MapHostMemory {
        start: u64,
        size: u64,
        kind: MemoryKind,
    },
    /// `kind` is what the program's call is meant to free. The reply is the kind that was freed.
    Free {
        start: u64,
        kind: MemoryKind,
    },
    /// The reply is the `MemoryKind` of the address.
    ClassifyAddress {
        address: u64,
    },
    Copy(CopyRequest),
    Fill {
        to: u64,
        value: u64,
        size: u64,
    },
    /// `managed` is the host address of a managed variable, or else 0. The reply is the address.
    RegisterVariable {
        name: RemoteText,
        _size: u64,
        managed: u64,
    },
    /// Write the kernel's static shared memory and its maximum block size to `out`.
    DescribeKernel {
        name: RemoteText,
        out: u64,
    },
    Launch(LaunchRequest),
    Reset,
    SetLimit {
        size: u64,
        is_heap: bool,
    },
    /// Gives the stream of the launches, copies, fills and frees that follow.
    Submit {
        stream: Stream,
        mode: SubmissionMode,
        callers: CallStack,
        has_non_blocking_streams: bool,
    },
    Synchronise {
        call: SyncCall,
        stream: Stream,
        event: u64,
    },
    /// Write up to `capacity` ranges of pages to `list`. The reply is their number.
    ListWatchedPages {
        list: u64,
        capacity: u64,
        page_size: u64,
    },
    /// The host has had a page fault. The reply is whether the page was a watched one.
    HostAccess {
        address: u64,
        writes: bool,
        callers: CallStack,
        page_size: u64,
    },
    /// The reply is the index of the rejection.
    RejectLaunch(InvalidLaunch),
    ValidateTensorMap {
        address: u64,
    },
    /// The stand-in has failed a call. `why` is a C string. The reply is the index of the rejection.
    RejectCall {
        call: CallKind,
        why: u64,
        callers: CallStack,
    },
    /// The program has read the error of the rejection with this index.
    ErrorRead {
        index: u64,
    },
}

#[derive(Deserialize)]
pub struct CopyRequest {
    pub to: u64,
    pub from: u64,
    pub size: u64,
    /// The call's `cudaMemcpyKind` says that `to` is on the device.
    pub to_device: bool,
    pub from_device: bool,
}

#[derive(Deserialize)]
pub struct LaunchRequest {
    /// The kernel's PTX name.
    pub name: RemoteText,
    /// The address of an array with a pointer to each argument.
    pub arguments: u64,
    pub shared_bytes: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub packed_grouping: u64,
}

/// A launch whose grid, block or shared memory CUDA would reject.
#[derive(Deserialize)]
pub struct InvalidLaunch {
    pub name: RemoteText,
    pub max_shared_bytes: u64,
    pub shared_bytes: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

/// In `Await…` the host waits. In `WaitForEvent` a stream does.
#[derive(Deserialize)]
pub enum SyncCall {
    AwaitDevice,
    AwaitStream,
    AwaitEvent,
    RecordEvent,
    WaitForEvent,
}

/// A string in the program's memory.
#[derive(Deserialize)]
pub struct RemoteText {
    address: u64,
    length: u64,
}

impl RemoteText {
    pub fn read(&self, channel: &mut Channel) -> Result<String> {
        channel.read_text(self.address, self.length)
    }
}

/// An array of code addresses in the program's memory, the innermost call first.
#[derive(Deserialize)]
pub struct CallStack {
    address: u64,
    count: u64,
}

impl CallStack {
    pub fn read(&self, channel: &mut Channel) -> Result<Vec<u64>> {
        channel.read_words(self.address, self.count.min(MAX_CALLERS))
    }
}
