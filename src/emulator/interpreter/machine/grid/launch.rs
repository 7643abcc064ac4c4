//! Validates and runs one launch. The first clusters run in turn, which measures their cost, and the
//! rest run in parallel shards where that gives the same result.

use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Grid, Machine, Schedule, Word, refused, volume,
};
use crate::emulator::interpreter::program::{Program, SharedKind};
use crate::emulator::interpreter::results::Extent;
use crate::emulator::semantics::address;
use crate::ptx;

/// Of the variables that the kernel and its callees name.
fn static_shared_bytes(program: &Program, kernel: usize) -> u64 {
    let mut visited = vec![false; program.functions.len()];
    let mut sizes = vec![0; program.shared.len()];
    let mut pending = vec![kernel];
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut visited[index], true) {
            pending.extend(&program.functions[index].callees);
            for &object in &program.functions[index].shared {
                if let SharedKind::Static(size) = program.shared[object].kind {
                    sizes[object] = size as u64;
                }
            }
        }
    }
    sizes.into_iter().sum()
}

impl<'p, W: Word> Machine<'p, W> {
    pub fn launch(
        &mut self,
        number: usize,
        on_sequential: &mut dyn FnMut(&Self, u64),
    ) -> ExecResult<()> {
        let grid = self.prepare(number)?;
        self.reached = Extent { launch: number, blocks: 0, estimated_steps: None };
        let limit = self.max_blocks.filter(|_| grid.ranks() == 1).unwrap_or(u32::MAX);
        let (count, before) = (grid.clusters().min(limit), self.steps);
        let left = self.run_clusters(
            grid,
            0..count,
            before.saturating_add(self.fast_paths.steps_per_shard),
        )?;
        if left.is_empty() {
            return Ok(());
        }
        let steps_per_cluster = (self.steps - before) / (u64::from(count) - left.len() as u64);
        self.check_estimated_cost(grid, left.clone(), steps_per_cluster)?;
        if self.schedule != Schedule::Overtaking
            && self.run_in_shards(grid, left.clone(), steps_per_cluster)?
        {
            return Ok(());
        }
        on_sequential(
            self,
            self.steps.saturating_add(steps_per_cluster.saturating_mul(left.len() as u64)),
        );
        self.run_clusters(grid, left, u64::MAX).map(drop)
    }

    /// Checks the launch against the kernel and the limits, and passes the arguments.
    fn prepare(&mut self, number: usize) -> ExecResult<Grid<'p>> {
        let (launch, kernel) = (&self.plan.launches[number], self.program.kernels[number]);
        let function = &self.program.functions[kernel];
        let (blocks, threads) = (volume(launch.grid), volume(launch.block));
        let max_threads = function.max_threads.unwrap_or(u64::MAX).min(limits::BLOCK_THREADS);
        let shared_bytes =
            static_shared_bytes(self.program, kernel) + u64::from(launch.shared_bytes);
        let named = function.cluster.or(launch.grouping.cluster);
        let cluster = named.unwrap_or([1; 3]);
        let is_in_whole_clusters =
            launch.grid.iter().zip(cluster).all(|(side, part)| side.is_multiple_of(part));
        let problem = if blocks == 0 || threads == 0 {
            Some("no threads".into())
        } else if threads > max_threads {
            Some(format!("more than {max_threads} threads in a block"))
        } else if function.has_fixed_block && threads < max_threads {
            Some(format!("fewer than the {max_threads} threads that it needs in a block"))
        } else if blocks > limits::BLOCKS {
            Some(format!("more than {} blocks", limits::BLOCKS))
        } else if !is_in_whole_clusters || volume(cluster) > ptx::Limits::BLOCKS_PER_CLUSTER {
            Some(format!("a grid of {:?} in clusters of {cluster:?}", launch.grid))
        } else if volume(cluster) > 1
            && self.program.shared.len() > address::MAX_OBJECTS_IN_A_CLUSTER
        {
            Some(format!(
                "clusters, and more than {} shared variables",
                address::MAX_OBJECTS_IN_A_CLUSTER
            ))
        } else if shared_bytes > limits::SHARED_BYTES {
            Some(limits::exceeded("shared memory", limits::SHARED_BYTES))
        } else {
            None
        };
        if let Some(problem) = problem {
            return refused(format!(
                "a launch of `{}` with {problem}",
                ptx::names::readable(&launch.entry)
            ));
        }
        function.entry().or_else(refused)?;
        if launch.args.len() != function.kernel_params.len() {
            return refused("a launch with the wrong number of arguments");
        }
        for (&object, image) in function.kernel_params.iter().zip(&launch.args) {
            self.globals[object] = self.initial_region(object, image)?;
        }
        self.checker.begin_launch(launch.grid, launch.block, cluster);
        Ok(Grid {
            launch,
            number,
            kernel,
            threads: threads as u32,
            shared_bytes,
            cluster,
            has_clusters: named.is_some(),
        })
    }
}
