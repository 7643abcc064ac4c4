//! Resolves the names in operands to registers and addresses.

use super::arg::{Arg, encode, wrong_operands};
use super::decoder::Decoder;
use super::scope::Binding;
use crate::emulator::interpreter::program::{
    FRAME, Instr, Operand, Reg, SINK, SharedKind, Slot, Special,
};
use crate::emulator::semantics::Input;
use crate::emulator::semantics::address;
use crate::ptx::{Parsed, Variable};

impl<'a> Decoder<'_, 'a> {
    pub fn temporary(&mut self) -> Parsed<Reg> {
        self.scopes.fresh_registers(1)
    }

    pub fn register(&self, arg: &Arg<'a>) -> Parsed<Reg> {
        match arg {
            Arg::Name("_", 0) => Ok(SINK),
            Arg::Name(name, 0) => match self.scopes.find(name) {
                Some(Binding::Register { reg, .. }) => Ok(reg),
                _ => Err(format!("no register `{name}`")),
            },
            Arg::List(members) if members.len() == 1 => self.register(&members[0]),
            _ => wrong_operands(),
        }
    }

    /// `d` or `d|p`.
    pub fn register_pair(&self, arg: &Arg<'a>) -> Parsed<(Reg, Reg)> {
        let Arg::Pair(first, second) = arg else { return Ok((self.register(arg)?, SINK)) };
        Ok((self.register(&Arg::Name(first, 0))?, self.register(&Arg::Name(second, 0))?))
    }

    /// The low and high half of a 128-bit register.
    pub fn halves(&self, arg: &Arg<'a>) -> Parsed<[Reg; 2]> {
        match arg {
            Arg::Name("_", 0) => Ok([SINK; 2]),
            Arg::Name(name, 0) => match self.scopes.find(name) {
                Some(Binding::Register { reg, size: 16 }) => Ok([reg, reg + 1]),
                _ => wrong_operands(),
            },
            _ => wrong_operands(),
        }
    }

    /// May emit instructions that bring the value into a temporary register.
    pub fn value(&mut self, arg: &Arg<'a>, input: Input) -> Parsed<Operand> {
        match arg {
            Arg::Literal(literal) => Ok(Operand::constant(encode(*literal, input))),
            Arg::Name(name, displacement) => Ok(self.named(name)?.offset(*displacement)),
            Arg::Not(name) => {
                let predicate = self.named(name)?;
                self.emit_temporary("not.pred", &[predicate])
            }
            Arg::List(members) if members.len() == 1 => self.value(&members[0], input),
            _ => wrong_operands(),
        }
    }

    pub fn values(&mut self, list: &Arg<'a>, input: Input) -> Parsed<Vec<Operand>> {
        list.members().iter().map(|member| self.value(member, input)).collect()
    }

    pub fn registers(&self, list: &Arg<'a>) -> Parsed<Vec<Reg>> {
        list.members().iter().map(|member| self.register(member)).collect()
    }

    pub fn address(&mut self, arg: &Arg<'a>) -> Parsed<Operand> {
        match arg {
            Arg::Memory(Some(base), displacement) => Ok(self.named(base)?.offset(*displacement)),
            Arg::Memory(None, address) => Ok(Operand::constant(*address)),
            _ => wrong_operands(),
        }
    }

    fn named(&mut self, name: &'a str) -> Parsed<Operand> {
        match self.scopes.find(name) {
            Some(Binding::Register { reg, .. }) => return Ok(Operand::register(reg)),
            Some(Binding::Address(address)) => return Ok(address),
            Some(Binding::Frame(slot)) => {
                let object = self.local_object(slot);
                return Ok(frame_address(object, slot.offset));
            }
            None => {}
        }
        if let Some(variable) = self.linker.module.variables.get(name) {
            return Ok(Operand::constant(match variable.space {
                "shared" => self.shared_address(variable)?,
                _ => self.linker.program.layout.global(self.linker.variable(variable)?),
            }));
        }
        if let Some(function) = self.linker.function(name) {
            self.function.callees.push(function);
            return Ok(Operand::constant(self.linker.program.layout.function(function)));
        }
        self.special(name)
    }

    fn local_object(&mut self, slot: Slot) -> usize {
        let (locals, bytes) = (&mut self.function.locals, slot.offset..slot.offset + slot.size);
        // The depot's variables have no end yet, so one of them may look like the whole depot.
        let is_part = |index| self.local_starts.values().any(|&part| part == index);
        let known = (0..locals.len()).find(|&index| locals[index] == bytes && !is_part(index));
        known.unwrap_or_else(|| {
            locals.push(bytes);
            locals.len() - 1
        })
    }

    /// The address of the C++ local that starts `start` bytes into the depot.
    pub fn local_address(&mut self, depot: Slot, start: usize) -> Operand {
        let locals = &mut self.function.locals;
        let object = *self.local_starts.entry(start).or_insert_with(|| {
            locals.push(depot.offset + start..depot.offset + depot.size);
            locals.len() - 1
        });
        frame_address(object, depot.offset + start)
    }

    pub fn shared_address(&mut self, variable: &Variable<'a>) -> Parsed<u64> {
        let object = self.linker.shared_variable(variable)?;
        Ok(self.use_shared_object(object))
    }

    fn use_shared_object(&mut self, object: usize) -> u64 {
        self.function.shared.push(object);
        self.linker.program.layout.shared(object) + self.linker.program.shared[object].lead
    }

    fn special(&mut self, name: &str) -> Parsed<Operand> {
        let constant = |value| Ok(Operand::constant(value));
        let (stem, axis) = match name.split_once('.') {
            Some((stem, "x")) => (stem, Some(0)),
            Some((stem, "y")) => (stem, Some(1)),
            Some((stem, "z")) => (stem, Some(2)),
            _ => (name, None),
        };
        let lanes = |below, own, above| Special::LaneMask { below, own, above };
        let which = match (stem, axis) {
            ("%tid", Some(axis)) => Special::Thread(axis),
            ("%ntid", Some(axis)) => Special::BlockSize(axis),
            ("%ctaid", Some(axis)) => Special::Block(axis),
            ("%nctaid", Some(axis)) => Special::GridSize(axis),
            ("%clusterid", Some(axis)) => Special::Cluster(axis),
            ("%nclusterid", Some(axis)) => Special::Clusters(axis),
            ("%cluster_ctaid", Some(axis)) => Special::InCluster(axis),
            ("%cluster_nctaid", Some(axis)) => Special::ClusterSize(axis),
            ("%cluster_ctarank", None) => Special::Rank,
            ("%cluster_nctarank", None) => Special::Ranks,
            ("%is_explicit_cluster", None) => Special::HasClusters,
            ("%laneid", None) => Special::Lane,
            ("%warpid", None) => Special::Warp,
            ("%lanemask_eq", None) => lanes(false, true, false),
            ("%lanemask_lt", None) => lanes(true, false, false),
            ("%lanemask_le", None) => lanes(true, true, false),
            ("%lanemask_gt", None) => lanes(false, false, true),
            ("%lanemask_ge", None) => lanes(false, true, true),
            ("%smid", None) => Special::Processor,
            ("%gridid", None) => Special::Launch,
            ("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo", None) => Special::Clock,
            ("%dynamic_smem_size", None) => Special::DynamicSharedSize,
            ("%total_smem_size", None) => Special::TotalSharedSize,
            ("%clock_hi" | "%globaltimer_hi" | "%current_graph_exec", None) => return constant(0),
            ("WARP_SZ", None) => return constant(32),
            ("%nwarpid", None) => return constant(64),
            ("%nsmid", None) => return constant(Special::PROCESSORS.into()),
            ("%envreg1", None) => {
                return constant(
                    self.linker.program.layout.global(self.linker.grid_workspace()?) >> 32,
                );
            }
            ("%envreg2", None) => {
                return constant(
                    self.linker.program.layout.global(self.linker.grid_workspace()?) & 0xffff_ffff,
                );
            }
            ("%reserved_smem_offset_1", None) => {
                let name = "reserved shared memory";
                let object = self.linker.shared_object(name, name, SharedKind::Reserved)?;
                return constant(self.use_shared_object(object));
            }
            _ => return Err(format!("with `{name}`")),
        };
        let dst = self.temporary()?;
        self.emit(Instr::Special { dst, which });
        Ok(Operand::register(dst))
    }
}

fn frame_address(object: usize, offset: usize) -> Operand {
    Operand { reg: FRAME, plus: ((object as u64) << address::SLOT_BITS) + offset as u64 }
}
