//! Schedules the clusters of a launch, which are usually single blocks. They run one after another, and
//! overlap only when one has to wait.

use super::stall::Stall;
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::schedule::Cluster;
use crate::emulator::interpreter::machine::state::{
    Block, Grid, Machine, Running, Schedule, Word, refused, volume,
};
use crate::ptx::launch::Outcome;
use std::ops::Range;

/// Rounds after which another block starts even though those under way seem busy.
const PATIENCE: u64 = 16;

const INTERLEAVED_BLOCKS: usize = 8;

/// Running backwards, so many clusters may wait before the grid's first ones are started for them.
const CROWD: usize = 32;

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

    /// The first so many clusters have ended.
    pub fn note_progress(&mut self, grid: Grid, clusters: u32) {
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
}
