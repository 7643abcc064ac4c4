//! The state of a lockstep group, and access to the registers of all its lanes at once.

use crate::emulator::interpreter::machine::state::{
    BlockContext, Machine, Row, Thread, ThreadContext, WarpStacks, Word,
};
use crate::emulator::interpreter::program::{Operand, SiteId};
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
