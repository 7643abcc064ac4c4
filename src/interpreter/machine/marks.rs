//! Carries out the calls of a marked build.

use super::access::Spot;
use super::step::Core;
use super::{Running, Word};
use crate::execution::Kind;
use crate::interpreter::address::Target;
use crate::interpreter::check::{Object, Shadow, Value};
use crate::interpreter::program::{Access, Call, Mark, Space};

impl<W: Word> Core<'_, '_, W> {
    pub fn mark(&mut self, mark: Mark, call: &Call) -> Running<()> {
        let [first, second, third] = [0, 1, 2].map(|index| self.argument(call, index));
        match mark {
            Mark::Overflow => {
                self.report(Kind::SignedOverflow, || "overflows a signed integer".into());
            }
            Mark::FalseAssumption => self.report(Kind::FalseAssumption, || {
                "breaks what the compiler is told to assume".into()
            }),
            Mark::Aligned => self.declare_alignment(first, second, self.site()),
            Mark::Forget => self.forget(first, second),
            Mark::Copies => {
                // Every compiler copies a struct onto itself with `memcpy`, so that much is safe.
                if let distance @ 1.. = first.abs_diff(second)
                    && distance < third
                {
                    let deed = || {
                        format!("calls memcpy on {third} bytes, with ranges {distance} bytes apart")
                    };
                    self.report(Kind::OverlappingCopy, deed);
                }
            }
            Mark::PromiseBegin => self.begin_promise(first, second as u32)?,
            Mark::PromiseEnd => {
                self.machine.checker.end_promise(self.thread.actor.id, first as u32);
            }
        }
        Ok(())
    }

    /// Takes the value from a local whose life begins or ends.
    fn forget(&mut self, address: u64, size: u64) {
        let Some(bounds) = self.bounds(Space::Local, address) else { return };
        let Target::Local { position, .. } = self.machine.layout.resolve(address) else { return };
        let size = size.min(bounds.size.saturating_sub(bounds.offset));
        for at in (position..position + size).map(|at| at as usize) {
            let mut word = self.word(Object::Local, at, 1);
            let bits = word.part(at, 1).bits;
            word.set_part(at, 1, Value { bits, shadow: Shadow::UNWRITTEN });
            self.set_word(Object::Local, at, 1, word);
        }
    }

    /// `variable` is the address of the restricted pointer.
    fn begin_promise(&mut self, variable: u64, id: u32) -> Running<()> {
        let Spot { object, offset, .. } =
            self.reach(&Access::generic(8), Value::defined(variable), false)?;
        let mut pointer = self.word(object, offset, 8).value();
        self.thread.actor.time = self.block.tick();
        let home = (object == Object::Local).then_some(offset);
        let note =
            self.machine.checker.begin_promise(&self.thread.actor, id, home, pointer.shadow.note);
        if pointer.shadow.undefined == 0 {
            pointer.shadow.note = note;
            self.set_word(object, offset, 8, W::of(pointer));
        }
        Ok(())
    }
}
