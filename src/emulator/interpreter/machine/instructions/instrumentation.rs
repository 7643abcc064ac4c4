//! Executes the calls that an instrumented build adds to the user's source. They tell the checker what
//! C++ requires but PTX no longer shows, such as signedness and the lifetimes of variables.

use crate::emulator::interpreter::check::{Object, Shadow, Value};
use crate::emulator::interpreter::machine::state::{
    Bounds, ExecResult, LocalState, ResolvedAddress, ThreadContext, Word,
};
use crate::emulator::interpreter::program::{Access, Call, Mark, Space};
use crate::emulator::semantics::address::Target;
use crate::findings::Kind;

/// No object is this large, so a pointer that moves so far has left its own.
const MAX_POINTER_STEP: u128 = 1 << 36;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn instrumentation_call(&mut self, mark: Mark, call: &Call) -> ExecResult<()> {
        let [first, second, third] = [0, 1, 2].map(|index| self.argument(call, index));
        match mark {
            Mark::Overflow => {
                self.report(Kind::SignedOverflow, || "overflows a signed integer".into());
            }
            Mark::FalseAssumption => self.report(Kind::FalseAssumption, || {
                "breaks what the compiler is told to assume".into()
            }),
            Mark::Aligned => self.declare_alignment(first, second, self.site()),
            Mark::Forget => self.make_undefined(first, second),
            Mark::Copies => {
                // Every compiler copies a struct onto itself with `memcpy`, so that much is safe.
                if let distance @ 1.. = first.abs_diff(second)
                    && distance < third
                {
                    let action = || {
                        format!("calls memcpy on {third} bytes, with ranges {distance} bytes apart")
                    };
                    self.report(Kind::OverlappingCopy, action);
                }
            }
            Mark::PromiseBegin => self.begin_restrict_scope(first, second as u32)?,
            Mark::PromiseEnd => {
                self.machine.checker.end_restrict_scope(self.thread.sync.id, first as u32);
            }
            Mark::Step => {
                let length = self.argument(call, 3);
                self.check_pointer_step(first, (second as i64, third), length);
            }
            Mark::Pun => self.check_cast_alignment(first, second, third != 0),
            Mark::Referent if first == 0 => {
                self.report(Kind::InvalidValue, || "uses a reference to a null pointer".into());
            }
            Mark::Referent if !first.is_multiple_of(second) => {
                self.report(Kind::InvalidValue, || {
                    format!("uses a reference that is not aligned to its type's {second} bytes")
                });
            }
            Mark::Referent => {}
            Mark::ScopeBegin => {
                for local in self.thread.calls.locals.iter_mut() {
                    if local.scope == first as u16 {
                        local.state = LocalState::Writable;
                    }
                }
            }
            Mark::ScopeEnd => self.set_local_state(first, second, LocalState::Ended),
            Mark::Constant => self.set_local_state(first, second, LocalState::Constant),
            Mark::FunctionEnd => self.check_function_end(first != 0),
            Mark::ShiftOverflow => {
                self.report(Kind::InvalidValue, || "shifts bits out of a signed integer".into());
            }
            Mark::CountOfZero => self
                .report(Kind::InvalidValue, || "counts the leading or trailing zeros of 0".into()),
        }
        Ok(())
    }

    /// A pointer moves by `count` elements. `length` is that of its array, or 0 if it is not known.
    fn check_pointer_step(&mut self, from: u64, (count, element): (i64, u64), length: u64) {
        let bytes = i128::from(count) * i128::from(element);
        if count == 0 {
            return;
        }
        if from == 0 {
            return self.report(Kind::PointerOverflow, || "adds to a null pointer".into());
        }
        if bytes.unsigned_abs() >= MAX_POINTER_STEP {
            return self.report(Kind::PointerOverflow, || {
                format!("moves a pointer by {bytes} bytes, which no object spans")
            });
        }
        let Some(Bounds { object, offset, size, .. }) = self.bounds(Space::Generic, from) else {
            return;
        };
        let (start, size) = (i128::from(offset as i64), i128::from(size));
        let end = start + bytes;
        // A pointer past the end does no harm until it is compared, or comes back.
        if (start < 0) != (end < 0) || (start > size && end <= size) {
            let name = self.machine.checker.report.describe_object(object);
            self.report(Kind::PointerOverflow, || {
                format!("moves a pointer from byte {start} to byte {end} of {name}, which has {size} bytes")
            });
        } else if length != 0 && count as u64 >= length && (0..size).contains(&end) {
            self.report(Kind::MemberOverrun, || {
                format!("uses index {count} of a member or row of {length} elements")
            });
        }
    }

    fn set_local_state(&mut self, address: u64, scope: u64, state: LocalState) {
        if let Some(local) = self.local_at(address) {
            (local.state, local.scope) = (state, scope as u16);
        }
    }

    /// Takes the value from a local whose life begins or ends.
    fn make_undefined(&mut self, address: u64, size: u64) {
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
    fn begin_restrict_scope(&mut self, variable: u64, id: u32) -> ExecResult<()> {
        let ResolvedAddress { object, offset, .. } =
            self.resolve(&Access::generic(8), Value::defined(variable), false)?;
        let mut pointer = self.word(object, offset, 8).value();
        self.thread.sync.time = self.block.tick();
        let home = (object == Object::Local).then_some(offset);
        let tag = self.machine.checker.begin_restrict_scope(
            &self.thread.sync,
            id,
            home,
            pointer.shadow.tag,
        );
        if pointer.shadow.undefined == 0 {
            pointer.shadow.tag = tag;
            self.set_word(object, offset, 8, W::of(pointer));
        }
        Ok(())
    }
}
