//! The state of one thread, including its call stack.

use super::async_work::AsyncWork;
use super::location::ObjectOffset;
use super::row::{Registers, Row};
use super::word::Word;
use crate::emulator::interpreter::check::{ThreadSync, Value};
use crate::emulator::interpreter::program::{Instr, NO_SITE, Program, SiteId, Slot, Slow, WIDEST};
use std::ops::Range;

/// Instructions after which a thread lets the others run, whatever it is doing.
pub const TIME_SLICE: u64 = 1 << 18;

pub struct Thread {
    pub sync: ThreadSync,
    /// The next instruction.
    pub pc: usize,
    pub frame: Frame,
    pub calls: CallStack,
    /// It has called `alloca`, so its frames may lie otherwise than those of other lanes.
    pub has_own_layout: bool,
    pub carry: Value,
    /// What is left of its slice.
    pub fuel: u64,
    pub polls: PollDetector,
    pub wait: Wait,
    pub has_fenced: bool,
    /// It has looked at the bits of a local's address, which changed what it may assume of that local.
    pub has_trusted_a_local: bool,
    /// It has let a launch that depends on this one begin.
    pub has_released_dependents: bool,
    pub copies: Option<Box<AsyncWork>>,
    /// The phase of its cluster's barrier at which it last arrived.
    pub cluster_phase: Option<u32>,
    pub clock: u64,
    /// Whom it waits for: a collective's mask, or a barrier's count, which is 0 for the block.
    pub participants: u32,
    /// The number of the barrier that it waits at.
    pub barrier: u8,
}

/// The registers and local memory of a warp's threads, each of which has one word of every row.
/// Taken when the warp starts and passed on when it exits, so warps that never wait share one.
pub struct WarpStacks<W> {
    pub registers: Vec<Row<W>>,
    pub memory: Vec<Row<W>>,
}

/// What a thread keeps of its calls. It is passed on as the stacks are.
#[derive(Default)]
pub struct CallStack {
    pub locals: Vec<Local>,
    pub callers: Vec<Frame>,
    /// The rows of registers and of memory that it uses.
    pub registers: usize,
    pub words: usize,
}

/// A live local object.
#[derive(Clone)]
pub struct Local {
    pub bytes: Range<usize>,
    /// The alignment that may be relied on, and the declaration that says so. Only marks lower it.
    pub align: u8,
    pub declared: SiteId,
    /// Only marks change these. `scope` numbers the declaration whose next run brings it back.
    pub state: LocalState,
    pub scope: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LocalState {
    Writable,
    Constant,
    Ended,
}

impl Local {
    #[inline(always)]
    pub fn new(bytes: Range<usize>) -> Self {
        Self { bytes, align: WIDEST, declared: NO_SITE, state: LocalState::Writable, scope: 0 }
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
    /// `CallStack::words` before the call.
    pub words_below: usize,
    pub return_pc: usize,
    /// Where the caller wants the result.
    pub result: Option<Slot>,
    /// The innermost call that lies in the user's source.
    pub site: SiteId,
    /// A hash of the calls that led here.
    pub call_path_hash: u64,
}

/// Spots a thread that reads the same value from the same place again and again.
#[derive(Default)]
pub struct PollDetector {
    remembered: (usize, u64, u64),
    reads: u32,
}

impl PollDetector {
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

impl<W> Default for WarpStacks<W> {
    fn default() -> Self {
        Self { registers: Vec::new(), memory: Vec::new() }
    }
}

impl<W: Word> WarpStacks<W> {
    pub fn bytes(&self) -> usize {
        (self.registers.len() + self.memory.len()) * Row::<W>::BYTES
    }

    #[inline(always)]
    pub fn registers_of(&mut self, thread: &Thread) -> Registers<'_, W> {
        let rows = &mut self.registers[thread.frame.first_register..];
        Registers { rows, lane: thread.lane() }
    }
}

impl CallStack {
    #[inline]
    pub fn emptied(mut self) -> Self {
        self.locals.clear();
        self.callers.clear();
        Self { registers: 0, words: 0, ..self }
    }
}

impl Thread {
    pub fn new(sync: ThreadSync) -> Self {
        Self {
            sync,
            pc: 0,
            frame: Frame::default(),
            calls: CallStack::default(),
            has_own_layout: false,
            carry: Value::default(),
            fuel: TIME_SLICE,
            polls: PollDetector::default(),
            wait: Wait::default(),
            has_fenced: false,
            has_trusted_a_local: false,
            has_released_dependents: false,
            copies: None,
            cluster_phase: None,
            clock: 0,
            participants: 0,
            barrier: 0,
        }
    }

    pub fn has_started(&self) -> bool {
        !self.calls.callers.is_empty()
    }

    #[inline(always)]
    pub fn lane(&self) -> usize {
        self.sync.id.lane()
    }

    /// The user's line for the instruction that it last began.
    #[inline(always)]
    pub fn site(&self, program: &Program) -> SiteId {
        self.site_of(program, self.pc.wrapping_sub(1))
    }

    /// The same for any instruction of its frame.
    #[inline(always)]
    pub fn site_of(&self, program: &Program, pc: usize) -> SiteId {
        match program.sources.get(pc) {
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
        let frames = self.calls.callers.iter().chain([&self.frame]);
        frames.map(|frame| frame.return_pc).chain([self.pc])
    }
}

/// Why a thread has yielded.
#[derive(Clone, Copy, Default)]
pub enum Wait {
    /// Its turn was over.
    #[default]
    Nothing,
    Memory(ObjectOffset),
    Mbarrier(ObjectOffset),
    Cluster,
}
