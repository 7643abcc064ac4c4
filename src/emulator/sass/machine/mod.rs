//! Runs launches one block after another, and a block's warps round-robin.

mod barrier;
mod collective;
mod control;
mod driver;
mod memory;
mod step;
mod warp;

use super::error::{RunError, RunResult, refused};
use super::layout::{self, LANES};
use super::module::{Module, address_of};
use crate::emulator::semantics::barrier::BARRIERS;
use crate::ptx::cubin::Kernel;
use crate::ptx::launch::probe::Probe;
use crate::ptx::launch::{Image, Launch, LaunchError, Plan};
use crate::support::cancel;
use barrier::NamedBarrier;
use memory::Memory;
use warp::Warp;

/// The instructions that a warp executes before the next warp runs.
const TIME_SLICE: usize = 256;

pub struct Machine<'a> {
    module: &'a Module<'a>,
    plan: &'a Plan,
    memory: Memory,
    printed: String,
    heap_bytes: u64,
    /// The instructions executed so far, summed over all threads.
    pub steps: u64,
    budget: u64,
    /// For each instruction, whether a lane has executed it.
    pub was_executed: Vec<bool>,
    pub probe: Option<Probe>,
    block: Block,
    cancellation: cancel::Token,
}

#[derive(Default)]
struct Block {
    /// The threads of all earlier blocks and launches.
    threads_before: u64,
    index: [u32; 3],
    size: [u32; 3],
    barriers: [NamedBarrier; BARRIERS],
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module<'a>, plan: &'a Plan, budget: u64) -> Self {
        let was_executed = vec![false; module.listing.lines.len()];
        let (memory, printed, block) = Default::default();
        let (heap_bytes, steps, probe) = (0, 0, None);
        Self {
            module,
            plan,
            memory,
            printed,
            heap_bytes,
            steps,
            budget,
            was_executed,
            probe,
            block,
            cancellation: cancel::token(),
        }
    }

    /// Runs every launch, and returns the final buffers and what was printed.
    pub fn run(&mut self) -> RunResult<(Vec<Image>, String)> {
        let (objects, ranges) = self.module.memory(self.plan)?;
        self.memory.objects = objects;
        for (buffer, range) in self.plan.buffers.iter().zip(&ranges) {
            let bytes = buffer.image.relocated(&ranges);
            self.memory.global_bytes(range.start, bytes.len())?.copy_from_slice(&bytes);
        }
        for launch in &self.plan.launches {
            let Some(kernel) = self.module.cubin.kernels.get(&launch.entry) else {
                return refused(format!("the cubin has no kernel `{}`", launch.entry));
            };
            if kernel.has_clusters || launch.grouping != Default::default() {
                return refused("clusters and cooperative launches are not simulated");
            }
            let args = launch.args.iter().map(|arg| arg.relocated(&ranges));
            self.fill_banks(kernel, launch, args)?;
            let [columns, rows, layers] = launch.grid;
            for index in (0..layers)
                .flat_map(|z| (0..rows).flat_map(move |y| (0..columns).map(move |x| [x, y, z])))
            {
                self.run_block(kernel, launch, index)?;
            }
        }
        let result = |range: &std::ops::Range<u64>| {
            let bytes =
                self.memory.global_bytes(range.start, (range.end - range.start) as usize)?;
            Ok(Image::from_memory(bytes.to_vec(), &ranges))
        };
        Ok((
            ranges.iter().map(result).collect::<RunResult<_>>()?,
            std::mem::take(&mut self.printed),
        ))
    }

    fn fill_banks(
        &mut self,
        kernel: &Kernel,
        launch: &Launch,
        args: impl Iterator<Item = Vec<u8>>,
    ) -> RunResult<()> {
        let cubin = &self.module.cubin;
        self.memory.banks = std::array::from_fn(|bank| {
            let name = format!(".nv.constant{bank}");
            cubin.data_named(&format!("{name}.{}", launch.entry)).or(cubin.data_named(&name))
        });
        let mut fields =
            self.module.driver_bank.fields(launch, self.memory.banks[3].map_or(0, address_of));
        self.memory.known_in_bank_0 =
            fields.iter().map(|(at, bytes)| *at..at + bytes.len()).collect();
        // A kernel with no parameters does not say where they would begin.
        self.memory
            .known_in_bank_0
            .extend((kernel.parameter_base != 0).then_some(kernel.parameter_base..usize::MAX));
        for (number, bytes) in args.enumerate() {
            let Some(offset) = kernel.parameters.get(&number) else {
                return refused(format!("the cubin does not place parameter {number}"));
            };
            fields.push((kernel.parameter_base + offset, bytes));
        }
        let Some(bank) = self.memory.banks[0] else {
            return refused("the kernel has no constant bank");
        };
        for (offset, bytes) in fields {
            self.memory
                .global_bytes(address_of(bank) + offset as u64, bytes.len())?
                .copy_from_slice(&bytes);
        }
        Ok(())
    }

    fn run_block(&mut self, kernel: &Kernel, launch: &Launch, index: [u32; 3]) -> RunResult<()> {
        let threads = launch.block.iter().product::<u32>() as usize;
        let threads_before =
            self.block.threads_before + u64::from(self.block.size.iter().product::<u32>());
        self.block = Block { threads_before, index, size: launch.block, ..Block::default() };
        let fixed = kernel.shared_bytes.max(layout::RESERVED_SHARED).next_multiple_of(16);
        self.memory.begin_block(threads, (fixed + u64::from(launch.shared_bytes)) as usize);
        let Some(start) = self.module.index_of(layout::CODE + kernel.start) else {
            return refused("the kernel has no code");
        };
        let warp = |first: usize| Warp::new(first, (threads - first).min(LANES), start);
        let mut warps = Vec::from_iter((0..threads).step_by(LANES).map(warp));
        while warps.iter().any(|warp| warp.live != 0) {
            let mut has_progressed = false;
            for warp in &mut warps {
                for _ in 0..TIME_SLICE {
                    if !warp.choose_group() {
                        break;
                    }
                    self.step(warp)?;
                    has_progressed = true;
                }
            }
            if self.steps > self.budget || self.cancellation.is_cancelled() {
                // ptxas puts a yield in each loop that polls memory.
                let has_later_blocks = index.map(|it| it + 1) != launch.grid;
                return match has_later_blocks && warps.iter().any(|warp| warp.has_yielded) {
                    true => refused("a block that may be waiting for a later one"),
                    false => Err(RunError::OverBudget),
                };
            }
            if !barrier::release_complete(&mut self.block.barriers, &mut warps) && !has_progressed {
                return Err(RunError::Trapped(
                    LaunchError::Other,
                    "its threads wait for one another for ever".into(),
                ));
            }
        }
        Ok(())
    }
}
