//! Schedules the blocks of one cluster, which run together and can access each other's shared memory.

use super::deadlock::Waits;
use crate::emulator::interpreter::check::coordinate;
use crate::emulator::interpreter::machine::state::{
    Block, Counter, Grid, Machine, Neighbourhood, Region, Running, Schedule, Word,
};
use crate::emulator::interpreter::program::{NO_SITE, Program};
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

/// Rounds in which threads do nothing but look at barriers, before they count as stuck. A program
/// may try one a few times and then give up.
const FRUITLESS_ROUNDS: u32 = 512;

pub struct Cluster<'p, W> {
    pub blocks: Vec<Block<'p, W>>,
    pub neighbourhood: Neighbourhood<W>,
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
        let barrier = Counter::new(grid.threads * grid.ranks() as u32, NO_SITE);
        let neighbourhood =
            Neighbourhood { shared: shared.collect(), barrier, ..Neighbourhood::default() };
        Self { blocks: (0..grid.ranks()).map(block).collect(), neighbourhood }
    }

    pub fn has_ended(&self) -> bool {
        self.neighbourhood.ended.count_ones() as usize == self.blocks.len()
    }

    fn lending<T>(&mut self, rank: usize, work: impl FnOnce(&mut Block<'p, W>) -> T) -> T {
        let block = &mut self.blocks[rank];
        std::mem::swap(&mut block.commons.cluster, &mut self.neighbourhood);
        let result = work(block);
        std::mem::swap(&mut block.commons.cluster, &mut self.neighbourhood);
        result
    }

    pub fn run_to_a_signal(&mut self, machine: &mut Machine<'p, W>) -> Running<()> {
        (0..self.blocks.len())
            .try_for_each(|rank| self.lending(rank, |block| block.run_to_a_signal(machine)))
    }

    /// As `Block::run`. It goes on for as long as threads wait only for each other.
    pub fn run(&mut self, machine: &mut Machine<'p, W>) -> Running<bool> {
        let (count, mut fruitless) = (self.blocks.len(), 0);
        loop {
            let before = (self.neighbourhood.events, machine.progress);
            (self.neighbourhood.is_astir, self.neighbourhood.vain_wait) = (false, None);
            let mut is_polling = true;
            for turn in 0..count {
                let rank =
                    if machine.schedule == Schedule::Backwards { count - 1 - turn } else { turn };
                is_polling &= self.lending(rank, |block| block.run(machine))?;
                if self.blocks[rank].has_ended() && self.neighbourhood.ended >> rank & 1 == 0 {
                    self.end_block(machine, rank);
                }
            }
            if self.has_ended() {
                self.neighbourhood
                    .shared
                    .iter_mut()
                    .for_each(|region| machine.checker.forget(&mut region.history));
                return Ok(is_polling);
            }
            if self.neighbourhood.is_astir {
                return Ok(is_polling && before.0 == self.neighbourhood.events);
            }
            fruitless = if before == (self.neighbourhood.events, machine.progress) {
                fruitless + 1
            } else {
                0
            };
            if fruitless == FRUITLESS_ROUNDS {
                return Err(self.deadlock(machine));
            }
        }
    }

    fn end_block(&mut self, machine: &mut Machine<'p, W>, rank: usize) {
        self.neighbourhood.ended |= 1 << rank;
        for (&(_, visitor), &(_, site, object)) in
            self.neighbourhood.visits.iter().filter(|(key, _)| key.0 == rank)
        {
            machine.checker.report.add(Kind::AbsentBlock, [site, NO_SITE], |report| {
                let (visitor, object) = (report.thread(visitor), report.object(object));
                format!("{visitor} uses {object} of the block of rank {rank}, which may have exited by then")
            });
        }
    }

    fn deadlock(&self, machine: &mut Machine<'p, W>) -> Box<Outcome> {
        let (report, around) = (&mut machine.checker.report, &self.neighbourhood);
        let (thread, site, place) = around.vain_wait.unwrap_or_default();
        let barrier = place.and_then(|place| around.mbarriers.get(&place));
        let (kind, barrier) = barrier
            .map_or((Kind::DivergentBarrier, &around.barrier), |it| (Kind::BarrierCount, it));
        let detail = format!(
            "{} waits for ever at a barrier that {}",
            report.thread(thread),
            barrier.counter.describe_shortfall()
        );
        report.add(kind, [barrier.site, site], |_| detail);
        let mut waits = Waits::default();
        self.blocks.iter().for_each(|block| waits.add(machine, block, around));
        waits.report(machine)
    }
}
