//! The state of one thread block.

use super::async_work::AsyncOperation;
use super::barrier::Barriers;
use super::cluster::ClusterContext;
use super::grid::Grid;
use super::row::Registers;
use super::thread::{Thread, WarpStacks};
use super::warp::Warp;
use super::word::Word;
use crate::emulator::interpreter::check::{ThreadId, ThreadSync, Value, coordinate};
use crate::emulator::interpreter::program::{Operand, low_bits};
use rustc_hash::FxHashMap;

pub struct Block<'p, W> {
    pub context: BlockContext<'p, W>,
    pub threads: Vec<Thread>,
    pub warps: Vec<Warp<'p>>,
    /// One for each warp.
    pub stacks: Vec<WarpStacks<W>>,
    pub barriers: Barriers,
    /// The thread that exited first.
    pub first_exit: Option<usize>,
}

/// What a running thread sees of its block.
pub struct BlockContext<'p, W> {
    pub grid: Grid<'p>,
    /// In the grid.
    pub position: [u32; 3],
    /// In its cluster.
    pub rank: usize,
    /// Lent to it while it runs.
    pub cluster: ClusterContext<W>,
    pub agents: FxHashMap<AsyncOperation, ThreadId>,
    time: u32,
}

impl<W> BlockContext<'_, W> {
    /// A time later than any that its threads have.
    pub fn tick(&mut self) -> u32 {
        self.time = self.time.saturating_add(1);
        self.time
    }
}

impl<'p, W: Word> Block<'p, W> {
    pub fn new(grid: Grid<'p>, index: u32, (cluster, rank): (u32, usize)) -> Self {
        let cluster = (grid.ranks() > 1).then_some(cluster);
        let position = [0, 1, 2].map(|axis| coordinate(index, grid.launch.grid, axis));
        let warp = |first| Warp::new(low_bits(grid.threads - first) as u32);
        Self {
            context: BlockContext {
                grid,
                position,
                rank,
                cluster: ClusterContext::default(),
                agents: FxHashMap::default(),
                time: 1,
            },
            threads: (0..grid.threads)
                .map(|at| Thread::new(ThreadSync::new(ThreadId::new(index, at), cluster)))
                .collect(),
            warps: (0..grid.threads).step_by(32).map(warp).collect(),
            stacks: (0..grid.threads).step_by(32).map(|_| WarpStacks::default()).collect(),
            barriers: Barriers::default(),
            first_exit: None,
        }
    }

    /// The most that a block takes, stacks aside.
    pub fn bytes(grid: Grid) -> usize {
        grid.threads as usize * size_of::<Thread>()
            + grid.shared_bytes as usize / 8 * size_of::<W>()
    }

    #[inline]
    pub fn registers(&mut self, thread: usize) -> Registers<'_, W> {
        self.stacks[thread / 32].registers_of(&self.threads[thread])
    }

    #[inline]
    pub fn read(&self, thread: usize, operand: Operand) -> Value {
        let row = self.threads[thread].frame.first_register + operand.reg as usize;
        let value = self.stacks[thread / 32].registers[row].get(thread).value();
        Value { bits: value.bits.wrapping_add(operand.plus), ..value }
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }
}
