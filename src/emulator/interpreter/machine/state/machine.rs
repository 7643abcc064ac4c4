//! The state of a whole run: global memory, the checker, counters and limits.

use super::grid::Schedule;
use super::region::Region;
use super::thread::{CallStack, WarpStacks};
use super::word::Word;
use crate::emulator::interpreter::check::Checker;
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::program::{GlobalKind, Program};
use crate::emulator::interpreter::results::{Deadlock, Extent, InvalidAccesses};
use crate::emulator::interpreter::settings::{FastPathThresholds, Settings};
use crate::emulator::semantics::address::Layout;
use crate::ptx::launch::probe::Probe;
use crate::ptx::launch::{Image, Outcome, Plan};
use crate::support::cancel;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// A shard may use this fraction of the memory that a whole run may.
const SHARD_MEMORY_DIVISOR: usize = 8;

/// The error is how the run ends, short of finishing.
pub type ExecResult<T> = Result<T, Box<Outcome>>;

pub struct Machine<'p, W> {
    pub program: &'p Program,
    pub plan: &'p Plan,
    /// A copy of the program's layout, since every access needs it.
    pub layout: Layout,
    pub schedule: Schedule,
    pub budget: u64,
    pub deadline: Option<Instant>,
    /// Taken once, since looking up the current token takes a lock.
    pub cancellation: cancel::Token,
    /// Once this is set, it stops as it does at the deadline.
    pub abort_flag: Option<&'p AtomicBool>,
    pub probe: Option<Box<Probe>>,
    /// Only in a run that continues past invalid accesses.
    pub invalid_accesses: Option<InvalidAccesses>,
    /// How far the run has come.
    pub reached: Extent,
    /// Only in a machine that runs some of another machine's blocks.
    pub shard: Option<Shard>,
    pub fast_paths: FastPathThresholds,
    pub steps: u64,
    pub deadlock: Option<Deadlock>,
    /// An unchecked run uses it only to describe a trap.
    pub checker: Checker<'p>,
    /// A digest of what volatile loads read, whatever their order.
    pub volatile_reads: u64,
    /// Some thread has made a volatile or atomic access to global memory, after a fence.
    pub has_signalled: bool,
    /// Round worse than any card, where PTX leaves that open.
    pub rounds_coarsely: bool,
    pub max_blocks: Option<u32>,
    /// The program's globals, then the heap's allocations.
    pub globals: Vec<Region<W>>,
    /// Where the plan's buffers lie.
    pub buffer_ranges: Vec<Range<u64>>,
    pub heap_bytes: u64,
    pub printed: String,
    pub spare_stacks: Vec<WarpStacks<W>>,
    pub spare_calls: Vec<CallStack>,
    /// Of all stacks, spare or not.
    pub stack_bytes: usize,
    /// Counts the events that may end another thread's wait.
    pub progress: u64,
    /// Counts the stores to shared and global memory that may have changed it.
    pub stores: u64,
    pub is_clock_stopped: bool,
    /// How the run ends, on its way out of the inner loop.
    pub pending_outcome: Option<Box<Outcome>>,
}

#[derive(Default)]
pub struct Shard {
    /// An object that is read-only in this shard, and that the shard has tried to write.
    pub refused_write: Option<usize>,
}

impl<'p, W: Word> Machine<'p, W> {
    pub fn new(program: &'p Program, plan: &'p Plan, schedule: Schedule, budget: u64) -> Self {
        let place = |index| {
            program.layout.global(index)
                ..program.layout.global(index) + program.globals[index].size as u64
        };
        Self {
            program,
            plan,
            layout: program.layout,
            schedule,
            budget,
            deadline: None,
            cancellation: cancel::token(),
            abort_flag: None,
            probe: None,
            invalid_accesses: None,
            reached: Extent::default(),
            shard: None,
            fast_paths: FastPathThresholds::default(),
            steps: 0,
            deadlock: None,
            checker: Checker::new(program),
            volatile_reads: 0,
            has_signalled: false,
            rounds_coarsely: false,
            max_blocks: None,
            globals: Vec::new(),
            buffer_ranges: (0..plan.buffers.len()).map(place).collect(),
            heap_bytes: 0,
            printed: String::new(),
            spare_stacks: Vec::new(),
            spare_calls: Vec::new(),
            stack_bytes: 0,
            progress: 0,
            stores: 0,
            is_clock_stopped: false,
            pending_outcome: None,
        }
    }

    pub fn with_settings(self, settings: &Settings) -> Self {
        let Settings { rounds_coarsely, max_blocks, deadline, fast_paths, .. } = *settings;
        Self { rounds_coarsely, max_blocks, deadline, fast_paths, ..self }
    }

    pub fn with_abort_flag(self, abort_flag: &'p AtomicBool) -> Self {
        Self { abort_flag: Some(abort_flag), ..self }
    }

    /// A machine with the same options, for another schedule.
    pub fn machine_with_schedule<V: Word>(
        &self,
        schedule: Schedule,
        budget: u64,
    ) -> impl FnOnce() -> Machine<'p, V> + Send + use<'p, W, V> {
        let Self { program, plan, deadline, fast_paths, .. } = *self;
        move || Machine { deadline, fast_paths, ..Machine::new(program, plan, schedule, budget) }
    }

    #[inline]
    pub fn require_within_limits(&self) -> ExecResult<()> {
        if self.steps > self.budget || self.cancellation.is_cancelled() {
            return Err(Box::new(Outcome::TimedOut));
        }
        if W::CHECKED && self.checker.bytes() > self.memory_limit(limits::HISTORY_BYTES) {
            return refused(limits::exceeded("access history", limits::HISTORY_BYTES as u64));
        }
        Ok(())
    }

    /// One of the program's globals, with `image` laid over its initialiser.
    pub fn initial_region(&self, index: usize, image: &Image) -> ExecResult<Region<W>> {
        let global = &self.program.globals[index];
        let is_whole = image.pointers.iter().all(|pointer| {
            pointer.buffer < self.buffer_ranges.len()
                && pointer.at.saturating_add(8) <= image.bytes.len()
        });
        if image.bytes.len() > global.size || !is_whole {
            return refused(format!("contents that do not fit `{}`", global.name));
        }
        let mut start = image.bytes.clone();
        if let Some(rest) = global.start.get(start.len()..).filter(|rest| !rest.is_empty()) {
            Arc::make_mut(&mut start).extend_from_slice(rest);
        }
        let pointers = image.pointers.iter().map(|pointer| {
            (pointer.at, self.buffer_ranges[pointer.buffer].start.wrapping_add(pointer.offset))
        });
        let mut region =
            Region::with_pointers(global.size, start, pointers.collect(), &image.unwritten);
        region.align = global.align;
        region.is_writable = global.kind == GlobalKind::Writable;
        Ok(region)
    }

    pub fn should_stop(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.abort_flag.is_some_and(|it| it.load(Relaxed))
    }

    pub fn is_shard(&self) -> bool {
        self.shard.is_some()
    }

    /// What this machine may take of a limit.
    #[inline]
    pub fn memory_limit(&self, bytes: usize) -> usize {
        if self.is_shard() { bytes / SHARD_MEMORY_DIVISOR } else { bytes }
    }

    pub fn record_refused_write(&mut self, global: usize) {
        self.shard.iter_mut().for_each(|shard| shard.refused_write = Some(global));
    }
}

pub fn refused<T>(what: impl Into<String>) -> ExecResult<T> {
    Err(Box::new(Outcome::Refused(what.into())))
}
