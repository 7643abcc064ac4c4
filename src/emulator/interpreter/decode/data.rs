//! Decodes moves and the pure instructions.

use super::arg::{Arg, DOUBLE_WORD, PREDICATE, WORD, input_of, unknown, wrong_operands};
use super::decoder::Decoder;
use crate::emulator::interpreter::program::{Instr, Operand, Pure, Reg, Slow, ZERO};
use crate::emulator::semantics::Eval;
use crate::ptx::{self, Literal, Parsed};
use std::sync::Arc;

impl<'a> Decoder<'_, 'a> {
    pub fn mov(&mut self, element: &str, args: &[Arg<'a>]) -> Parsed<()> {
        let Some(size) = ptx::size_of(element) else { return unknown() };
        let [dst, src] = args else { return wrong_operands() };
        if size == 16 {
            return self.mov_wide(dst, src);
        }
        let bits = |parts: &[Arg]| u32::from(size) * 8 / parts.len() as u32;
        match (dst.members(), src.members()) {
            ([dst], [src]) => {
                let start = self.here();
                let is_short_address = size == 4 && matches!(src, Arg::Name(..));
                let (dst, mut src) = (self.register(dst)?, self.value(src, input_of(element))?);
                if is_short_address && src.reg == ZERO {
                    let short = self.linker.program.layout.short_constant(src.plus);
                    src.plus = short.unwrap_or(src.plus);
                }
                // Read a special register straight into the destination, without the temporary.
                if self.here() == start + 1
                    && let Some(Instr::Special { dst: temporary, .. }) =
                        self.linker.program.code.last_mut()
                    && src.plus == 0
                {
                    *temporary = dst;
                } else {
                    self.emit(Instr::Mov { dst, src });
                }
            }
            ([dst], parts @ ([_, _] | [_, _, _, _])) => {
                self.pack(self.register(dst)?, parts, bits(parts))?;
            }
            (parts @ ([_, _] | [_, _, _, _]), [src]) => {
                let src = self.value(src, DOUBLE_WORD)?;
                self.unpack(parts, src, bits(parts))?;
            }
            _ => return wrong_operands(),
        }
        Ok(())
    }

    fn mov_wide(&mut self, dst: &Arg<'a>, src: &Arg<'a>) -> Parsed<()> {
        match (dst.members(), src.members()) {
            ([dst], [src]) => {
                for (dst, src) in self.halves(dst)?.into_iter().zip(self.halves(src)?) {
                    self.emit(Instr::Mov { dst, src: Operand::register(src) });
                }
            }
            ([dst], parts @ ([_, _] | [_, _, _, _])) => {
                for (dst, parts) in self.halves(dst)?.into_iter().zip(parts.chunks(parts.len() / 2))
                {
                    self.pack(dst, parts, 64 / parts.len() as u32)?;
                }
            }
            (parts @ ([_, _] | [_, _, _, _]), [src]) => {
                for (src, parts) in self.halves(src)?.into_iter().zip(parts.chunks(parts.len() / 2))
                {
                    self.unpack(parts, Operand::register(src), 64 / parts.len() as u32)?;
                }
            }
            _ => return wrong_operands(),
        }
        Ok(())
    }

    fn pack(&mut self, dst: Reg, parts: &[Arg<'a>], bits: u32) -> Parsed<()> {
        let input = if bits == 64 { DOUBLE_WORD } else { WORD };
        let parts = parts.iter().map(|part| self.value(part, input)).collect::<Parsed<_>>()?;
        self.emit_slow(Slow::Pack { dst, parts, bits });
        Ok(())
    }

    fn unpack(&mut self, parts: &[Arg<'a>], src: Operand, bits: u32) -> Parsed<()> {
        let parts = parts.iter().map(|part| self.register(part)).collect::<Parsed<_>>()?;
        self.emit_slow(Slow::Unpack { parts, src, bits });
        Ok(())
    }

    pub fn compute(&mut self, opcode: &str, args: &[Arg<'a>]) -> Parsed<()> {
        match (opcode, args) {
            ("add.u64", [dst, Arg::Name("%SP", 0), Arg::Literal(Literal::Integer(start))])
                if self.linker.module.debug =>
            {
                // Unoptimised code takes the address of a local in this way, and of nothing else.
                if let Some(depot) = self.depot.filter(|depot| *start <= depot.size as u64) {
                    let (dst, src) =
                        (self.register(dst)?, self.local_address(depot, *start as usize));
                    self.emit(Instr::Mov { dst, src });
                    return Ok(());
                }
            }
            (_, [pair @ Arg::Pair(..), sources @ ..]) if opcode.starts_with("setp.") => {
                return self.compare_twice(opcode, self.register_pair(pair)?, sources);
            }
            _ => {}
        }
        if let ("add.s32" | "add.u32" | "add.s64" | "add.u64", [dst, a, b]) = (opcode, args) {
            let (dst, a, b) =
                (self.register(dst)?, self.value(a, DOUBLE_WORD)?, self.value(b, DOUBLE_WORD)?);
            let long = opcode.ends_with("64");
            self.emit(if long { Instr::Add64 { dst, a, b } } else { Instr::Add32 { dst, a, b } });
            return Ok(());
        }
        let pure = self.pure(opcode, args.len().saturating_sub(1))?;
        let Some((dst, sources)) = args.split_first() else { return wrong_operands() };
        if sources.len() != pure.inputs.len() {
            return wrong_operands();
        }
        let mut src = [Operand::default(); 4];
        for ((operand, arg), input) in src.iter_mut().zip(sources).zip(&pure.inputs) {
            *operand = self.value(arg, *input)?;
        }
        self.emit_pure(self.register(dst)?, pure, &src);
        Ok(())
    }

    /// `setp` with two destinations: a comparison and its opposite, or one for each half.
    fn compare_twice(&mut self, opcode: &str, dst: (Reg, Reg), args: &[Arg<'a>]) -> Parsed<()> {
        let is_logic = |word: &&str| matches!(*word, "and" | "or" | "xor");
        let (logic, words): (Vec<_>, Vec<_>) = opcode.split('.').partition(is_logic);
        let comparison = words.join(".");
        let scalar = comparison.trim_end_matches("x2");
        let input = input_of(words.last().copied().unwrap_or_default());
        let (a, b, other) = match (args, &logic[..]) {
            ([a, b], []) => (a, b, Operand::constant(0)),
            ([a, b, other], [_]) => (a, b, self.value(other, PREDICATE)?),
            _ => return wrong_operands(),
        };
        let (a, b) = (self.value(a, input)?, self.value(b, input)?);
        let first = self.emit_temporary(scalar, &[a, b])?;
        let second = if scalar == comparison {
            self.emit_temporary("not.pred", &[first])?
        } else {
            let half = Operand::constant(16);
            let upper = [
                self.emit_temporary("shr.b32", &[a, half])?,
                self.emit_temporary("shr.b32", &[b, half])?,
            ];
            self.emit_temporary(scalar, &upper)?
        };
        let combine = format!("{}.pred", logic.first().unwrap_or(&"or"));
        // The third operand may be one of the destinations.
        let second = self.emit_temporary(&combine, &[second, other])?;
        let combine = self.pure(&combine, 2)?;
        self.emit_pure(dst.0, combine, &[first, other]);
        self.emit(Instr::Mov { dst: dst.1, src: second });
        Ok(())
    }

    pub fn pure(&mut self, opcode: &str, sources: usize) -> Parsed<Arc<Pure>> {
        self.linker.pure(opcode, sources).map_or_else(unknown, Ok)
    }

    /// Emits `opcode` into a temporary register.
    pub fn emit_temporary(&mut self, opcode: &str, src: &[Operand]) -> Parsed<Operand> {
        let (dst, pure) = (self.temporary()?, self.pure(opcode, src.len())?);
        self.emit_pure(dst, pure, src);
        Ok(Operand::register(dst))
    }

    pub fn emit_pure(&mut self, dst: Reg, pure: Arc<Pure>, src: &[Operand]) {
        let operand = |index| src.get(index).copied().unwrap_or(Operand::register(ZERO));
        if matches!(pure.eval, Eval::Three(_)) {
            self.emit(Instr::Compute { dst, pure, src: std::array::from_fn(operand) });
        } else {
            self.emit_slow(Slow::Compute { dst, pure, src: std::array::from_fn(operand) });
        }
    }
}
