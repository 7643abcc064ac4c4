//! Distinguishes a deadlock from a long wait, once the resident blocks change no memory and no other
//! block can start.
//!
//! The blocks are certainly stuck if their state repeats. But a polling loop may also read the clock or
//! count its attempts. So the clock is first advanced past any timeout and then stopped, and the values
//! that still change are tainted, to see whether they reach a branch.

use crate::emulator::interpreter::check::{OriginKind, Shadow, Value};
use crate::emulator::interpreter::machine::schedule::{Cluster, WaitSummary};
use crate::emulator::interpreter::machine::state::{
    Block, ExecResult, Machine, Row, Schedule, WarpStacks, Word, refused,
};
use crate::emulator::interpreter::program::NO_SITE;
use crate::emulator::semantics::Lanes;
use crate::ptx::launch::Outcome;
use std::hash::{DefaultHasher, Hash, Hasher};

/// More than any card has.
const MAX_MULTIPROCESSORS: usize = 200;
/// Rounds in each of which the clock's lead doubles. That makes more than a day.
const CLOCK_ROUNDS: u64 = 48;

/// How often tainted threads must come back to where they were.
const TAINTED_ITERATIONS: u32 = 4;

/// A wait that counts its tries may yet end. It is given up after either of these.
const MAX_ROUNDS: u64 = 1 << 22;

const MAX_STEPS: u64 = 1 << 31;

#[derive(Default)]
pub struct StallDetector {
    /// The machine's changes and steps when it began.
    changes: u64,
    steps: u64,
    rounds: u64,
    /// Of the state after the latest round whose number is a power of two.
    digest: Option<u64>,
    polling_rounds: u64,
    trial: Option<TaintTrial>,
}

/// An attempt to show that what changes decides nothing.
struct TaintTrial {
    positions: Vec<usize>,
    /// The registers and stacks, until what differs from them is tainted.
    before: Option<Vec<Lanes>>,
    iterations: u32,
}

fn blocks<'a, 'p, W>(all: &'a mut [Cluster<'p, W>]) -> impl Iterator<Item = &'a mut Block<'p, W>> {
    all.iter_mut().flat_map(|cluster| &mut cluster.blocks)
}

fn rows<'a, W>(all: &'a mut [Cluster<'_, W>]) -> impl Iterator<Item = &'a mut Row<W>> {
    let stacks = all.iter_mut().flat_map(|it| &mut it.blocks).flat_map(|block| &mut block.stacks);
    stacks.flat_map(|WarpStacks { registers, memory }| registers.iter_mut().chain(memory))
}

/// Where each thread is.
fn positions<W>(all: &mut [Cluster<W>]) -> Vec<usize> {
    blocks(all).flat_map(|block| &block.threads).flat_map(|thread| thread.path()).collect()
}

fn digest<W>(all: &mut [Cluster<W>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    positions(all).hash(&mut hasher);
    rows(all).for_each(|row| row.bits.hash(&mut hasher));
    blocks(all).flat_map(|block| &block.threads).for_each(|it| it.clock.hash(&mut hasher));
    hasher.finish()
}

/// Whether no GPU could start another block beside these. A cooperative launch starts them all.
pub fn fills_any_gpu<W: Word>(resident: &[Cluster<W>]) -> bool {
    let Some(grid) = resident.first().map(|it| it.blocks[0].context.grid) else { return false };
    let blocks = resident.len() * grid.ranks();
    let per_multiprocessor = (2048 / grid.threads.next_multiple_of(32) as usize).min(32);
    !grid.launch.grouping.is_cooperative && blocks >= MAX_MULTIPROCESSORS * per_multiprocessor
}

impl StallDetector {
    /// `is_polling` if every thread that ran has yielded at a poll. `all_started` if no block of the
    /// launch is yet to come.
    pub fn after_round<'p, W: Word>(
        &mut self,
        machine: &mut Machine<'p, W>,
        resident: &mut [Cluster<'p, W>],
        is_polling: bool,
        all_started: bool,
    ) -> ExecResult<()> {
        let events = resident.iter().map(|cluster| cluster.context.events).sum::<u64>();
        let changes = machine.progress + machine.stores + events + machine.printed.len() as u64;
        if changes != self.changes || !is_polling {
            self.end_trial(machine, resident);
            self.polling_rounds = 0;
        }
        if changes != self.changes {
            *self = Self { changes, steps: machine.steps, ..Self::default() };
            return Ok(());
        }
        self.rounds += 1;
        let is_stuck = match is_polling {
            true => self.polls_for_ever(machine, resident),
            // Its turns are too short to pay for a digest.
            false => machine.schedule != Schedule::Interleaved && self.repeats(resident),
        };
        let is_too_long =
            is_polling && (self.rounds > MAX_ROUNDS || machine.steps - self.steps > MAX_STEPS);
        if !is_stuck && !is_too_long {
            return Ok(());
        } else if machine.is_shard() {
            return refused("a wait for a block of another shard");
        } else if !W::CHECKED {
            return Err(Box::new(Outcome::TimedOut));
        }
        if !all_started && !fills_any_gpu(resident) {
            return refused("a wait for more blocks than the interpreter has memory for");
        }
        let mut waits = WaitSummary::default();
        for cluster in resident.iter() {
            cluster.blocks.iter().for_each(|it| waits.add(machine, it, &cluster.context));
        }
        if let Some(cluster) = resident.first() {
            waits.add_rest_of_grid(cluster.blocks[0].context.grid, all_started);
        }
        if is_stuck {
            return Err(waits.report(machine));
        }
        refused(format!(
            "a wait that may never end, unless it gives up: {}",
            waits.describe(machine)
        ))
    }

    /// Brent's cycle detection.
    fn repeats<W>(&mut self, resident: &mut [Cluster<W>]) -> bool {
        let now = Some(digest(resident));
        let repeats = now == self.digest;
        if self.rounds.is_power_of_two() {
            self.digest = now;
        }
        repeats
    }

    fn polls_for_ever<'p, W: Word>(
        &mut self,
        machine: &mut Machine<'p, W>,
        resident: &mut [Cluster<'p, W>],
    ) -> bool {
        self.polling_rounds += 1;
        if self.polling_rounds <= CLOCK_ROUNDS {
            let threads = blocks(resident).flat_map(|block| &mut block.threads);
            threads.for_each(|it| it.clock = it.clock.wrapping_add(1 << self.polling_rounds));
            return false;
        }
        if self.polling_rounds.is_power_of_two() {
            self.end_trial(machine, resident);
            machine.is_clock_stopped = true;
        } else if machine.checker.has_tainted_use {
            self.end_trial(machine, resident);
        } else if let Some(trial) = &mut self.trial {
            return trial.positions == positions(resident)
                && trial.finish_iteration(machine, resident);
        } else if machine.is_clock_stopped && self.polling_rounds.is_multiple_of(8) {
            // By now the registers have lost what they held of the running clock.
            let before = Some(rows(resident).map(|row| row.bits).collect());
            self.trial = Some(TaintTrial { positions: positions(resident), before, iterations: 0 });
        }
        false
    }

    fn end_trial<W: Word>(&mut self, machine: &mut Machine<W>, resident: &mut [Cluster<W>]) {
        (machine.is_clock_stopped, machine.checker.has_tainted_use) = (false, false);
        if self.trial.take().is_some_and(|trial| trial.before.is_none()) {
            for row in rows(resident) {
                let is_tainted =
                    |&lane: &usize| machine.checker.is_tainted(row.get(lane).value().shadow.tag);
                let tainted = (0..32).filter(is_tainted).map(|lane| 1 << lane).sum();
                row.clear_shadows(tainted);
            }
        }
    }
}

impl TaintTrial {
    /// The threads are back where they were. Tells whether they always will be.
    fn finish_iteration<W: Word>(
        &mut self,
        machine: &mut Machine<W>,
        resident: &mut [Cluster<W>],
    ) -> bool {
        let Some(before) = self.before.take() else {
            self.iterations += 1;
            return W::CHECKED && self.iterations >= TAINTED_ITERATIONS;
        };
        let (tag, mut is_same) = (machine.checker.origin(OriginKind::Taint, NO_SITE), true);
        for (row, before) in rows(resident).zip(before) {
            for (lane, before) in before.into_iter().enumerate() {
                let Value { bits, shadow } = row.get(lane).value();
                let halves = [u64::from(u32::MAX), !u64::from(u32::MAX)];
                let changed: u64 = halves.into_iter().filter(|it| (bits ^ before) & it != 0).sum();
                if changed != 0 {
                    let shadow = Shadow { undefined: shadow.undefined | changed, tag };
                    row.set(lane, W::of(Value { bits, shadow }));
                    is_same = false;
                }
            }
        }
        is_same
    }
}
