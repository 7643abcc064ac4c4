//! The device functions that the driver provides: `vprintf`, `__assertfail`, `malloc` and `free`.

use super::Machine;
use super::memory::POISON;
use super::warp::Warp;
use crate::emulator::sass::error::{RunError, RunResult};
use crate::emulator::sass::instruction::{Access, Space, Target};
use crate::emulator::sass::module::address_of;
use crate::emulator::sass::syntax::Register;
use crate::emulator::semantics::printf::Printer;
use crate::ptx::launch::LaunchError;

/// The argument registers of the calling convention. The result is returned in the first.
const ARGUMENTS: [u8; 2] = [4, 6];
const RETURN_ADDRESS: u8 = 20;

struct Caller<'m, 'a> {
    machine: &'m mut Machine<'a>,
    thread: usize,
}

impl Printer for Caller<'_, '_> {
    type Error = RunError;

    fn read(&mut self, address: u64, size: u8) -> RunResult<u64> {
        let access = Access { space: Space::Generic, bytes: size.into(), is_signed: false };
        Ok(self.machine.memory.load(access, address, self.thread)? as u64)
    }

    fn printed(&mut self) -> &mut String {
        &mut self.machine.printed
    }
}

impl Machine<'_> {
    /// Calls a driver function for one lane, and returns the return address.
    pub(super) fn call_driver(
        &mut self,
        warp: &mut Warp,
        lane: usize,
        function: &str,
    ) -> RunResult<u64> {
        let register = |number| Register { number, is_uniform: false };
        let pair = |number| {
            warp.word(register(number), lane) | (warp.word(register(number + 1), lane) << 32)
        };
        let ([first, second], return_address) = (ARGUMENTS.map(pair), pair(RETURN_ADDRESS));
        let mut caller = Caller { machine: self, thread: warp.first_thread + lane };
        let result = match function {
            "vprintf" => caller.printf(first, second)?,
            "__assertfail" => {
                let what = format!("the assertion `{}` fails", caller.string(first, usize::MAX)?);
                return Err(RunError::Trapped(LaunchError::Assert, what));
            }
            "malloc" if (1..=self.plan.limits.heap() - self.heap_bytes).contains(&first) => {
                self.heap_bytes += first;
                self.memory.objects.push(vec![POISON; first as usize]);
                address_of(self.memory.objects.len() - 1)
            }
            "free" => {
                let mut objects = self.memory.objects.iter_mut().enumerate();
                let freed = objects.find(|(object, _)| address_of(*object) == first);
                let size = freed.map_or(0, |(_, bytes)| std::mem::take(bytes).len());
                self.heap_bytes = self.heap_bytes.saturating_sub(size as u64);
                0
            }
            _ => 0,
        };
        warp.write(Target::Register(register(ARGUMENTS[0]), 2), lane, result.into());
        Ok(return_address)
    }
}
