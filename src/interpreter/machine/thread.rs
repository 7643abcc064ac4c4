//! The state of one thread.

use super::copies::Copies;
use super::word::Word;
use crate::interpreter::check::{Actor, ThreadId, Value};
use crate::interpreter::program::{Instr, NO_SITE, Program, SiteId, Slot, Slow, WIDEST};
use std::ops::Range;

/// Instructions after which a thread lets the others run, whatever it is doing.
pub const SLICE: u64 = 1 << 18;

pub struct Thread<W> {
    pub actor: Actor,
    /// The next instruction.
    pub pc: usize,
    pub frame: Frame,
    pub stacks: Stacks<W>,
    pub carry: Value,
    /// What is left of its slice.
    pub fuel: u64,
    pub polls: Polls,
    pub has_fenced: bool,
    /// For a dependent launch: it has waited for the kernel before, and has let the next begin.
    pub has_waited: bool,
    pub has_released: bool,
    pub copies: Option<Box<Copies>>,
    /// The phase of its cluster's barrier at which it last arrived.
    pub cluster_phase: Option<u32>,
    pub clock: u64,
    /// Whom it waits for: a collective's mask, or a barrier's count, which is 0 for the block.
    pub company: u32,
    /// The number of the barrier that it waits at.
    pub barrier: u8,
}

/// Taken when a thread starts and passed on when it exits, so threads that never wait share one.
pub struct Stacks<W> {
    pub registers: Vec<W>,
    pub memory: Vec<W>,
    pub locals: Vec<Local>,
    pub callers: Vec<Frame>,
}

/// A live local object.
pub struct Local {
    pub bytes: Range<usize>,
    /// The alignment that may be relied on, and the declaration that says so. Only marks lower it.
    pub align: u8,
    pub declared: SiteId,
}

impl Local {
    #[inline(always)]
    pub fn new(bytes: Range<usize>) -> Self {
        Self { bytes, align: WIDEST, declared: NO_SITE }
    }
}

/// One call. The default is the frame that "calls" the kernel.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub function: usize,
    pub first_register: usize,
    pub first_local: usize,
    /// Where its local memory starts, in bytes.
    pub position: usize,
    /// The length of `Stacks::memory` before the call.
    pub words_below: usize,
    pub return_pc: usize,
    /// Where the caller wants the result.
    pub result: Option<Slot>,
    /// The innermost call that lies in the user's source.
    pub site: SiteId,
    /// A hash of the calls that led here.
    pub calls: u64,
}

/// Spots a thread that reads the same value from the same place again and again.
#[derive(Default)]
pub struct Polls {
    remembered: (usize, u64, u64),
    reads: u32,
}

impl Polls {
    /// Brent's cycle detection, for loops of up to 64 volatile or atomic reads.
    pub fn repeats(&mut self, pc: usize, address: u64, value: u64) -> bool {
        let repeats = self.remembered == (pc, address, value);
        self.reads = self.reads.wrapping_add(1);
        if self.reads.is_power_of_two() || self.reads.is_multiple_of(64) {
            self.remembered = (pc, address, value);
        }
        repeats
    }
}

impl<W> Default for Stacks<W> {
    fn default() -> Self {
        Self { registers: Vec::new(), memory: Vec::new(), locals: Vec::new(), callers: Vec::new() }
    }
}

impl<W> Stacks<W> {
    pub fn bytes(&self) -> usize {
        (self.registers.capacity() + self.memory.capacity()) * size_of::<W>()
            + self.locals.capacity() * size_of::<Local>()
            + self.callers.capacity() * size_of::<Frame>()
    }

    pub fn clear(&mut self) {
        self.registers.clear();
        self.memory.clear();
        self.locals.clear();
        self.callers.clear();
    }
}

impl<W: Word> Thread<W> {
    pub fn new(id: ThreadId) -> Self {
        Self {
            actor: Actor::new(id),
            pc: 0,
            frame: Frame::default(),
            stacks: Stacks::default(),
            carry: Value::default(),
            fuel: SLICE,
            polls: Polls::default(),
            has_fenced: false,
            has_waited: false,
            has_released: false,
            copies: None,
            cluster_phase: None,
            clock: 0,
            company: 0,
            barrier: 0,
        }
    }

    pub fn has_started(&self) -> bool {
        !self.stacks.callers.is_empty()
    }

    pub fn registers(&mut self) -> &mut [W] {
        &mut self.stacks.registers[self.frame.first_register..]
    }

    /// The user's line for the instruction that it last began.
    #[inline(always)]
    pub fn site(&self, program: &Program) -> SiteId {
        match program.sources.get(self.pc.wrapping_sub(1)) {
            Some(source) if source.site != NO_SITE => source.site,
            _ => self.frame.site,
        }
    }

    /// The instruction that it has paused at, unless that is an everyday one.
    #[inline(always)]
    pub fn paused_at<'p>(&self, program: &'p Program) -> Option<&'p Slow> {
        match program.code.get(self.pc.wrapping_sub(1))? {
            Instr::Slow(slow) => Some(slow),
            _ => None,
        }
    }

    /// The calls under way, outermost first, and then the next instruction.
    pub fn path(&self) -> impl Iterator<Item = usize> {
        let frames = self.stacks.callers.iter().chain([&self.frame]);
        frames.map(|frame| frame.return_pc).chain([self.pc])
    }
}
