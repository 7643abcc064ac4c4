//! The requests of the capture hooks. Fields are in the order in which
//! `kernels/capture/launches.cpp` sends them.

use serde::Deserialize;

/// A `text` is the address of a C string. The reply is whether the hook should go on reporting the
/// current launch.
#[derive(Deserialize, strum::VariantNames)]
pub enum Request {
    /// CUPTI cannot watch this process.
    Unwatchable {
        text: u64,
    },
    /// The process does something that is not recorded.
    Omission {
        text: u64,
    },
    /// A kernel is about to be launched. `symbol` is a C string.
    Announce {
        symbol: u64,
    },
    ModuleLoaded {
        cubin: u64,
        size: u64,
    },
    BeforeLaunch(LaunchRequest),
    /// `error` is the name of the driver's error, or null.
    AfterLaunch {
        error: u64,
        was_refused: bool,
    },
    PtxLoaded {
        text: u64,
    },
}

#[derive(Deserialize)]
pub struct LaunchRequest {
    /// A C string that says why the launch cannot be recorded, or null.
    pub obstacle: u64,
    /// Seven words: the grid, the block and the dynamic shared memory.
    pub shape: u64,
    /// An array with an address and a size for each argument.
    pub arguments: u64,
    pub argument_words: u64,
    /// The text of `/proc/self/maps`.
    pub maps: u64,
    pub card_name: u64,
    pub architecture: u32,
    pub packed_grouping: u64,
    pub heap_bytes: u64,
    pub stack_bytes: u64,
}
