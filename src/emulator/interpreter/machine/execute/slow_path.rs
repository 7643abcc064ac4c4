//! Dispatches the less frequent instructions, which are kept out of the inner loop to keep that small.

use crate::emulator::interpreter::check::{OriginKind, Value};
use crate::emulator::interpreter::machine::state::{
    ExecResult, LOW_32_BITS, Pause, Registers, ThreadContext, Word, refused,
};
use crate::emulator::interpreter::program::{Barrier, Fence, Operand, Pure, Slow, low_bits};
use crate::emulator::semantics::Eval;
use crate::emulator::semantics::barrier::BARRIERS;
use crate::findings::Kind;

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(never)]
    pub fn slow_path(
        &mut self,
        registers: &mut Registers<W>,
        slow: &Slow,
    ) -> ExecResult<Option<Pause>> {
        match slow {
            Slow::Compute { dst, pure, src } => {
                let result = self.compute(pure, src.map(|operand| registers.read(operand)));
                registers.write(*dst, result);
            }
            Slow::Pack { dst, parts, bits } => registers.write(*dst, pack(registers, parts, *bits)),
            Slow::Unpack { parts, src, bits } => {
                let whole = registers.read(*src);
                self.check_truncation(whole.bits, (*bits / 8) as u8);
                for (&part, index) in parts.iter().zip(0..) {
                    registers
                        .write(part, whole.map(|all| (all >> (index * bits)) & low_bits(*bits)));
                }
            }
            Slow::IsSpace { dst, address, window } => {
                let address = registers.read(*address);
                let bits = self.lies_in(address.bits, *window).into();
                registers.write(*dst, Value { bits, shadow: address.shadow.spread() });
            }
            Slow::WidenAddress { dst, src, window } => {
                let short = registers.read(*src);
                registers.write(*dst, Value { bits: self.widen(short.bits, *window)?, ..short });
            }
            Slow::RequireDefined { src, mask } => {
                self.require_defined(registers.read(*src), *mask, "as an operand");
            }
            Slow::Atomic(atomic) => return self.atomic(registers, atomic),
            Slow::Fence(fence) => {
                self.thread.has_fenced |= matches!(fence, Fence::All(order) if order.release);
                if W::CHECKED {
                    self.thread.sync.fence(*fence, self.block.tick());
                }
            }
            Slow::Commit(queue) => self.commit(*queue),
            Slow::Await { queue, left, reads_only } => {
                self.await_groups(*queue, *left, *reads_only)
            }
            Slow::Bulk(bulk) => self.bulk(registers, bulk)?,
            Slow::SignalledStore(store) => self.signalled_store(registers, store)?,
            Slow::Clear { to, size, discards } => self.clear(registers, to, *size, *discards)?,
            Slow::Mbarrier(mbarrier) => return self.mbarrier(registers, mbarrier),
            Slow::ClusterArrive { releases } => self.arrive_in_cluster(*releases)?,
            Slow::ClusterWait => return Ok(self.wait_for_cluster()),
            Slow::MapClusterAddress { dst, address, space, rank } => {
                let found = self.locate(
                    registers.read(*address),
                    *space,
                    rank.map(|rank| registers.read(rank)),
                );
                registers.write(*dst, found);
            }
            Slow::Matrix(_) => return Ok(Some(Pause::Matrix)),
            Slow::Texturing(texturing) => self.texturing(registers, texturing)?,
            Slow::AwaitLaunch if self.machine.checker.footprint.is_some() => {
                self.thread.sync.await_primary_launch()
            }
            Slow::ReleaseLaunch => {
                self.thread.has_released_dependents = true;
                if let Some(footprint) = &mut self.machine.checker.footprint {
                    footprint.releases_early |= !self.thread.sync.follows_primary_launch();
                }
            }
            Slow::AsmOutput { dst } if W::CHECKED => {
                let (mut value, site) = (registers.read(Operand::register(*dst)), self.site());
                if value.shadow.undefined != 0
                    && self.machine.checker.is_from_a_variable(value.shadow.tag)
                {
                    value.shadow.tag = self.machine.checker.origin(OriginKind::AsmOutput, site);
                    registers.write(*dst, value);
                }
            }
            Slow::Nothing | Slow::AwaitLaunch | Slow::AsmOutput { .. } => {}
            Slow::Copy { to, from, filled } => self.copy(registers, to, from, *filled)?,
            Slow::Alloca { dst, size, align } => {
                let size = self.require_defined(registers.read(*size), u64::MAX, "as a size");
                registers.write(*dst, Value::defined(self.alloca(size, *align)?));
            }
            Slow::StackSave { dst } => {
                registers.write(*dst, Value::defined(self.thread.calls.locals.len() as u64));
            }
            Slow::StackRestore { src } => self.restore_stack(registers.read(*src).bits),
            Slow::Collective(collective) => {
                let mask = self.require_defined(
                    registers.read(collective.mask),
                    LOW_32_BITS,
                    "as a warp mask",
                );
                let own = 1 << self.thread.sync.id.lane();
                if W::CHECKED && mask & own == 0 {
                    self.report(Kind::BadWarpMask, || {
                        format!("is not in its own mask, {mask:#010x}")
                    });
                }
                self.thread.participants = (mask | own) as u32;
                return Ok(Some(Pause::Collective));
            }
            Slow::ActiveMask { .. } => return Ok(Some(Pause::ActiveMask)),
            Slow::Barrier(barrier) => return self.barrier(registers, barrier).map(Some),
            Slow::ProbeResult { dst, size } => self.probe_result(registers, *dst, *size),
            Slow::Exit => return Ok(Some(Pause::Exit)),
            Slow::Trap => return Err(self.trap(Kind::Trap, "traps")),
            Slow::FellOff => {
                return Err(self.trap(Kind::MissingReturn, "runs off the end of a function"));
            }
            Slow::Refuse(what) => return refused(what),
        }
        Ok(None)
    }

    fn compute(&mut self, pure: &Pure, inputs: [Value; 4]) -> Value {
        let bits @ [a, b, c, _] = inputs.map(|input| input.bits);
        let Eval::Carry { eval, reads, writes } = &pure.eval else {
            return self.checked_result(pure, inputs, pure.apply(bits));
        };
        let (bits, carry) = eval(a, b, c, self.thread.carry.bits != 0);
        let mut result = self.checked_result(pure, inputs, bits);
        if W::CHECKED && *reads {
            result.shadow = result.shadow.union(self.thread.carry.shadow);
        }
        if *writes {
            self.thread.carry = Value { bits: carry.into(), shadow: result.shadow.spread() };
        }
        result
    }

    fn barrier(&mut self, registers: &Registers<W>, barrier: &Barrier) -> ExecResult<Pause> {
        let mut read = |operand| {
            self.require_defined(registers.read(operand), LOW_32_BITS, "in a barrier") as u32
        };
        let (number, threads) = (read(barrier.number), barrier.threads.map(read));
        if number as usize >= BARRIERS || threads.is_some_and(|count| !count.is_multiple_of(32)) {
            let action = "names a barrier past the last, or a count that is not of whole warps";
            return Err(self.trap(Kind::DivergentBarrier, action));
        }
        (self.thread.barrier, self.thread.participants) = (number as u8, threads.unwrap_or(0));
        Ok(Pause::Barrier)
    }
}

fn pack<W: Word>(registers: &Registers<W>, parts: &[Operand], bits: u32) -> Value {
    let add = |whole: Value, (&part, index)| {
        whole.with_field(index * bits, registers.read(part).map(|part| part & low_bits(bits)))
    };
    parts.iter().zip(0u32..).fold(Value::default(), add)
}
