//! `ld` and `st`, and the scheduling points after volatile and atomic accesses.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Pause, Registers, ResolvedAddress, Schedule, ThreadContext, Wait, Word,
};
use crate::emulator::interpreter::program::{Access, Operand, Reg, Strength};
use std::hash::BuildHasher;

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn load_one(&mut self, access: &Access, pointer: Value) -> ExecResult<Value> {
        let resolved = self.resolve(access, pointer, false)?;
        let value = self.loaded(resolved, 0, access.size);
        self.record(access, resolved, Effect::Read);
        Ok(value)
    }

    #[inline(always)]
    fn loaded(&mut self, resolved: ResolvedAddress, offset: usize, size: u8) -> Value {
        let value = self.get(resolved, offset, size);
        if W::CHECKED
            && self.machine.checker.racy_loads.is_some()
            && let Object::Global(index) = resolved.object
        {
            let (site, start) = (self.site(), resolved.offset + offset);
            let filled = self.machine.checker.racy_loads.as_mut().and_then(|loads| {
                loads.load(site, &self.thread.sync, index, start..start + usize::from(size))
            });
            return Value { bits: filled.unwrap_or(value.bits), ..value };
        }
        value
    }

    #[inline(never)]
    pub fn load(
        &mut self,
        registers: &mut Registers<W>,
        access: &Access,
        dst: &[Reg],
        signed: bool,
    ) -> ExecResult<Option<Pause>> {
        let (access, pointer, shift) = &self.source_access(access, registers.read(access.address));
        let resolved = self.resolve(access, *pointer, false)?;
        self.record(access, resolved, Effect::Read);
        let mut seen = 0u64;
        for (index, &dst) in dst.iter().enumerate() {
            let value = self.loaded(resolved, index * usize::from(access.element), access.element);
            let value = value.map(|bits| bits << shift);
            seen = seen.rotate_left(16) ^ value.bits;
            registers.write(dst, if signed { value.sign_extended(access.element) } else { value });
        }
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        Ok(self.pause_after(access, resolved, Some(seen)))
    }

    #[inline(never)]
    pub fn store(
        &mut self,
        registers: &Registers<W>,
        access: &Access,
        src: &[Operand],
    ) -> ExecResult<Option<Pause>> {
        let resolved = self.resolve(access, registers.read(access.address), true)?;
        if self.machine.probe.is_some() && !self.probe_store(registers, access, resolved, src) {
            return Ok(None);
        }
        let mut is_silent = true;
        for (index, &src) in src.iter().enumerate() {
            let offset = index * usize::from(access.element);
            is_silent &= !self.put(resolved, offset, access.element, registers.read(src));
        }
        self.record(access, resolved, Effect::Write { is_silent });
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        self.machine.progress += u64::from(!is_silent);
        Ok(self.pause_after(access, resolved, None))
    }

    /// `seen` stands for what the access read, if anything.
    pub fn pause_after(
        &mut self,
        access: &Access,
        resolved: ResolvedAddress,
        seen: Option<u64>,
    ) -> Option<Pause> {
        if resolved.object == Object::Local {
            return None;
        }
        let is_volatile = access.order.strength == Strength::Volatile;
        let (machine, thread) = (&mut *self.machine, &mut *self.thread);
        machine.has_signalled |= (thread.has_fenced || access.order.release)
            && matches!(resolved.object, Object::Global(_));
        if let Some(seen) = seen {
            if is_volatile {
                let read = rustc_hash::FxBuildHasher.hash_one((thread.sync.id, thread.pc, seen));
                machine.volatile_reads = machine.volatile_reads.wrapping_add(read);
            }
            if thread.polls.repeats(thread.pc, resolved.address, seen) {
                machine.checker.contention.polled = true;
                thread.wait = Wait::Memory((resolved.object, resolved.offset));
                return Some(Pause::Polling);
            }
        }
        match machine.schedule {
            Schedule::Lockstep if is_volatile => Some(Pause::NextLane),
            Schedule::Interleaved => Some(Pause::Preempted),
            _ => None,
        }
    }
}
