//! Decodes calls, jump tables, the stack, and the instructions that only give hints.

use super::arg::{Arg, DOUBLE_WORD, WORD, unknown, wrong_operands};
use super::decoder::Decoder;
use super::scope::Binding;
use crate::emulator::interpreter::program::{Call, Instr, Operand, Slot, Slow};
use crate::ptx::{Literal, Parsed};

impl<'a> Decoder<'_, 'a> {
    pub fn control(&mut self, name: &str, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let slow = match (name, words, args) {
            ("call", [] | ["uni"], _) => return self.call(args),
            ("ret", [] | ["uni"], []) => {
                self.emit(Instr::Return);
                return Ok(());
            }
            ("exit", [], []) => Slow::Exit,
            ("trap" | "brkpt", [], []) => Slow::Trap,
            ("brx", ["idx"] | ["idx", "uni"], [index, Arg::Name(table, 0)]) => {
                let index = self.value(index, WORD)?;
                let (at, scope) = (self.here(), self.scopes.current);
                let Some(labels) = self.jump_tables.get(table) else { return wrong_operands() };
                self.unresolved.extend(labels.iter().map(|&label| (at, scope, label)));
                self.emit(Instr::JumpTable { index, targets: Vec::new() });
                return Ok(());
            }
            ("alloca", ["u64"], [dst, size, rest @ ..]) => {
                let align = match rest {
                    [] => 8,
                    [Arg::Literal(Literal::Integer(align @ 0..=65536))] => *align as usize,
                    _ => return wrong_operands(),
                };
                Slow::Alloca {
                    dst: self.register(dst)?,
                    size: self.value(size, DOUBLE_WORD)?,
                    align,
                }
            }
            ("stacksave", ["u64"], [dst]) => Slow::StackSave { dst: self.register(dst)? },
            ("stackrestore", ["u64"], [src]) => {
                Slow::StackRestore { src: self.value(src, DOUBLE_WORD)? }
            }
            ("createpolicy", _, [dst, ..]) => {
                self.emit(Instr::Mov { dst: self.register(dst)?, src: Operand::constant(0) });
                return Ok(());
            }
            (
                "nanosleep" | "prefetch" | "prefetchu" | "pmevent" | "applypriority" | "setmaxnreg",
                ..,
            ) => Slow::Nothing,
            ("griddepcontrol", ["wait"], []) => Slow::AwaitLaunch,
            ("griddepcontrol", ["launch_dependents"], []) => Slow::ReleaseLaunch,
            _ => return unknown(),
        };
        self.emit_slow(slow);
        Ok(())
    }

    fn call(&mut self, args: &[Arg<'a>]) -> Parsed<()> {
        let (result, target, rest) = match args {
            [Arg::List(results), target, rest @ ..] => (self.slots(results)?.pop(), target, rest),
            [target, rest @ ..] => (None, target, rest),
            [] => return wrong_operands(),
        };
        let args = match rest {
            [Arg::List(args), ..] => self.slots(args)?,
            _ => Vec::new(),
        };
        let target = self.value(target, DOUBLE_WORD)?;
        self.emit(Instr::Call(Box::new(Call { target, args, result })));
        Ok(())
    }

    fn slots(&self, args: &[Arg<'a>]) -> Parsed<Vec<Slot>> {
        let slot = |arg: &Arg<'a>| match arg {
            Arg::Name(name, 0) => match self.scopes.find(name) {
                Some(Binding::Frame(slot)) => Ok(slot),
                _ => wrong_operands(),
            },
            _ => wrong_operands(),
        };
        args.iter().map(slot).collect()
    }
}
