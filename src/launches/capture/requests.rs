//! The requests of the capture hooks. Variants and fields are in the order in which
//! `kernels/capture/connection.h` numbers them and its callers send them.

use serde::Deserialize;

/// A `text` is the address of a C string. The reply is whether the hook should go on reporting the
/// current launch.
#[derive(Deserialize)]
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
    NvrtcCreated(NvrtcCreation),
    NvrtcCompiled {
        program: NvrtcHandle,
        count: u64,
        options: u64,
    },
    NvrtcCubinSize {
        program: NvrtcHandle,
        size: u64,
    },
    NvrtcCubin {
        program: NvrtcHandle,
        cubin: u64,
    },
    NvrtcPtx {
        program: NvrtcHandle,
        ptx: u64,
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

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub struct NvrtcHandle {
    pub process: u64,
    pub handle: u64,
}

/// The process, and then the arguments of `nvrtcCreateProgram`.
#[derive(Deserialize)]
pub struct NvrtcCreation {
    pub process: u64,
    pub out: u64,
    pub text: u64,
    pub name: u64,
    pub header_count: u64,
    pub headers: u64,
    pub header_names: u64,
}
