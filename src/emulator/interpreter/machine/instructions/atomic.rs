//! Atomic read-modify-write instructions (`atom` and `red`).

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Pause, Registers, ThreadContext, Word, byte_mask,
};
use crate::emulator::interpreter::program::{Atomic, Instr, NO_SITE, Operand, SINK, Update};
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn atomic(
        &mut self,
        registers: &mut Registers<W>,
        atomic: &Atomic,
    ) -> ExecResult<Option<Pause>> {
        let Atomic { access, elements, update, rechecks, commutes } = atomic;
        let (access, pointer, shift) = &self.source_access(access, registers.read(access.address));
        let operand = |operand: &Operand| registers.read(*operand).map(|bits| bits >> shift);
        let resolved = self.resolve(access, *pointer, true)?;
        if resolved.object == Object::Local {
            return Err(self.trap(Kind::OutOfBounds, "applies an atomic to a local variable"));
        }
        if W::CHECKED
            && !self.block.grid.launch.grouping.is_cooperative
            && self.machine.program.grid_workspace.map(Object::Global) == Some(resolved.object)
        {
            let action = "synchronises the grid, which traps unless the launch is cooperative. Use \
                        `cudaLaunchCooperativeKernel`, or `cooperative = true` in a launch file";
            return Err(self.trap(Kind::Trap, action));
        }
        let size = access.element;
        let each = || elements.iter().zip((0..).step_by(size.into()));
        let mut writes = true;
        if matches!(update, Update::CompareAndSwap) {
            for ((_, [expected, _]), offset) in each() {
                let [old, expected] =
                    [self.get(resolved, offset, size), operand(expected)].map(|value| {
                        self.require_defined(value, byte_mask(size), "in a compare-and-swap")
                    });
                writes &= old == expected;
            }
        }
        // A destination may also be a later element's operand.
        let mut olds = [W::UNWRITTEN; Atomic::MAX_ELEMENTS];
        for (((_, [first, second]), offset), kept) in each().zip(&mut olds) {
            let old = self.get(resolved, offset, size);
            let new = match update {
                Update::Exchange | Update::CompareAndSwap => operand(second),
                Update::Apply { global, shared } => {
                    let pure =
                        if matches!(resolved.object, Object::Global(_)) { global } else { shared };
                    let inputs = [old, operand(first), Value::default(), Value::default()];
                    self.checked_result(pure, inputs, pure.apply([old.bits, inputs[1].bits, 0, 0]))
                }
            };
            if writes && self.put(resolved, offset, size, new) {
                self.machine.progress += 1;
            }
            *kept = W::of(old);
        }
        let is_read = elements.iter().any(|(dst, _)| *dst != SINK);
        let is_order_free = W::CHECKED && *commutes && (!is_read || self.is_result_dropped());
        self.record(
            access,
            resolved,
            Effect::Update { writes, rechecks: *rechecks, is_order_free },
        );
        for ((dst, _), old) in elements.iter().zip(olds) {
            registers.write(*dst, old.value().map(|bits| bits << shift));
        }
        let pause = self.pause_after(access, resolved, is_read.then(|| olds[0].value().bits));
        Ok(pause.or(Some(Pause::Atomic)))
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
