//! The state of a lockstep group, and access to the registers of all its lanes at once.

use crate::emulator::interpreter::machine::state::{
    Commons, Core, Machine, Row, Stacks, Thread, Word,
};
use crate::emulator::interpreter::program::{Operand, SiteId};
use crate::emulator::semantics::Lanes;
use crate::emulator::semantics::address::Layout;
use std::cmp::Reverse;

pub struct Gang<'a, 'p, W> {
    pub machine: &'a mut Machine<'p, W>,
    pub block: &'a mut Commons<'p, W>,
    pub threads: &'a mut [Thread],
    pub stacks: &'a mut Stacks<W>,
    pub live: u32,
    /// Lanes that are elsewhere, the next to run last.
    pub parked: Vec<(Place, u32)>,
    /// The lanes that are running. Only the lowest keeps its frames up to date.
    pub lanes: u32,
    pub leader: usize,
    /// How many callers and locals the others still have right, unless it is all.
    pub agreed: Option<(usize, usize)>,
}

/// The least runs first, so that the others wait for it where their ways join.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub depth: Reverse<usize>,
    pub calls: u64,
    pub pc: usize,
}

impl<'a, 'p, W: Word> Gang<'a, 'p, W> {
    #[inline(always)]
    pub fn core(&mut self, lane: usize) -> Core<'_, 'p, W> {
        let (machine, block, stacks) = (&mut *self.machine, &mut *self.block, &mut *self.stacks);
        Core { machine, block, thread: &mut self.threads[lane], stacks }
    }

    #[inline(always)]
    pub fn place(&self, lane: usize) -> Place {
        let Thread { calls, frame, pc, .. } = &self.threads[lane];
        Place { depth: Reverse(calls.callers.len()), calls: frame.calls, pc: *pc }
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
        (each_lane(|lane| row.bits[lane].wrapping_add(operand.plus)), row.shaded() & self.lanes)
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
pub fn addresses<W: Word>(layout: Layout, bits: &Lanes) -> u32 {
    if W::CHECKED { lanes_where(|lane| layout.may_be_address(bits[lane])) } else { 0 }
}
