//! Executes a decoded program: launches, blocks, warps and threads over paged memory.

mod access;
mod alignment;
mod atomic;
mod barrier;
mod block;
mod builtin;
mod bulk;
mod call;
mod chunk;
mod cluster;
mod copies;
mod deadlock;
mod gang;
mod grid;
mod marks;
mod matrix;
mod mbarrier;
mod placement;
mod probe;
mod region;
mod row;
mod sampling;
mod shares;
mod slow_path;
mod stall;
mod step;
mod stray;
mod tensor;
mod texture;
mod thread;
mod tile;
mod warp;
mod word;

pub use deadlock::Deadlock;
pub use grid::Schedule;
pub use stray::{Overrun, Strays, run_past_strays};
pub use word::Word;

use super::address::Layout;
use super::check::Checker;
use super::program::{GlobalKind, Program};
use super::{Extent, Settings, limits};
use crate::ptx::launch::probe::Probe;
use crate::ptx::launch::{Image, Outcome, Plan};
use crate::support::cancel;
use region::Region;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;
use thread::{Calls, Stacks};

/// The error is how the run ends, short of finishing.
type Running<T> = Result<T, Box<Outcome>>;

fn refused<T>(what: impl Into<String>) -> Running<T> {
    Err(Box::new(Outcome::Refused(what.into())))
}

/// From what size the ways that only save time are taken.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Shortcuts {
    /// Lanes that run together.
    pub gang: u32,
    /// The steps of the blocks that one core is given at a time.
    pub share: u64,
}

impl Shortcuts {
    /// These two are for holding one to the other.
    pub const NEVER: Self = Self { gang: u32::MAX, share: u64::MAX };
    pub const ALWAYS: Self = Self { gang: 1, share: 1 };
}

impl Default for Shortcuts {
    fn default() -> Self {
        Self { gang: 3, share: 1 << 22 }
    }
}

pub struct Machine<'p, W> {
    program: &'p Program,
    plan: &'p Plan,
    /// The program's, at hand for every access.
    layout: Layout,
    schedule: Schedule,
    budget: u64,
    deadline: Option<Instant>,
    /// Taken once, since looking up the current token takes a lock.
    cancellation: cancel::Token,
    /// Once this is set, it stops as it does at the deadline.
    called_off: Option<&'p AtomicBool>,
    pub probe: Option<Box<Probe>>,
    /// Only in a run that goes on past stray accesses.
    strays: Option<Strays>,
    /// How far it has come.
    pub extent: Extent,
    /// Only in a machine that runs a share of another's blocks.
    share: Option<shares::Share>,
    shortcuts: Shortcuts,
    pub steps: u64,
    pub deadlock: Option<Deadlock>,
    /// An unchecked run uses it only to put a fault into words.
    pub checker: Checker<'p>,
    /// A digest of what volatile loads read, whatever their order.
    pub volatile_reads: u64,
    /// Some thread has made a volatile or atomic access to global memory, after a fence.
    pub has_signalled: bool,
    /// It rounds worse than any card, where PTX leaves that open.
    is_coarse: bool,
    /// The program's globals, then the heap's allocations.
    globals: Vec<Region<W>>,
    /// Where the plan's buffers lie.
    places: Vec<Range<u64>>,
    heap_bytes: u64,
    printed: String,
    spare_stacks: Vec<Stacks<W>>,
    spare_calls: Vec<Calls>,
    /// Of all stacks, spare or not.
    stack_bytes: usize,
    /// Counts the events that may end another thread's wait.
    progress: u64,
    /// Counts the stores to shared and global memory that may have changed it.
    stores: u64,
    is_clock_stopped: bool,
    /// How the run ends, on its way out of the inner loop.
    halt: Option<Box<Outcome>>,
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
            called_off: None,
            probe: None,
            strays: None,
            extent: Extent::default(),
            share: None,
            shortcuts: Shortcuts::default(),
            steps: 0,
            deadlock: None,
            checker: Checker::new(program),
            volatile_reads: 0,
            has_signalled: false,
            is_coarse: false,
            globals: Vec::new(),
            places: (0..plan.buffers.len()).map(place).collect(),
            heap_bytes: 0,
            printed: String::new(),
            spare_stacks: Vec::new(),
            spare_calls: Vec::new(),
            stack_bytes: 0,
            progress: 0,
            stores: 0,
            is_clock_stopped: false,
            halt: None,
        }
    }

    pub fn with(self, settings: &Settings) -> Self {
        let Settings { is_coarse, deadline, shortcuts, .. } = *settings;
        Self { is_coarse, deadline, shortcuts, ..self }
    }

    pub fn unless(self, called_off: &'p AtomicBool) -> Self {
        Self { called_off: Some(called_off), ..self }
    }

    /// One on the same terms, for another schedule.
    pub fn rival<V: Word>(
        &self,
        schedule: Schedule,
        budget: u64,
    ) -> impl FnOnce() -> Machine<'p, V> + Send + use<'p, W, V> {
        let Self { program, plan, deadline, shortcuts, .. } = *self;
        move || Machine { deadline, shortcuts, ..Machine::new(program, plan, schedule, budget) }
    }

    pub fn run(&mut self) -> Outcome {
        self.run_telling(&mut |_, _| {})
    }

    /// `on_one_core` is called where the rest of a long launch turns out to need its blocks in turn.
    /// It gets about how many steps the run will have made by that launch's end.
    pub fn run_telling(&mut self, on_one_core: &mut dyn FnMut(&Self, u64)) -> Outcome {
        match self.run_launches(on_one_core) {
            Ok(()) => Outcome::Finished {
                buffers: (0..self.places.len()).map(|buffer| self.result(buffer)).collect(),
                printed: std::mem::take(&mut self.printed),
            },
            Err(outcome) => *outcome,
        }
    }

    #[inline]
    fn require_within_limits(&self) -> Running<()> {
        if self.steps > self.budget || self.cancellation.is_cancelled() {
            return Err(Box::new(Outcome::Endless));
        }
        if W::CHECKED && self.checker.bytes() > self.share_of(limits::HISTORY_BYTES) {
            return refused(limits::exceeded("access history", limits::HISTORY_BYTES as u64));
        }
        Ok(())
    }

    fn run_launches(&mut self, on_one_core: &mut dyn FnMut(&Self, u64)) -> Running<()> {
        let nothing = Image::default();
        for index in 0..self.program.globals.len() {
            let image = self.plan.buffers.get(index).map_or(&nothing, |buffer| &buffer.image);
            self.globals.push(self.region(index, image)?);
        }
        for number in 0..self.plan.launches.len() {
            let ended = self.launch(number, on_one_core);
            self.checker.end_launch();
            ended?;
            for region in &mut self.globals {
                self.checker.forget(&mut region.history);
                region.contents.pages.pages_mut().for_each(|page| page.usage = Default::default());
            }
        }
        Ok(())
    }

    /// One of the program's globals, with `image` laid over its initialiser.
    fn region(&self, index: usize, image: &Image) -> Running<Region<W>> {
        let global = &self.program.globals[index];
        let is_whole = image.pointers.iter().all(|pointer| {
            pointer.buffer < self.places.len() && pointer.at.saturating_add(8) <= image.bytes.len()
        });
        if image.bytes.len() > global.size || !is_whole {
            return refused(format!("contents that do not fit `{}`", global.name));
        }
        let mut start = image.bytes.clone();
        if !image.pointers.is_empty() {
            start = Arc::new(image.relocated(&self.places));
        }
        if let Some(rest) = global.start.get(start.len()..).filter(|rest| !rest.is_empty()) {
            Arc::make_mut(&mut start).extend_from_slice(rest);
        }
        let mut region = Region::new(global.size, start, &image.unwritten);
        region.align = global.align;
        region.is_writable = global.kind == GlobalKind::Writable;
        Ok(region)
    }

    fn result(&mut self, buffer: usize) -> Image {
        let (given, region) = (&self.plan.buffers[buffer].image, &self.globals[buffer]);
        let is_plain = given.pointers.is_empty() && given.unwritten.is_empty();
        if is_plain && given.bytes.len() == region.size && region.is_unchanged() {
            return given.clone();
        }
        region.image(&self.places, |note| self.checker.left_in_result(note, buffer))
    }
}
