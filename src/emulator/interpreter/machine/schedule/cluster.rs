//! Schedules the blocks of one cluster, which run together and can access each other's shared memory.

use super::deadlock::WaitSummary;
use crate::emulator::interpreter::check::coordinate;
use crate::emulator::interpreter::machine::state::{
    Block, ClusterContext, ExecResult, Grid, Machine, PhaseBarrier, Region, Schedule, Word,
};
use crate::emulator::interpreter::program::{NO_SITE, Program};
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

/// Rounds in which threads do nothing but look at barriers, before they count as stuck. A program
/// may try one a few times and then give up.
const MAX_IDLE_ROUNDS: u32 = 512;

pub struct Cluster<'p, W> {
    pub blocks: Vec<Block<'p, W>>,
    pub context: ClusterContext<W>,
}

impl<'p, W: Word> Cluster<'p, W> {
    pub fn new(program: &Program, grid: Grid<'p>, index: u32) -> Self {
        let extent @ [width, height, _] = grid.launch.grid;
        let clusters = [0, 1, 2].map(|axis| extent[axis] / grid.cluster[axis]);
        let block = |rank: usize| {
            let [x, y, z] = [0, 1, 2].map(|axis| {
                coordinate(index, clusters, axis) * grid.cluster[axis]
                    + coordinate(rank as u32, grid.cluster, axis)
            });
            Block::new(grid, x + width * (y + height * z), (index, rank))
        };
        let shared = (0..grid.ranks()).flat_map(|_| &program.shared).map(|shared| {
            let mut region =
                Region::unwritten(shared.kind.bytes(grid.launch.shared_bytes) as usize);
            region.align = shared.align;
            region
        });
        let barrier = PhaseBarrier::new(grid.threads * grid.ranks() as u32, NO_SITE);
        let context =
            ClusterContext { shared: shared.collect(), barrier, ..ClusterContext::default() };
        Self { blocks: (0..grid.ranks()).map(block).collect(), context }
    }

    pub fn has_ended(&self) -> bool {
        self.context.ended.count_ones() as usize == self.blocks.len()
    }

    fn with_block<T>(&mut self, rank: usize, work: impl FnOnce(&mut Block<'p, W>) -> T) -> T {
        let block = &mut self.blocks[rank];
        std::mem::swap(&mut block.context.cluster, &mut self.context);
        let result = work(block);
        std::mem::swap(&mut block.context.cluster, &mut self.context);
        result
    }

    pub fn run_until_signal(&mut self, machine: &mut Machine<'p, W>) -> ExecResult<()> {
        (0..self.blocks.len())
            .try_for_each(|rank| self.with_block(rank, |block| block.run_until_signal(machine)))
    }

    /// As `Block::run`. It goes on for as long as threads wait only for each other.
    pub fn run(&mut self, machine: &mut Machine<'p, W>) -> ExecResult<bool> {
        let (count, mut idle_rounds) = (self.blocks.len(), 0);
        loop {
            let before = (self.context.events, machine.progress);
            (self.context.has_runnable_thread, self.context.failed_wait) = (false, None);
            let mut is_polling = true;
            for turn in 0..count {
                let rank =
                    if machine.schedule == Schedule::Backwards { count - 1 - turn } else { turn };
                is_polling &= self.with_block(rank, |block| block.run(machine))?;
                if self.blocks[rank].has_ended() && self.context.ended >> rank & 1 == 0 {
                    self.end_block(machine, rank);
                }
            }
            if self.has_ended() {
                self.context
                    .shared
                    .iter_mut()
                    .for_each(|region| machine.checker.release_history(&mut region.history));
                return Ok(is_polling);
            }
            if self.context.has_runnable_thread {
                return Ok(is_polling && before.0 == self.context.events);
            }
            idle_rounds =
                if before == (self.context.events, machine.progress) { idle_rounds + 1 } else { 0 };
            if idle_rounds == MAX_IDLE_ROUNDS {
                return Err(self.deadlock(machine));
            }
        }
    }

    fn end_block(&mut self, machine: &mut Machine<'p, W>, rank: usize) {
        self.context.ended |= 1 << rank;
        for (&(_, accessor), &(_, site, object)) in
            self.context.remote_accesses.iter().filter(|(key, _)| key.0 == rank)
        {
            machine.checker.report.add(Kind::AbsentBlock, [site, NO_SITE], |report| {
                let (accessor, object) = (report.describe_thread(accessor), report.describe_object(object));
                format!("{accessor} uses {object} of the block of rank {rank}, which may have exited by then")
            });
        }
    }

    fn deadlock(&self, machine: &mut Machine<'p, W>) -> Box<Outcome> {
        let (report, cluster) = (&mut machine.checker.report, &self.context);
        let (thread, site, place) = cluster.failed_wait.unwrap_or_default();
        let barrier = place.and_then(|place| cluster.mbarriers.get(&place));
        let (kind, barrier) = barrier
            .map_or((Kind::DivergentBarrier, &cluster.barrier), |it| (Kind::BarrierCount, it));
        let detail = format!(
            "{} waits for ever at a barrier that {}",
            report.describe_thread(thread),
            barrier.counter.describe_shortfall()
        );
        report.add(kind, [barrier.site, site], |_| detail);
        let mut waits = WaitSummary::default();
        self.blocks.iter().for_each(|block| waits.add(machine, block, cluster));
        waits.report(machine)
    }
}
