//! Runs one launch. Clusters, which are mostly single blocks, run one after another, and overlap only
//! when one has to wait. Where that makes no difference, `shares` runs them on all cores.

use super::block::Block;
use super::cluster::Cluster;
use super::stall::Stall;
use super::{Machine, Running, Word, refused};
use crate::emulator::interpreter::program::{Program, SharedKind};
use crate::emulator::interpreter::{Extent, address, limits};
use crate::ptx;
use crate::ptx::launch::{Launch, Outcome};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// Rounds after which another block starts even though those under way seem busy.
const PATIENCE: u64 = 16;
const INTERLEAVED_BLOCKS: usize = 8;
/// Running backwards, so many clusters may wait before the grid's first ones are started for them.
const CROWD: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// In order, with the lanes of a warp taking turns at volatile accesses, as on hardware.
    Lockstep,
    /// In order, each thread running for as long as it can.
    Forwards,
    /// Last block, warp and lane first, each running for as long as it can. While a crowd of blocks
    /// waits, the first ones run, in batches that are each reversed.
    Backwards,
    /// Every thread of several blocks gets a turn after each volatile or atomic access.
    Interleaved,
    /// Each of several blocks runs until one of its threads has given a signal after a fence. Then the
    /// last goes on first, and so overtakes the threads that those signals did not wait for.
    Overtaking,
}

/// What the blocks of a launch have in common.
#[derive(Clone, Copy)]
pub struct Grid<'p> {
    pub launch: &'p Launch,
    pub number: usize,
    pub kernel: usize,
    pub threads: u32,
    /// Static and dynamic.
    pub shared_bytes: u64,
    pub cluster: [u32; 3],
    /// The kernel or the launch names that size.
    pub has_clusters: bool,
}

impl Grid<'_> {
    pub fn ranks(&self) -> usize {
        volume(self.cluster) as usize
    }

    pub fn clusters(&self) -> u32 {
        volume(self.launch.grid) as u32 / self.ranks() as u32
    }
}

fn volume(extent: [u32; 3]) -> u64 {
    extent.into_iter().fold(1, |volume, side| volume.saturating_mul(side.into()))
}

fn take(turns: &mut Range<u32>, count: u32, from_the_end: bool) -> Range<u32> {
    if from_the_end {
        turns.end -= count;
        turns.end..turns.end + count
    } else {
        turns.start += count;
        turns.start - count..turns.start
    }
}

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
    pub(super) fn launch(
        &mut self,
        number: usize,
        on_one_core: &mut dyn FnMut(&Self, u64),
    ) -> Running<()> {
        let grid = self.prepare(number)?;
        self.extent = Extent { launch: number, blocks: 0, needs: None };
        let (count, before) = (grid.clusters(), self.steps);
        let left =
            self.run_clusters(grid, 0..count, before.saturating_add(self.shortcuts.share))?;
        if left.is_empty() {
            return Ok(());
        }
        let pace = (self.steps - before) / (u64::from(count) - left.len() as u64);
        self.require_affordable(grid, left.clone(), pace)?;
        if self.schedule != Schedule::Overtaking && self.run_in_shares(grid, left.clone(), pace)? {
            return Ok(());
        }
        on_one_core(self, self.steps.saturating_add(pace.saturating_mul(left.len() as u64)));
        self.run_clusters(grid, left, u64::MAX).map(drop)
    }

    /// Once `enough` steps are made, it starts no more than it must. Gives the turns that are left.
    pub(super) fn run_clusters(
        &mut self,
        grid: Grid<'p>,
        mut turns: Range<u32>,
        enough: u64,
    ) -> Running<Range<u32>> {
        let (backwards, room) =
            (self.schedule == Schedule::Backwards, self.share_of(limits::RESIDENT_BYTES) / 2);
        let (mut resident, mut is_crowded) = (Vec::new(), false);
        let mut stall = Stall::default();
        let (mut idle_rounds, mut newcomers, mut last_end) = (0, 0, self.steps);
        while (!turns.is_empty() && self.steps < enough) || !resident.is_empty() {
            if resident.is_empty() {
                self.note_progress(grid, turns.start);
            }
            let is_stalled = self.steps - last_end > limits::STEPS_WITH_NO_END;
            if self.is_late() || (is_stalled && self.deadline.is_none()) {
                return Err(Box::new(Outcome::Endless));
            }
            let least = match self.schedule {
                Schedule::Interleaved if self.steps < enough => INTERLEAVED_BLOCKS,
                // The last group is a full one.
                Schedule::Overtaking if resident.is_empty() => {
                    (turns.len() - 1) % INTERLEAVED_BLOCKS + 1
                }
                _ => 1,
            };
            let wanted = least.saturating_sub(resident.len()).max(newcomers).min(turns.len());
            for turn in take(&mut turns, wanted as u32, backwards && is_crowded) {
                let index = if backwards { grid.clusters() - 1 - turn } else { turn };
                let mut cluster = Cluster::new(self.program, grid, index);
                if self.schedule == Schedule::Overtaking {
                    cluster.run_to_a_signal(self)?;
                    resident.insert(0, cluster);
                } else {
                    resident.push(cluster);
                }
            }
            let (progress, before) = (self.progress, resident.len());
            let mut is_polling = true;
            for cluster in &mut resident {
                is_polling &= cluster.run(self)?;
            }
            resident.retain(|cluster| !cluster.has_ended());
            idle_rounds += 1;
            if resident.len() < before {
                (idle_rounds, last_end) = (0, self.steps);
            }
            // Where each waits for the next in line, only one would end in a round.
            if backwards && wanted == 0 && resident.len() + 1 == before {
                resident.reverse();
            }
            let bytes = resident.len().saturating_mul(grid.ranks() * Block::<W>::bytes(grid))
                + self.stack_bytes;
            let is_waiting = is_polling && progress == self.progress;
            if is_waiting && self.is_a_share() {
                return refused("a wait for a block of another share");
            }
            if turns.is_empty() || bytes >= room {
                stall.after_round(self, &mut resident, is_polling, turns.is_empty())?;
            }
            let is_stuck = (is_waiting || idle_rounds >= PATIENCE) && bytes < room;
            is_crowded = is_stuck && (resident.len() >= CROWD || bytes >= room / 4);
            newcomers = usize::from(is_stuck);
            if is_stuck {
                idle_rounds = 0;
                // Blocks mostly wait for earlier ones. Were those to start one by one, all the
                // later ones would poll again for each.
                if is_waiting && (backwards || is_crowded) {
                    newcomers = resident.len().max(1);
                }
            }
        }
        Ok(turns)
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.called_off.is_some_and(|it| it.load(Relaxed))
    }

    /// The first so many clusters have ended.
    pub(super) fn note_progress(&mut self, grid: Grid, clusters: u32) {
        self.extent.blocks = clusters * grid.ranks() as u32;
        // Only a run that the user has set a time for is one that they wait for.
        if self.deadline.is_some() && W::CHECKED && !self.is_a_share() {
            crate::support::progress::count(
                "blocks",
                self.extent.blocks.into(),
                volume(grid.launch.grid),
            );
        }
    }

    /// Checks the launch against the kernel and the limits, and passes the arguments.
    fn prepare(&mut self, number: usize) -> Running<Grid<'p>> {
        let (launch, kernel) = (&self.plan.launches[number], self.program.kernels[number]);
        let function = &self.program.functions[kernel];
        let (blocks, threads) = (volume(launch.grid), volume(launch.block));
        let most_threads = function.most_threads.unwrap_or(u64::MAX).min(limits::BLOCK_THREADS);
        let shared_bytes =
            static_shared_bytes(self.program, kernel) + u64::from(launch.shared_bytes);
        let named = function.cluster.or(launch.grouping.cluster);
        let cluster = named.unwrap_or([1; 3]);
        let is_in_whole_clusters =
            launch.grid.iter().zip(cluster).all(|(side, part)| side.is_multiple_of(part));
        let objection = if blocks == 0 || threads == 0 {
            Some("no threads".into())
        } else if threads > most_threads {
            Some(format!("more than {most_threads} threads in a block"))
        } else if function.has_fixed_block && threads < most_threads {
            Some(format!("fewer than the {most_threads} threads that it needs in a block"))
        } else if blocks > limits::BLOCKS {
            Some(format!("more than {} blocks", limits::BLOCKS))
        } else if !is_in_whole_clusters || volume(cluster) > ptx::Limits::BLOCKS_PER_CLUSTER {
            Some(format!("a grid of {:?} in clusters of {cluster:?}", launch.grid))
        } else if volume(cluster) > 1
            && self.program.shared.len() > address::MOST_OBJECTS_IN_A_CLUSTER
        {
            Some(format!(
                "clusters, and more than {} shared variables",
                address::MOST_OBJECTS_IN_A_CLUSTER
            ))
        } else if shared_bytes > limits::SHARED_BYTES {
            Some(limits::exceeded("shared memory", limits::SHARED_BYTES))
        } else {
            None
        };
        if let Some(objection) = objection {
            return refused(format!(
                "a launch of `{}` with {objection}",
                ptx::names::readable(&launch.entry)
            ));
        }
        function.entry().or_else(refused)?;
        if launch.args.len() != function.kernel_params.len() {
            return refused("a launch with the wrong number of arguments");
        }
        for (&object, image) in function.kernel_params.iter().zip(&launch.args) {
            self.globals[object] = self.region(object, image)?;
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
