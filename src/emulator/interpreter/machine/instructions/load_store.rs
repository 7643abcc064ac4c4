//! `ld` and `st`, and the scheduling points after volatile and atomic accesses.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::memory::Effect;
use crate::emulator::interpreter::machine::state::{
    Core, Pause, Registers, Running, Schedule, Spot, Wait, Word,
};
use crate::emulator::interpreter::program::{Access, Operand, Reg, Strength};
use std::hash::BuildHasher;

impl<W: Word> Core<'_, '_, W> {
    #[inline(always)]
    pub fn load_one(&mut self, access: &Access, pointer: Value) -> Running<Value> {
        let spot = self.reach(access, pointer, false)?;
        let value = self.get(spot, 0, access.size);
        self.record(access, spot, Effect::Read);
        Ok(value)
    }

    #[inline(never)]
    pub fn load(
        &mut self,
        registers: &mut Registers<W>,
        access: &Access,
        dst: &[Reg],
        signed: bool,
    ) -> Running<Option<Pause>> {
        let (access, pointer, shift) = &self.as_meant(access, registers.read(access.address));
        let spot = self.reach(access, *pointer, false)?;
        self.record(access, spot, Effect::Read);
        let mut seen = 0u64;
        for (index, &dst) in dst.iter().enumerate() {
            let value = self.get(spot, index * usize::from(access.element), access.element);
            let value = value.map(|bits| bits << shift);
            seen = seen.rotate_left(16) ^ value.bits;
            registers.write(dst, if signed { value.sign_extended(access.element) } else { value });
        }
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        Ok(self.turn_after(access, spot, Some(seen)))
    }

    #[inline(never)]
    pub fn store(
        &mut self,
        registers: &Registers<W>,
        access: &Access,
        src: &[Operand],
    ) -> Running<Option<Pause>> {
        let spot = self.reach(access, registers.read(access.address), true)?;
        if self.machine.probe.is_some() && !self.show_store(registers, access, spot, src) {
            return Ok(None);
        }
        let mut is_silent = true;
        for (index, &src) in src.iter().enumerate() {
            let offset = index * usize::from(access.element);
            is_silent &= !self.put(spot, offset, access.element, registers.read(src));
        }
        self.record(access, spot, Effect::Write { is_silent });
        if access.order.strength == Strength::Plain {
            return Ok(None);
        }
        self.machine.progress += u64::from(!is_silent);
        Ok(self.turn_after(access, spot, None))
    }

    /// `seen` stands for what the access read, if anything.
    pub fn turn_after(&mut self, access: &Access, spot: Spot, seen: Option<u64>) -> Option<Pause> {
        if spot.object == Object::Local {
            return None;
        }
        let is_volatile = access.order.strength == Strength::Volatile;
        let (machine, thread) = (&mut *self.machine, &mut *self.thread);
        machine.has_signalled |=
            (thread.has_fenced || access.order.release) && matches!(spot.object, Object::Global(_));
        if let Some(seen) = seen {
            if is_volatile {
                let read = rustc_hash::FxBuildHasher.hash_one((thread.actor.id, thread.pc, seen));
                machine.volatile_reads = machine.volatile_reads.wrapping_add(read);
            }
            if thread.polls.repeats(thread.pc, spot.address, seen) {
                machine.checker.contest.polled = true;
                thread.wait = Wait::Memory((spot.object, spot.offset));
                return Some(Pause::Polling);
            }
        }
        match machine.schedule {
            Schedule::Lockstep if is_volatile => Some(Pause::InStep),
            Schedule::Interleaved => Some(Pause::Busy),
            _ => None,
        }
    }
}
