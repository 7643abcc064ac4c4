//! Calls and returns, and the growth of a thread's stacks.

use super::step::Core;
use super::thread::{Frame, Local};
use super::word::Registers;
use super::{Running, Word, refused};
use crate::execution::Kind;
use crate::interpreter::check::{Note, Value};
use crate::interpreter::limits;
use crate::interpreter::program::{Body, FRAME, Instr, Slot, ZERO};
use crate::ptx;
use std::hash::BuildHasher;

/// The widest access. Local memory ends on a multiple of it, so a widened load stays inside.
const STACK_GRAIN: usize = 32;

impl<W: Word> Core<'_, '_, W> {
    pub fn start(&mut self) -> Running<()> {
        self.thread.stacks = self.machine.spare_stacks.pop().unwrap_or_default();
        self.enter(self.block.grid.kernel, None)
    }

    /// Carries out the call that the thread has paused at.
    pub fn call(&mut self) -> Running<()> {
        let Instr::Call(call) = &self.machine.program.code[self.thread.pc - 1] else {
            return Ok(());
        };
        let target = self.thread.registers().read(call.target);
        let functions = &self.machine.program.functions;
        let index =
            self.machine.layout.function_index(self.decisive(target, u64::MAX, "as a function"));
        let Some((index, function)) = index.and_then(|at| Some((at, functions.get(at)?))) else {
            return Err(self.wild_fault("calls through a pointer to no function"));
        };
        if let Body::Builtin(builtin) = function.body {
            return self.builtin(builtin, call);
        }
        let caller = self.thread.frame.position;
        self.enter(index, call.result)?;
        for (&arg, &param) in call.args.iter().zip(&function.params) {
            self.pass((caller, arg), (self.thread.frame.position, param));
        }
        Ok(())
    }

    /// Copies between slots, each given with the position of its frame.
    #[inline(always)]
    fn pass(&mut self, (source, from): (usize, Slot), (target, to): (usize, Slot)) {
        let (source, target) = ((source + from.offset) / 8, (target + to.offset) / 8);
        let memory = &mut self.thread.stacks.memory;
        for word in 0..from.size.min(to.size).div_ceil(8) {
            memory[target + word] = memory[source + word];
        }
    }

    fn enter(&mut self, index: usize, result: Option<Slot>) -> Running<()> {
        let function = &self.machine.program.functions[index];
        let entry = function.entry().or_else(refused)?;
        let (site, bytes_before) = (self.site(), self.thread.stacks.bytes());
        let words_below = self.thread.stacks.memory.len();
        let position = self.grow_stack(function.frame_bytes as u64, function.frame_align)?;
        let thread = &mut *self.thread;
        let stacks = &mut thread.stacks;
        let frame = Frame {
            function: index,
            first_register: stacks.registers.len(),
            first_local: stacks.locals.len(),
            position,
            words_below,
            return_pc: std::mem::replace(&mut thread.pc, entry),
            result,
            site,
            calls: 0,
        };
        let calls = rustc_hash::FxBuildHasher.hash_one((thread.frame.calls, frame.return_pc));
        stacks.callers.push(std::mem::replace(&mut thread.frame, Frame { calls, ..frame }));
        stacks.registers.resize(frame.first_register + function.registers, W::UNWRITTEN);
        let registers = &mut stacks.registers[frame.first_register..];
        registers[ZERO as usize] = W::of(Value::defined(0));
        registers[FRAME as usize] =
            W::of(Value::defined(self.machine.layout.local(frame.first_local, position)));
        let locals = function.locals.iter();
        stacks
            .locals
            .extend(locals.map(|local| Local::new(position + local.start..position + local.end)));
        self.count_growth(bytes_before)
    }

    /// Gives the position of `size` new, unwritten bytes.
    fn grow_stack(&mut self, size: u64, align: usize) -> Running<usize> {
        let stacks = &mut self.thread.stacks;
        let top = (stacks.memory.len() * 8).max(self.machine.layout.stack_start);
        let position = (top + align.max(1) - 1) & !(align.max(1) - 1);
        if size.saturating_add(position as u64) > limits::STACK_BYTES as u64
            || stacks.callers.len() > limits::CALL_DEPTH
            || stacks.locals.len() > limits::LOCALS
        {
            return Err(self.fault(Kind::OutOfBounds, "overflows its stack"));
        }
        let end = (position + size as usize).next_multiple_of(STACK_GRAIN);
        stacks.memory.resize(end / 8, W::UNWRITTEN);
        Ok(position)
    }

    fn count_growth(&mut self, bytes_before: usize) -> Running<()> {
        self.machine.stack_bytes += self.thread.stacks.bytes() - bytes_before;
        if self.machine.stack_bytes > limits::STACKS_BYTES {
            return refused(limits::exceeded("registers and stacks", limits::STACKS_BYTES as u64));
        }
        Ok(())
    }

    /// Gives the address of a new local.
    pub fn alloca(&mut self, size: u64, align: usize) -> Running<u64> {
        let bytes_before = self.thread.stacks.bytes();
        let position = self.grow_stack(size, align.next_power_of_two())?;
        self.thread.stacks.locals.push(Local::new(position..position + size as usize));
        self.count_growth(bytes_before)?;
        Ok(self.machine.layout.local(self.thread.stacks.locals.len() - 1, position))
    }

    /// Frees what `alloca` gave since the thread had `locals` local objects.
    pub fn restore_stack(&mut self, locals: u64) {
        let Frame { function, first_local, .. } = self.thread.frame;
        let fixed = first_local + self.machine.program.functions[function].locals.len();
        let (stacks, kept) = (&mut self.thread.stacks, fixed.max(locals as usize));
        if let Some(first_freed) = stacks.locals.get(kept) {
            stacks.memory.truncate(first_freed.bytes.start / 8);
            stacks.locals.truncate(kept);
        }
    }

    pub fn return_to_caller(&mut self) {
        let frame = self.thread.frame;
        let function = &self.machine.program.functions[frame.function];
        if let Some(result) = function.result.filter(|_| W::CHECKED && function.may_omit_return) {
            self.check_result(frame.position + result.offset, &function.name);
        }
        let caller = self.thread.stacks.callers.pop().unwrap_or_default();
        if let (Some(from), Some(to)) = (function.result, frame.result) {
            self.pass((frame.position, from), (caller.position, to));
        }
        let stacks = &mut self.thread.stacks;
        stacks.registers.truncate(frame.first_register);
        stacks.memory.truncate(frame.words_below);
        stacks.locals.truncate(frame.first_local);
        (self.thread.frame, self.thread.pc) = (caller, frame.return_pc);
    }

    #[cold]
    fn check_result(&mut self, position: usize, name: &str) {
        let Some(word) = self.thread.stacks.memory.get_mut(position / 8) else { return };
        let Value { bits, shadow } = word.value();
        if shadow.undefined == u64::MAX && shadow.note == Note::FROM_REGISTER {
            // One finding is enough.
            *word = W::of(Value::defined(bits));
            let deed =
                || format!("leaves `{}` without returning a value", ptx::names::readable(name));
            self.report(Kind::MissingReturn, deed);
        }
    }
}
