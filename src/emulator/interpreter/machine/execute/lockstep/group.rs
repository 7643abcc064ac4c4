//! The state of a lockstep group, and access to the registers of all its lanes at once.

use crate::emulator::interpreter::machine::state::{
    BlockContext, Machine, Row, Thread, ThreadContext, WarpStacks, Word, byte_mask,
};
use crate::emulator::interpreter::program::{Operand, SiteId, ZERO};
use crate::emulator::semantics::Lanes;
use crate::emulator::semantics::address::Layout;
use std::cmp::Reverse;

pub struct LockstepGroup<'a, 'p, W> {
    pub machine: &'a mut Machine<'p, W>,
    pub block: &'a mut BlockContext<'p, W>,
    pub threads: &'a mut [Thread],
    pub stacks: &'a mut WarpStacks<W>,
    pub live: u32,
    /// Lanes that are elsewhere, the next to run last.
    pub waiting: Vec<(ProgramPoint, u32)>,
    /// The lanes that are running. Only the lowest keeps its frames up to date.
    pub lanes: u32,
    pub leader: usize,
    /// How many callers and locals the others still have right, unless it is all.
    pub synced_frames: Option<(usize, usize)>,
}

/// The least runs first, so that the others wait for it where their ways join.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProgramPoint {
    pub depth: Reverse<usize>,
    pub calls: u64,
    pub pc: usize,
}

impl<'a, 'p, W: Word> LockstepGroup<'a, 'p, W> {
    #[inline(always)]
    pub fn thread_context(&mut self, lane: usize) -> ThreadContext<'_, 'p, W> {
        let (machine, block, stacks) = (&mut *self.machine, &mut *self.block, &mut *self.stacks);
        ThreadContext { machine, block, thread: &mut self.threads[lane], stacks }
    }

    /// The leader, as a thread that has begun the instruction at `pc`.
    #[inline(always)]
    pub fn leader_at(&mut self, pc: usize) -> ThreadContext<'_, 'p, W> {
        self.threads[self.leader].pc = pc + 1;
        self.thread_context(self.leader)
    }

    #[inline(always)]
    pub fn point(&self, lane: usize) -> ProgramPoint {
        let Thread { calls, frame, pc, .. } = &self.threads[lane];
        ProgramPoint { depth: Reverse(calls.callers.len()), calls: frame.call_path_hash, pc: *pc }
    }

    #[inline(always)]
    pub fn site(&self, pc: usize) -> SiteId {
        self.threads[self.leader].site_of(self.machine.program, pc)
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Row<W>] {
        &self.stacks.registers[self.threads[self.leader].frame.first_register..]
    }

    #[inline(always)]
    pub fn rows_mut(&mut self) -> &mut [Row<W>] {
        &mut self.stacks.registers[self.threads[self.leader].frame.first_register..]
    }

    /// Its bits, and the running lanes in which it has a shadow.
    #[inline(always)]
    pub fn operand(&self, operand: Operand) -> (Lanes, u32) {
        let row = &self.rows()[operand.reg as usize];
        (each_lane(|lane| row.bits[lane].wrapping_add(operand.plus)), row.shadowed() & self.lanes)
    }

    /// Its bits, if they are defined and the same in all the running lanes.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand) -> Option<u64> {
        if operand.reg == ZERO {
            return Some(operand.plus);
        }
        let (bits, shadowed) = self.operand(operand);
        let first = bits[self.leader % 32];
        (shadowed | self.lanes & lanes_where(|lane| bits[lane] != first) == 0).then_some(first)
    }
}

/// The lanes for which `holds` does.
#[inline(always)]
pub fn lanes_where(holds: impl Fn(usize) -> bool) -> u32 {
    let mut found = 0u64;
    for lane in 0..32 {
        found |= u64::from(holds(lane)) << lane;
    }
    found as u32
}

#[inline(always)]
pub fn each_lane(value: impl Fn(usize) -> u64) -> Lanes {
    let mut all = [0; 32];
    for (lane, one) in all.iter_mut().enumerate() {
        *one = value(lane);
    }
    all
}

/// The lanes whose bits may be the address of a variable, which `placement` must then look at.
#[inline(always)]
pub fn address_lanes<W: Word>(layout: Layout, bits: &Lanes) -> u32 {
    if W::CHECKED { lanes_where(|lane| layout.may_be_address(bits[lane])) } else { 0 }
}

/// The `size` bytes at `offset` of a word.
#[inline(always)]
pub fn part(word: u64, offset: usize, size: u8, signed: bool) -> u64 {
    let (bits, sign) =
        ((word >> (offset % 8 * 8)) & byte_mask(size), u64::from(signed) << (size * 8 - 1));
    (bits ^ sign).wrapping_sub(sign)
}

#[inline(always)]
pub fn with_part(word: u64, offset: usize, size: u8, part: u64) -> u64 {
    let shift = offset % 8 * 8;
    word & !(byte_mask(size) << shift) | (part & byte_mask(size)) << shift
}
