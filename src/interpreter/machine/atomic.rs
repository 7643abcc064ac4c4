//! Atomic updates and asynchronous copies.

use super::access::Effect;
use super::step::{Core, Pause};
use super::word::{Registers, byte_mask};
use super::{Running, Word};
use crate::execution::Kind;
use crate::interpreter::check::{Object, Value};
use crate::interpreter::program::{Access, Atomic, Operand, SINK, Update};

impl<W: Word> Core<'_, '_, W> {
    pub fn atomic(&mut self, registers: &mut [W], atomic: &Atomic) -> Running<Option<Pause>> {
        let Atomic { access, elements, update, rechecks } = atomic;
        let spot = self.reach(access, registers.read(access.address), true)?;
        if spot.object == Object::Local {
            return Err(self.fault(Kind::OutOfBounds, "applies an atomic to a local variable"));
        }
        let size = access.element;
        let each = || elements.iter().zip((0..).step_by(size.into()));
        let mut writes = true;
        if matches!(update, Update::CompareAndSwap) {
            for ((_, [expected, _]), offset) in each() {
                let [old, expected] = [self.get(spot, offset, size), registers.read(*expected)]
                    .map(|value| self.decisive(value, byte_mask(size), "in a compare-and-swap"));
                writes &= old == expected;
            }
        }
        // A destination may also be a later element's operand.
        let mut olds = [W::UNWRITTEN; Atomic::MOST_ELEMENTS];
        for (((_, [first, second]), offset), kept) in each().zip(&mut olds) {
            let old = self.get(spot, offset, size);
            let new = match update {
                Update::Exchange | Update::CompareAndSwap => registers.read(*second),
                Update::Apply { global, shared } => {
                    let pure =
                        if matches!(spot.object, Object::Global(_)) { global } else { shared };
                    let inputs = [old, registers.read(*first), Value::default(), Value::default()];
                    self.computed(pure, inputs, pure.apply([old.bits, inputs[1].bits, 0, 0]))
                }
            };
            if writes && self.put(spot, offset, size, new) {
                self.machine.progress += 1;
            }
            *kept = W::of(old);
        }
        self.record(access, spot, Effect::Update { writes, rechecks: *rechecks });
        for ((dst, _), old) in elements.iter().zip(olds) {
            registers.write(*dst, old.value());
        }
        let is_read = elements.iter().any(|(dst, _)| *dst != SINK);
        Ok(self.turn_after(access, spot, is_read.then(|| olds[0].value().bits)))
    }

    pub fn copy(
        &mut self,
        registers: &[W],
        to: &Access,
        from: &Access,
        filled: Operand,
    ) -> Running<()> {
        let filled = self.decisive(registers.read(filled), u32::MAX.into(), "as a size");
        let from = Access { needed: filled.min(from.size.into()) as u8, ..*from };
        let mut bytes = [Value::default(); 16];
        if from.needed != 0 {
            let spot = self.reach(&from, registers.read(from.address), false)?;
            self.record(&from, spot, Effect::Read);
            for (offset, byte) in bytes.iter_mut().enumerate().take(from.needed.into()) {
                *byte = self.get(spot, offset, 1);
            }
        }
        let spot = self.reach(to, registers.read(to.address), true)?;
        let mut is_silent = true;
        for (offset, byte) in bytes.into_iter().enumerate().take(to.size.into()) {
            is_silent &= !self.put(spot, offset, 1, byte);
        }
        self.record(to, spot, Effect::Write { is_silent });
        Ok(())
    }
}
