//! The instructions that lie outside the inner loop.

use super::barrier::BARRIERS;
use super::row::Registers;
use super::step::{Core, Pause};
use super::{Running, Word, refused};
use crate::emulator::interpreter::address::Target;
use crate::emulator::interpreter::check::{Cause, Value, coordinate};
use crate::emulator::interpreter::program::{
    Barrier, Fence, GlobalKind, Operand, Pure, Slow, Special, Window, low_bits,
};
use crate::emulator::semantics::Eval;
use crate::findings::Kind;

const WORD: u64 = u32::MAX as u64;

impl<W: Word> Core<'_, '_, W> {
    #[inline(never)]
    pub fn slow_path(
        &mut self,
        registers: &mut Registers<W>,
        slow: &Slow,
    ) -> Running<Option<Pause>> {
        match slow {
            Slow::Compute { dst, pure, src } => {
                let result = self.compute(pure, src.map(|operand| registers.read(operand)));
                registers.write(*dst, result);
            }
            Slow::Pack { dst, parts, bits } => registers.write(*dst, pack(registers, parts, *bits)),
            Slow::Unpack { parts, src, bits } => {
                let whole = registers.read(*src);
                self.narrowed(whole.bits, (*bits / 8) as u8);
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
                self.decisive(registers.read(*src), *mask, "as an operand");
            }
            Slow::Atomic(atomic) => return self.atomic(registers, atomic),
            Slow::Fence(fence) => {
                self.thread.has_fenced |= matches!(fence, Fence::All(order) if order.release);
                if W::CHECKED {
                    self.thread.actor.fence(*fence, self.block.tick());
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
            Slow::Locate { dst, address, space, rank } => {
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
                self.thread.actor.await_primary_launch()
            }
            Slow::ReleaseLaunch => {
                self.thread.has_released = true;
                if let Some(footprint) = &mut self.machine.checker.footprint {
                    footprint.releases_early |= !self.thread.actor.follows_primary_launch();
                }
            }
            Slow::AsmOutput { dst } if W::CHECKED => {
                let (mut value, site) = (registers.read(Operand::register(*dst)), self.site());
                if value.shadow.undefined != 0
                    && self.machine.checker.is_from_a_variable(value.shadow.note)
                {
                    value.shadow.note = self.machine.checker.origin(Cause::AsmOutput, site);
                    registers.write(*dst, value);
                }
            }
            Slow::Nothing | Slow::AwaitLaunch | Slow::AsmOutput { .. } => {}
            Slow::Copy { to, from, filled } => self.copy(registers, to, from, *filled)?,
            Slow::Alloca { dst, size, align } => {
                let size = self.decisive(registers.read(*size), u64::MAX, "as a size");
                registers.write(*dst, Value::defined(self.alloca(size, *align)?));
            }
            Slow::StackSave { dst } => {
                registers.write(*dst, Value::defined(self.thread.calls.locals.len() as u64));
            }
            Slow::StackRestore { src } => self.restore_stack(registers.read(*src).bits),
            Slow::Collective(collective) => {
                let mask = self.decisive(registers.read(collective.mask), WORD, "as a warp mask");
                let own = 1 << self.thread.actor.id.lane();
                if W::CHECKED && mask & own == 0 {
                    self.report(Kind::BadWarpMask, || {
                        format!("is not in its own mask, {mask:#010x}")
                    });
                }
                self.thread.company = (mask | own) as u32;
                return Ok(Some(Pause::Collective));
            }
            Slow::ActiveMask { .. } => return Ok(Some(Pause::ActiveMask)),
            Slow::Barrier(barrier) => return self.barrier(registers, barrier).map(Some),
            Slow::Show { dst, size } => self.show_result(registers, *dst, *size),
            Slow::Exit => return Ok(Some(Pause::Exit)),
            Slow::Trap => return Err(self.fault(Kind::Trap, "traps")),
            Slow::FellOff => {
                return Err(self.fault(Kind::MissingReturn, "runs off the end of a function"));
            }
            Slow::Refuse(what) => return refused(what),
        }
        Ok(None)
    }

    fn compute(&mut self, pure: &Pure, inputs: [Value; 4]) -> Value {
        let bits @ [a, b, c, _] = inputs.map(|input| input.bits);
        let Eval::Carry { eval, reads, writes } = &pure.eval else {
            return self.computed(pure, inputs, pure.apply(bits));
        };
        let (bits, carry) = eval(a, b, c, self.thread.carry.bits != 0);
        let mut result = self.computed(pure, inputs, bits);
        if W::CHECKED && *reads {
            result.shadow = result.shadow.union(self.thread.carry.shadow);
        }
        if *writes {
            self.thread.carry = Value { bits: carry.into(), shadow: result.shadow.spread() };
        }
        result
    }

    fn barrier(&mut self, registers: &Registers<W>, barrier: &Barrier) -> Running<Pause> {
        let mut read =
            |operand| self.decisive(registers.read(operand), WORD, "in a barrier") as u32;
        let (number, threads) = (read(barrier.number), barrier.threads.map(read));
        if number as usize >= BARRIERS || threads.is_some_and(|count| !count.is_multiple_of(32)) {
            let deed = "names a barrier past the last, or a count that is not of whole warps";
            return Err(self.fault(Kind::DivergentBarrier, deed));
        }
        (self.thread.barrier, self.thread.company) = (number as u8, threads.unwrap_or(0));
        Ok(Pause::Barrier)
    }

    pub fn special(&mut self, which: Special) -> u64 {
        let (grid, id) = (&self.block.grid, self.thread.actor.id);
        let (own_bit, elsewhere) =
            (1u32 << id.lane(), u32::from(self.machine.layout.is_relocated()));
        u64::from(match which {
            Special::Thread(axis) => coordinate(id.in_block(), grid.launch.block, axis),
            Special::BlockSize(axis) => grid.launch.block[axis],
            Special::Block(axis) => self.block.position[axis],
            Special::GridSize(axis) => grid.launch.grid[axis],
            Special::Cluster(axis) => self.block.position[axis] / grid.cluster[axis],
            Special::Clusters(axis) => grid.launch.grid[axis] / grid.cluster[axis],
            Special::InCluster(axis) => self.block.position[axis] % grid.cluster[axis],
            Special::ClusterSize(axis) => grid.cluster[axis],
            Special::Rank => self.block.rank as u32,
            Special::Ranks => grid.ranks() as u32,
            Special::HasClusters => grid.has_clusters.into(),
            Special::Lane => id.lane() as u32,
            Special::Warp => id.warp(),
            Special::LaneMask { below, own, above } => {
                let parts = [(below, own_bit - 1), (own, own_bit), (above, !(own_bit - 1) << 1)];
                parts.into_iter().filter(|part| part.0).map(|part| part.1).sum()
            }
            Special::Processor => (id.block() + elsewhere) % Special::PROCESSORS,
            Special::Launch => grid.number as u32 + 1 + elsewhere,
            Special::Clock if self.machine.is_clock_stopped => return self.thread.clock,
            Special::Clock => {
                // It runs fast, so that a wait for it is over soon.
                self.thread.clock +=
                    Special::CLOCK_STEP + u64::from(elsewhere) * (Special::CLOCK_STEP / 3);
                return self.thread.clock;
            }
            Special::DynamicSharedSize => grid.launch.shared_bytes,
            Special::TotalSharedSize => grid.shared_bytes as u32,
        })
    }

    /// An address that has more than 32 bits is generic already.
    fn widen(&self, address: u64, window: Window) -> Running<u64> {
        let (Ok(short), layout) = (u32::try_from(address), self.machine.layout) else {
            return Ok(address);
        };
        if window == Window::Local {
            let position = short.wrapping_sub(layout.local(0, 0) as u32) as usize;
            let locals = self.thread.calls.locals.iter().enumerate();
            let below = locals.filter(|(_, local)| local.bytes.start <= position);
            let nearest = below.max_by_key(|(_, local)| local.bytes.start);
            return Ok(layout.local(nearest.map_or(0, |(object, _)| object), position));
        }
        match layout.of_short_constant(short) {
            wide if self.lies_in(wide, window) => Ok(wide),
            _ => refused("a 32-bit address that leads to no constant or parameter"),
        }
    }

    fn lies_in(&self, address: u64, window: Window) -> bool {
        match self.machine.layout.resolve(address) {
            Target::Shared { .. } => matches!(window, Window::Shared | Window::Cluster),
            Target::Remote { .. } => window == Window::Cluster,
            Target::Local { .. } => window == Window::Local,
            Target::Nothing => window == Window::Global,
            Target::Global { object, .. } => {
                match self.machine.program.globals.get(object).map(|global| global.kind) {
                    Some(GlobalKind::Constant) => window == Window::Constant,
                    Some(GlobalKind::Parameter) => {
                        matches!(window, Window::Parameter | Window::Global)
                    }
                    _ => window == Window::Global,
                }
            }
        }
    }
}

fn pack<W: Word>(registers: &Registers<W>, parts: &[Operand], bits: u32) -> Value {
    let add = |whole: Value, (&part, index)| {
        whole.with_field(index * bits, registers.read(part).map(|part| part & low_bits(bits)))
    };
    parts.iter().zip(0u32..).fold(Value::default(), add)
}
