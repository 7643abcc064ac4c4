//! The device functions that the driver supplies: `printf`, `malloc`, `free`, failed assertions, and
//! the conditions of graphs.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::memory::{Chunk, Effect};
use crate::emulator::interpreter::machine::state::{
    ExecResult, Region, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{Access, Builtin, Call, Space};
use crate::emulator::semantics::address::{self, Target};
use crate::emulator::semantics::printf::Printer;
use crate::findings::Kind;
use crate::ptx::launch::{LaunchError, Outcome};

/// What `malloc` takes from the heap is a multiple of this.
const HEAP_ALIGNMENT: u64 = 16;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn builtin(&mut self, builtin: Builtin, call: &Call) -> ExecResult<()> {
        let [first, second] = match builtin {
            Builtin::Mark(mark) if W::CHECKED => return self.instrumentation_call(mark, call),
            _ => [0, 1].map(|index| self.argument(call, index)),
        };
        let result = match builtin {
            Builtin::Printf => Some(self.printf(first, second)?),
            Builtin::AssertFail => {
                let action = format!("fails the assertion `{}`", self.string(first, usize::MAX)?);
                let mut outcome = self.trap(Kind::Trap, &action);
                if let Outcome::Trapped(error, _) = &mut *outcome {
                    *error = LaunchError::Assert;
                }
                return Err(outcome);
            }
            Builtin::Malloc | Builtin::Free if self.machine.is_shard() => {
                return refused("heap allocation in a shard");
            }
            Builtin::Malloc => Some(self.malloc(first)?),
            Builtin::Free => self.free(first).map(|()| None)?,
            Builtin::SetCondition => self.set_condition(first, second).map(|()| None)?,
            Builtin::Mark(_) => None,
        };
        if let Some((slot, result)) = call.result.filter(|slot| slot.size != 0).zip(result) {
            self.store_local(self.thread.frame.position + slot.offset, 8, Value::defined(result));
        }
        Ok(())
    }

    /// Reads on behalf of a built-in function, with all the checks of a load.
    pub fn fetch(&mut self, address: u64, size: u8) -> ExecResult<u64> {
        let access = Access::generic(size);
        let resolved = self.resolve(&access, Value::defined(address), false)?;
        self.record(&access, resolved, Effect::Read);
        let value = self.get(resolved, 0, size);
        Ok(self.require_defined(value, u64::MAX, "in printed text"))
    }

    /// CUDA leaves concurrent calls undefined, so this is a plain store.
    fn set_condition(&mut self, handle: u64, value: u64) -> ExecResult<()> {
        if self.bounds(Space::Global, handle).is_none() {
            return refused("a condition of a graph that the launch does not describe");
        }
        let value = Chunk([Value::defined(value), Value::default()]);
        self.write_chunk(&Access::generic(4), Value::defined(handle), value, None, None)
    }

    fn malloc(&mut self, size: u64) -> ExecResult<u64> {
        let machine = &mut *self.machine;
        let heap = machine.plan.limits.heap().min(limits::GLOBAL_BYTES);
        if size == 0 || size > heap.saturating_sub(machine.heap_bytes) {
            return Ok(0);
        }
        // Addresses are never used again, so that a use after `free` always shows.
        if machine.globals.len() >= address::MAX_GLOBAL_OBJECTS {
            return refused(format!("more than {} allocations", address::MAX_GLOBAL_OBJECTS));
        }
        machine.heap_bytes += size.next_multiple_of(HEAP_ALIGNMENT);
        machine.globals.push(Region::unwritten(size as usize));
        Ok(machine.layout.global(machine.globals.len() - 1))
    }

    fn free(&mut self, address: u64) -> ExecResult<()> {
        match self.machine.layout.resolve(address) {
            _ if address == 0 => Ok(()),
            Target::Global { object, offset: 0 }
                if self.is_on_heap(Object::Global(object))
                    && self.machine.globals.get(object).is_some_and(|region| region.size != 0) =>
            {
                let machine = &mut *self.machine;
                let mut freed =
                    std::mem::replace(&mut machine.globals[object], Region::unwritten(0));
                machine.heap_bytes -= (freed.size as u64).next_multiple_of(HEAP_ALIGNMENT);
                machine.checker.release_history(&mut freed.history);
                Ok(())
            }
            _ => Err(self.trap_unmapped("frees what is not a live allocation")),
        }
    }
}

impl<W: Word> Printer for ThreadContext<'_, '_, W> {
    type Error = Box<Outcome>;

    fn read(&mut self, address: u64, size: u8) -> ExecResult<u64> {
        self.machine.steps += 1;
        self.fetch(address, size)
    }

    fn printed(&mut self) -> &mut String {
        &mut self.machine.printed
    }
}
