//! The simulator's address space, and what the driver writes to constant bank 0.

use crate::emulator::semantics::address::SLOT_BITS;
use crate::ptx::launch::{DeviceLimits, Launch};

pub const LANES: usize = 32;
/// The convergence barriers of a warp, `B0` to `B15`.
pub const CONVERGENCE_BARRIERS: usize = 16;

/// The windows of the generic address space. Global objects lie above them, at the same addresses
/// as in the interpreter.
pub const SHARED_WINDOW: u64 = 1 << SLOT_BITS;
pub const LOCAL_WINDOW: u64 = (2 << SLOT_BITS) + 0xfd00_0000;
pub const WINDOW_BYTES: u64 = 1 << 24;
pub const CODE: u64 = 3 << SLOT_BITS;
/// The address of the first function that the driver provides. Add the index in `DRIVER_FUNCTIONS`.
pub const DRIVER_CODE: u64 = 4 << SLOT_BITS;
pub const DRIVER_FUNCTIONS: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];

/// The stack grows down from here.
pub const STACK_START: u64 = WINDOW_BYTES - 0x240;
pub const STACK_END: u64 = STACK_START - DeviceLimits::MAX_STACK;
/// The shared memory that the system reserves before a kernel's variables.
pub const RESERVED_SHARED: u64 = 0x400;

/// The offsets of the known fields of constant bank 0.
pub struct DriverBank {
    block: usize,
    grid: usize,
    shared_window: usize,
    local_window: usize,
    stack: usize,
    dynamic_shared: usize,
    /// The generic address of bank 3, which has the `__constant__` variables.
    constants: usize,
    /// The descriptor that memory accesses refer to. It holds a cache policy, which changes no value.
    descriptor: usize,
    /// The address of a cooperative launch's grid barrier. Any other launch has a null pointer.
    grid_workspace: usize,
}

const HOPPER: DriverBank = DriverBank {
    block: 0,
    grid: 0xc,
    shared_window: 0x18,
    local_window: 0x20,
    stack: 0x28,
    dynamic_shared: 0x2c,
    constants: 0xd0,
    descriptor: 0x208,
    grid_workspace: 0x6c,
};

const BLACKWELL: DriverBank = DriverBank {
    block: 0x360,
    grid: 0x370,
    shared_window: 0x2f0,
    local_window: 0x2f8,
    stack: 0x37c,
    dynamic_shared: 0x2ac,
    constants: 0x120,
    descriptor: 0x358,
    grid_workspace: 0x27c,
};

impl DriverBank {
    /// `None` for an architecture that is not simulated.
    pub fn of(architecture: u32) -> Option<&'static Self> {
        match architecture {
            90 => Some(&HOPPER),
            100 | 103 | 120 | 121 => Some(&BLACKWELL),
            _ => None,
        }
    }

    /// Each field's offset and bytes.
    pub fn fields(&self, launch: &Launch, constants: u64) -> Vec<(usize, Vec<u8>)> {
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
        vec![
            (self.block, words(&launch.block)),
            (self.grid, words(&launch.grid)),
            (self.shared_window, SHARED_WINDOW.to_le_bytes().into()),
            (self.local_window, LOCAL_WINDOW.to_le_bytes().into()),
            (self.stack, words(&[STACK_START as u32])),
            (self.dynamic_shared, words(&[launch.shared_bytes])),
            (self.constants, constants.to_le_bytes().into()),
            (self.descriptor, words(&[0, 0])),
            (self.grid_workspace, words(&[0, 0])),
        ]
    }
}
