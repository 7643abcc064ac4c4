//! Passes a thread's results and stores to the attached `Probe`, which may replace or skip them.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::state::{
    Registers, ResolvedAddress, ThreadContext, Word,
};
use crate::emulator::interpreter::program::{Access, Operand, Reg, low_bits};
use std::hash::BuildHasher;

impl<W: Word> ThreadContext<'_, '_, W> {
    fn number(&self) -> u64 {
        let id = self.thread.sync.id;
        (self.block.grid.number as u64) << 32 | u64::from(id.block() << 10 | id.in_block())
    }

    /// `size` is that of the register, and 0 for a predicate.
    pub fn probe_result(&mut self, registers: &mut Registers<W>, dst: Reg, size: u8) {
        let (thread, instruction) = (self.number(), self.thread.pc - 1);
        if let Some(probe) = self.machine.probe.as_mut().filter(|probe| probe.thread == thread) {
            let bits = registers.read(Operand::register(dst)).bits
                & low_bits((8 * u32::from(size)).max(1));
            let seen = probe.see_result(instruction, size.div_ceil(4).into(), bits.into()) as u64;
            if seen != bits {
                registers.write(dst, Value::defined(seen));
            }
        }
    }

    /// False if the probe leaves the store out.
    #[cold]
    pub fn probe_store(
        &mut self,
        registers: &Registers<W>,
        access: &Access,
        resolved: ResolvedAddress,
        src: &[Operand],
    ) -> bool {
        let (thread, program) = (self.number(), self.machine.program);
        let name = match resolved.object {
            Object::Global(index) => program.globals.get(index).map(|it| &it.name),
            Object::Shared(index) => Some(&program.shared[index % program.shared.len()].name),
            Object::Local => None,
        };
        let (Some(probe), Some(name)) = (&mut self.machine.probe, name) else { return true };
        probe.see_store(thread, resolved.address..resolved.address + u64::from(access.size));
        let bytes = |src: &Operand| {
            registers.read(*src).bits.to_le_bytes().into_iter().take(access.element.into())
        };
        let first = (thread, rustc_hash::FxBuildHasher.hash_one(name), resolved.offset);
        probe.allows(self.thread.pc - 1, first, src.iter().flat_map(bytes))
    }
}
