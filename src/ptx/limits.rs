//! What each architecture allows. The figures are those of the CUDA programming guide's table, and
//! of CCCL's `arch_traits.h`.

use super::Arch;

const KIB: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub threads_per_multiprocessor: u64,
    pub blocks_per_multiprocessor: u64,
    /// Static and dynamic shared memory together, once the kernel has opted in.
    pub shared_per_block: u64,
    /// The shared memory that the system reserves in addition.
    pub reserved_per_block: u64,
    pub static_shared: u64,
}

impl Limits {
    pub const BLOCK: [u32; 3] = [1024, 1024, 64];
    pub const GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
    pub const THREADS_PER_BLOCK: u64 = 1024;
    pub const SHARED_WITHOUT_OPT_IN: u64 = 48 * KIB;
    pub const PARAMETER_BYTES: u64 = 32764;
    /// A kernel must opt in to exceed `PORTABLE_BLOCKS_PER_CLUSTER`.
    pub const BLOCKS_PER_CLUSTER: u64 = 16;
    pub const PORTABLE_BLOCKS_PER_CLUSTER: u32 = 8;
    pub const REGISTERS_PER_BLOCK: u64 = 64 * KIB;
    pub const REGISTERS_PER_THREAD: u64 = 255;

    /// The maximum threads per block at this many registers each. Registers are allocated in
    /// multiples of eight, and each quarter of a multiprocessor holds whole warps.
    pub fn threads_with(registers: u64) -> u64 {
        let per_warp = registers.max(1).next_multiple_of(8) * 32;
        (Self::REGISTERS_PER_BLOCK / 4 / per_warp * 4 * 32).min(Self::THREADS_PER_BLOCK)
    }
}

impl Arch {
    /// The multiprocessors of the largest card of this architecture.
    pub fn multiprocessors(self) -> u32 {
        match self.number {
            ..70 => 56,
            70..75 => 80,
            75 => 72,
            80 => 108,
            86 | 88 => 84,
            87 => 16,
            89 => 142,
            90 => 132,
            100 => 148,
            101 | 110 => 20,
            103 => 160,
            121 => 48,
            _ => 188,
        }
    }

    /// An architecture that is newer than the table gets the highest limits, so that no valid
    /// launch is reported.
    pub fn limits(self) -> Limits {
        let (threads, blocks, shared) = match self.number {
            ..70 => (2048, 32, 48),
            70..75 => (2048, 32, 96),
            75 => (1024, 16, 64),
            80 => (2048, 32, 163),
            86 | 88 => (1536, 16, 99),
            87 => (1536, 16, 163),
            89 | 120 | 121 => (1536, 24, 99),
            101 | 110 => (1536, 24, 227),
            _ => (2048, 32, 227),
        };
        Limits {
            threads_per_multiprocessor: threads,
            blocks_per_multiprocessor: blocks,
            shared_per_block: shared * KIB,
            reserved_per_block: if self.number >= 80 { KIB } else { 0 },
            static_shared: self.suffix.map_or(Limits::SHARED_WITHOUT_OPT_IN, |_| shared * KIB),
        }
    }
}

/// What a kernel needs, and what its launch asks for.
#[derive(Clone, Copy, Default)]
pub struct LaunchRequirements {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared: u64,
    pub static_shared: u64,
    pub parameter_bytes: u64,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u64>,
    /// The block size that the kernel requires, if it has `.reqntid`.
    pub exact_threads: Option<u64>,
    /// Registers per thread, if ptxas has reported them.
    pub registers: Option<u64>,
    /// The dynamic shared memory that the host has opted in to, where that is known.
    pub opted_in: Option<u64>,
    /// The host is known not to have opted in to clusters of more than the portable size.
    pub needs_portable_cluster: bool,
}

fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(KIB) {
        format!("{} KiB", bytes / KIB)
    } else {
        format!("{bytes} bytes")
    }
}

impl LaunchRequirements {
    pub fn threads(&self) -> u64 {
        self.block.into_iter().fold(1, |volume, side| volume.saturating_mul(side.into()))
    }

    /// How many of the launch's blocks one multiprocessor holds at once.
    pub fn blocks_per_multiprocessor(&self, arch: Arch) -> u64 {
        let (limits, threads) = (arch.limits(), self.threads().max(1).next_multiple_of(32));
        let shared = self
            .static_shared
            .saturating_add(self.dynamic_shared)
            .saturating_add(limits.reserved_per_block);
        let by_shared = (limits.shared_per_block + limits.reserved_per_block) / shared.max(1);
        let registers_per_warp = self.registers.unwrap_or(1).max(1).next_multiple_of(8) * 32;
        let by_registers = Limits::REGISTERS_PER_BLOCK / 4 / registers_per_warp * 4 * 32 / threads;
        let by_threads = limits.threads_per_multiprocessor / threads;
        limits.blocks_per_multiprocessor.min(by_threads).min(by_shared).min(by_registers)
    }

    pub fn cluster_violation(&self, arch: Arch) -> Option<String> {
        let cluster = self.cluster.filter(|&cluster| cluster != [1; 3])?;
        let blocks = cluster.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let max = if arch.number >= 90 { Limits::BLOCKS_PER_CLUSTER } else { 1 };
        if blocks > max {
            return Some(format!("asks for {blocks} blocks in a cluster, and {arch} allows {max}"));
        }
        if self.needs_portable_cluster && blocks > Limits::PORTABLE_BLOCKS_PER_CLUSTER.into() {
            return Some(format!(
                "asks for {blocks} blocks in a cluster, and {arch} allows {} unless cudaFuncSetAttribute \
                 sets cudaFuncAttributeNonPortableClusterSizeAllowed",
                Limits::PORTABLE_BLOCKS_PER_CLUSTER
            ));
        }
        let divides = self.grid.iter().zip(cluster).all(|(side, part)| side.is_multiple_of(part));
        (!divides).then(|| {
            format!("has a grid of {:?}, which is not whole clusters of {cluster:?}", self.grid)
        })
    }

    /// The limit of `arch` that this launch exceeds, as words that follow the launch's name.
    pub fn violation(&self, arch: Arch) -> Option<String> {
        let (limits, threads) = (arch.limits(), self.threads());
        let shared = self.static_shared.saturating_add(self.dynamic_shared);
        let exceeds =
            |extent: [u32; 3], max: [u32; 3]| extent.iter().zip(max).any(|it| *it.0 > it.1);
        let (asked, allowed) = if threads > Limits::THREADS_PER_BLOCK {
            (format!("{threads} threads in a block"), Limits::THREADS_PER_BLOCK.to_string())
        } else if exceeds(self.block, Limits::BLOCK) {
            (format!("a block of {:?}", self.block), format!("{:?}", Limits::BLOCK))
        } else if exceeds(self.grid, Limits::GRID) {
            (format!("a grid of {:?}", self.grid), format!("{:?}", Limits::GRID))
        } else if let Some(violation) = self.cluster_violation(arch) {
            return Some(violation);
        } else if shared > limits.shared_per_block {
            (format!("{} of shared memory", size(shared)), size(limits.shared_per_block))
        } else if self.static_shared > limits.static_shared {
            (
                format!("{} of static shared memory", size(self.static_shared)),
                size(limits.static_shared),
            )
        } else if let Some(max) = self.opted_in.filter(|&max| self.dynamic_shared > max) {
            let hint =
                "unless cudaFuncSetAttribute raises cudaFuncAttributeMaxDynamicSharedMemorySize";
            (
                format!("{} of dynamic shared memory", size(self.dynamic_shared)),
                format!("{} {hint}", size(max)),
            )
        } else if self.parameter_bytes > Limits::PARAMETER_BYTES {
            (format!("{} of parameters", size(self.parameter_bytes)), size(Limits::PARAMETER_BYTES))
        } else if let Some(exact) = self.exact_threads.filter(|&exact| threads != exact) {
            return Some(format!(
                "asks for {threads} threads in a block, and the kernel takes exactly {exact}"
            ));
        } else if let Some(max) = self.max_threads.filter(|&max| threads > max) {
            return Some(format!(
                "asks for {threads} threads in a block, and its `__launch_bounds__` allow {max}"
            ));
        } else {
            let each = self.registers.filter(|&each| threads > Limits::threads_with(each))?;
            let max = Limits::threads_with(each);
            (
                format!("{threads} threads of {each} registers each"),
                format!("{max} of those in a block"),
            )
        };
        Some(format!("asks for {asked}, and {arch} allows {allowed}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_that_of_the_toolkits_own_header() {
        let toolkit = header();
        let field = |body: &str, name: &str| {
            let pattern = regex::Regex::new(&format!(r"\.{name} += (\d+)")).unwrap();
            pattern.captures(body).map(|found| found[1].parse::<u64>().unwrap())
        };
        let mut count = 0;
        for body in toolkit.split("arch_traits_t arch_traits<arch_id::").skip(1) {
            let arch: Arch = body.split('>').next().unwrap().parse().unwrap();
            let ours = arch.limits();
            for (name, value) in [
                ("max_threads_per_multiprocessor", ours.threads_per_multiprocessor),
                ("max_blocks_per_multiprocessor", ours.blocks_per_multiprocessor),
                (
                    "max_shared_memory_per_multiprocessor",
                    (ours.shared_per_block + ours.reserved_per_block) / KIB,
                ),
            ] {
                if let Some(theirs) = field(body, name).filter(|_| arch.number >= 70) {
                    assert_eq!(value, theirs, "{name} of {arch}");
                    count += 1;
                }
            }
        }
        assert!(count >= 25);
    }

    fn header() -> String {
        use etcetera::BaseStrategy;
        let data = etcetera::choose_base_strategy().unwrap().data_dir();
        let path = "reduce/toolkits/13.2.51/nvidia/cu13/include/cccl/cuda/__device/arch_traits.h";
        std::fs::read_to_string(data.join(path)).expect("run scripts/test")
    }

    #[test]
    fn registers_bound_a_block() {
        assert_eq!([64, 65, 128, 168, 255].map(Limits::threads_with), [1024, 896, 512, 384, 256]);
    }
}
