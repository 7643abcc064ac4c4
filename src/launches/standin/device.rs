//! The one device that programs see. It is the same on every machine, so that a run is too.

use crate::ptx::{Arch, Limits};
use crate::shrink::case::launch_file::MAX_MEMORY;

const KILOHERTZ: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Device {
    pub arch: Arch,
    pub multiprocessors: u32,
    /// The toolkit's major version, on which some error codes depend.
    pub release: u32,
}

impl Device {
    pub const MEMORY_BYTES: u64 = MAX_MEMORY as u64;

    /// Each attribute's name after `CU_DEVICE_ATTRIBUTE_`, with its value. All others are 0.
    pub fn attributes(self) -> Vec<(&'static str, u64)> {
        let (limits, number) = (self.arch.limits(), u64::from(self.arch.number));
        let ([block_x, block_y, block_z], [grid_x, grid_y, grid_z]) =
            (Limits::BLOCK.map(u64::from), Limits::GRID.map(u64::from));
        let has_l2_policies = u64::from(number >= 80);
        let numbers = [
            ("COMPUTE_CAPABILITY_MAJOR", number / 10),
            ("COMPUTE_CAPABILITY_MINOR", number % 10),
            ("MULTIPROCESSOR_COUNT", self.multiprocessors.into()),
            ("WARP_SIZE", 32),
            ("MAX_THREADS_PER_BLOCK", Limits::THREADS_PER_BLOCK),
            ("MAX_BLOCK_DIM_X", block_x),
            ("MAX_BLOCK_DIM_Y", block_y),
            ("MAX_BLOCK_DIM_Z", block_z),
            ("MAX_GRID_DIM_X", grid_x),
            ("MAX_GRID_DIM_Y", grid_y),
            ("MAX_GRID_DIM_Z", grid_z),
            ("MAX_PITCH", i32::MAX as u64),
            ("MAX_THREADS_PER_MULTIPROCESSOR", limits.threads_per_multiprocessor),
            ("MAX_BLOCKS_PER_MULTIPROCESSOR", limits.blocks_per_multiprocessor),
            ("MAX_SHARED_MEMORY_PER_BLOCK", Limits::SHARED_WITHOUT_OPT_IN),
            ("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", limits.shared_per_block),
            (
                "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
                limits.shared_per_block + limits.reserved_per_block,
            ),
            ("RESERVED_SHARED_MEMORY_PER_BLOCK", limits.reserved_per_block),
            ("MAX_REGISTERS_PER_BLOCK", Limits::REGISTERS_PER_BLOCK),
            ("MAX_REGISTERS_PER_MULTIPROCESSOR", Limits::REGISTERS_PER_BLOCK),
            ("TOTAL_CONSTANT_MEMORY", 64 << 10),
            ("L2_CACHE_SIZE", 4 << 20),
            ("MAX_PERSISTING_L2_CACHE_SIZE", has_l2_policies << 21),
            ("MAX_ACCESS_POLICY_WINDOW_SIZE", has_l2_policies << 27),
            ("CLOCK_RATE", KILOHERTZ),
            ("MEMORY_CLOCK_RATE", KILOHERTZ),
            ("GLOBAL_MEMORY_BUS_WIDTH", 128),
            ("CLUSTER_LAUNCH", u64::from(number >= 90)),
            ("TENSOR_MAP_ACCESS_SUPPORTED", u64::from(number >= 90)),
            ("TEXTURE_ALIGNMENT", 512),
            ("SURFACE_ALIGNMENT", 512),
            ("TEXTURE_PITCH_ALIGNMENT", 32),
            ("MAXIMUM_TEXTURE1D_WIDTH", 1 << 17),
            ("MAXIMUM_TEXTURE1D_LINEAR_WIDTH", 1 << 28),
            ("MAXIMUM_TEXTURE2D_WIDTH", 1 << 17),
            ("MAXIMUM_TEXTURE2D_HEIGHT", 1 << 16),
            ("MAXIMUM_TEXTURE3D_WIDTH", 1 << 14),
            ("MAXIMUM_TEXTURE3D_HEIGHT", 1 << 14),
            ("MAXIMUM_TEXTURE3D_DEPTH", 1 << 14),
            ("ASYNC_ENGINE_COUNT", 2),
            ("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO", 2),
        ];
        let features = [
            "GPU_OVERLAP",
            "CONCURRENT_KERNELS",
            "CAN_MAP_HOST_MEMORY",
            "UNIFIED_ADDRESSING",
            "MANAGED_MEMORY",
            "CONCURRENT_MANAGED_ACCESS",
            "COOPERATIVE_LAUNCH",
            "STREAM_PRIORITIES_SUPPORTED",
            "GLOBAL_L1_CACHE_SUPPORTED",
            "LOCAL_L1_CACHE_SUPPORTED",
            "COMPUTE_PREEMPTION_SUPPORTED",
            "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
            "HOST_REGISTER_SUPPORTED",
            "MEMORY_POOLS_SUPPORTED",
            "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
            "GENERIC_COMPRESSION_SUPPORTED",
        ];
        numbers.into_iter().chain(features.map(|name| (name, 1))).collect()
    }
}
