//! Schedules the clusters of a launch, which are usually single blocks. They run one after another, and
//! overlap only when one has to wait.

use super::stall::{StallDetector, fills_any_gpu};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::schedule::Cluster;
use crate::emulator::interpreter::machine::state::{
    Block, ExecResult, Grid, Machine, Schedule, Word, refused, volume,
};
use crate::ptx::launch::Outcome;
use std::ops::Range;

/// Rounds after which another block starts even though those under way seem busy.
const MAX_IDLE_ROUNDS: u64 = 16;

const INTERLEAVED_BLOCKS: usize = 8;

/// Running backwards, so many clusters may wait before the grid's first ones are started for them.
const MAX_WAITING_CLUSTERS: usize = 32;

fn take(turns: &mut Range<u32>, count: u32, from_the_end: bool) -> Range<u32> {
    if from_the_end {
        turns.end -= count;
        turns.end..turns.end + count
    } else {
        turns.start += count;
        turns.start - count..turns.start
    }
}

impl<'p, W: Word> Machine<'p, W> {
    /// Once `enough` steps are made, it starts no more than it must. Gives the turns that are left.
    pub fn run_clusters(
        &mut self,
        grid: Grid<'p>,
        mut turns: Range<u32>,
        step_target: u64,
    ) -> ExecResult<Range<u32>> {
        let (backwards, byte_limit) =
            (self.schedule == Schedule::Backwards, self.memory_limit(limits::RESIDENT_BYTES) / 2);
        let (mut resident, mut too_many_wait) = (Vec::new(), false);
        let mut stall = StallDetector::default();
        let (mut idle_rounds, mut extra_clusters, mut last_end) = (0, 0, self.steps);
        while (!turns.is_empty() && self.steps < step_target) || !resident.is_empty() {
            if resident.is_empty() {
                self.report_progress(grid, turns.start);
            }
            let is_stalled = self.steps - last_end > limits::MAX_STEPS_WITHOUT_BLOCK_EXIT;
            if self.should_stop() || (is_stalled && self.deadline.is_none()) {
                return Err(Box::new(Outcome::TimedOut));
            }
            let min_resident = match self.schedule {
                Schedule::Interleaved if self.steps < step_target => INTERLEAVED_BLOCKS,
                // The last group is a full one.
                Schedule::Overtaking if resident.is_empty() => {
                    (turns.len() - 1) % INTERLEAVED_BLOCKS + 1
                }
                _ => 1,
            };
            let wanted =
                min_resident.saturating_sub(resident.len()).max(extra_clusters).min(turns.len());
            for turn in take(&mut turns, wanted as u32, backwards && too_many_wait) {
                let index = if backwards { grid.clusters() - 1 - turn } else { turn };
                let mut cluster = Cluster::new(self.program, grid, index);
                if self.schedule == Schedule::Overtaking {
                    cluster.run_until_signal(self)?;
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
            if is_waiting && self.is_shard() {
                return refused("a wait for a block of another shard");
            }
            // Blocks that wait get more memory, until there are more of them than a GPU holds.
            let has_room = bytes < byte_limit
                || (is_waiting && bytes < limits::STACKS_BYTES && !fills_any_gpu(&resident));
            if turns.is_empty() || !has_room {
                stall.after_round(self, &mut resident, is_polling, turns.is_empty())?;
            }
            let is_stuck = (is_waiting || idle_rounds >= MAX_IDLE_ROUNDS) && has_room;
            too_many_wait =
                is_stuck && (resident.len() >= MAX_WAITING_CLUSTERS || bytes >= byte_limit / 4);
            extra_clusters = usize::from(is_stuck);
            if is_stuck {
                idle_rounds = 0;
                // Blocks mostly wait for earlier ones. Were those to start one by one, all the
                // later ones would poll again for each.
                if is_waiting && (backwards || too_many_wait) {
                    let affordable = byte_limit / (bytes / resident.len().max(1)).max(1);
                    extra_clusters = resident.len().min(affordable).max(1);
                }
            }
        }
        Ok(turns)
    }

    /// The first so many clusters have ended.
    pub fn report_progress(&mut self, grid: Grid, clusters: u32) {
        self.reached.blocks = clusters * grid.ranks() as u32;
        // Only a run that the user has set a time for is one that they wait for.
        if self.deadline.is_some() && W::CHECKED && !self.is_shard() {
            crate::support::progress::count(
                "blocks",
                self.reached.blocks.into(),
                volume(grid.launch.grid),
            );
        }
    }
}
