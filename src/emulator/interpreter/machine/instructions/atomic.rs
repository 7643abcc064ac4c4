//! Atomic read-modify-write instructions (`atom` and `red`).

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    Core, Pause, Registers, Running, Word, byte_mask,
};
use crate::emulator::interpreter::program::{Atomic, Instr, NO_SITE, Operand, SINK, Update};
use crate::findings::Kind;

impl<W: Word> Core<'_, '_, W> {
    pub fn atomic(
        &mut self,
        registers: &mut Registers<W>,
        atomic: &Atomic,
    ) -> Running<Option<Pause>> {
        let Atomic { access, elements, update, rechecks, commutes } = atomic;
        let (access, pointer, shift) = &self.as_meant(access, registers.read(access.address));
        let operand = |operand: &Operand| registers.read(*operand).map(|bits| bits >> shift);
        let spot = self.reach(access, *pointer, true)?;
        if spot.object == Object::Local {
            return Err(self.fault(Kind::OutOfBounds, "applies an atomic to a local variable"));
        }
        if W::CHECKED
            && !self.block.grid.launch.grouping.is_cooperative
            && self.machine.program.grid_workspace.map(Object::Global) == Some(spot.object)
        {
            let deed = "synchronises the grid, which traps unless the launch is cooperative. Use \
                        `cudaLaunchCooperativeKernel`, or `cooperative = true` in a launch file";
            return Err(self.fault(Kind::Trap, deed));
        }
        let size = access.element;
        let each = || elements.iter().zip((0..).step_by(size.into()));
        let mut writes = true;
        if matches!(update, Update::CompareAndSwap) {
            for ((_, [expected, _]), offset) in each() {
                let [old, expected] = [self.get(spot, offset, size), operand(expected)]
                    .map(|value| self.decisive(value, byte_mask(size), "in a compare-and-swap"));
                writes &= old == expected;
            }
        }
        // A destination may also be a later element's operand.
        let mut olds = [W::UNWRITTEN; Atomic::MOST_ELEMENTS];
        for (((_, [first, second]), offset), kept) in each().zip(&mut olds) {
            let old = self.get(spot, offset, size);
            let new = match update {
                Update::Exchange | Update::CompareAndSwap => operand(second),
                Update::Apply { global, shared } => {
                    let pure =
                        if matches!(spot.object, Object::Global(_)) { global } else { shared };
                    let inputs = [old, operand(first), Value::default(), Value::default()];
                    self.computed(pure, inputs, pure.apply([old.bits, inputs[1].bits, 0, 0]))
                }
            };
            if writes && self.put(spot, offset, size, new) {
                self.machine.progress += 1;
            }
            *kept = W::of(old);
        }
        let is_read = elements.iter().any(|(dst, _)| *dst != SINK);
        let is_order_free = W::CHECKED && *commutes && (!is_read || self.is_result_dropped());
        self.record(access, spot, Effect::Update { writes, rechecks: *rechecks, is_order_free });
        for ((dst, _), old) in elements.iter().zip(olds) {
            registers.write(*dst, old.value().map(|bits| bits << shift));
        }
        Ok(self.turn_after(access, spot, is_read.then(|| olds[0].value().bits)))
    }

    /// Whether this is in a function of the toolkit's, such as `atomicAdd`, whose result the user drops.
    fn is_result_dropped(&self) -> bool {
        let program = self.machine.program;
        let is_the_users = |pc: usize| program.sources[pc].site != NO_SITE;
        let frames = self.thread.calls.callers.iter().skip(2).chain([&self.thread.frame]);
        let call = frames.rev().find(|frame| is_the_users(frame.return_pc));
        let is_dropped = |pc: usize| matches!(program.code[pc], Instr::LoadFrame { dst: SINK, .. });
        !is_the_users(self.thread.pc - 1) && call.is_some_and(|call| is_dropped(call.return_pc))
    }
}
