//! A thread's stack: entering and leaving functions, passing arguments, and `alloca`.
//!
//! A method that takes a mask `lanes` sets up the registers and stack memory of all those lanes, but
//! the `Frame` of this thread only. A lockstep group copies the frame to the other lanes later.

use crate::emulator::interpreter::check::{Object, Tag, Value};
use crate::emulator::interpreter::limits;
use crate::emulator::interpreter::machine::state::{
    ExecResult, Frame, Local, Row, ThreadContext, Word, byte_mask, refused,
};
use crate::emulator::interpreter::program::{Call, FRAME, Slot, ZERO};
use crate::findings::Kind;
use crate::ptx;
use std::hash::BuildHasher;

/// The widest access. Local memory ends on a multiple of it, so a widened load stays inside.
const STACK_ALIGNMENT: usize = 32;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn argument(&mut self, call: &Call, index: usize) -> u64 {
        let Some(slot) = call.args.get(index).filter(|slot| slot.size != 0) else { return 0 };
        let value = self.word(Object::Local, self.thread.frame.position + slot.offset, 8).value();
        self.require_defined(value, byte_mask(slot.size.min(8) as u8), "as an argument")
    }

    pub fn start(&mut self, lanes: u32) -> ExecResult<()> {
        self.thread.calls = self.machine.spare_calls.pop().unwrap_or_default();
        self.enter(self.block.grid.kernel, None, lanes)
    }

    #[inline(always)]
    pub fn call_function(&mut self, index: usize, call: &Call, lanes: u32) -> ExecResult<()> {
        let caller = self.thread.frame.position;
        self.enter(index, call.result, lanes)?;
        for (&arg, &param) in call.args.iter().zip(&self.machine.program.functions[index].params) {
            self.copy_slot((caller, arg), (self.thread.frame.position, param), lanes);
        }
        Ok(())
    }

    /// Copies between slots, each given with the position of its frame.
    #[inline(always)]
    fn copy_slot(
        &mut self,
        (source, from): (usize, Slot),
        (target, to): (usize, Slot),
        lanes: u32,
    ) {
        let (source, target) = ((source + from.offset) / 8, (target + to.offset) / 8);
        for word in 0..from.size.min(to.size).div_ceil(8) {
            Row::copy(&mut self.stacks.memory, source + word, target + word, lanes);
        }
    }

    #[inline(always)]
    fn enter(&mut self, index: usize, result: Option<Slot>, lanes: u32) -> ExecResult<()> {
        let function = &self.machine.program.functions[index];
        let entry = function.entry().or_else(refused)?;
        let (site, words_below) = (self.site(), self.thread.calls.words);
        let position = self.grow_stack(function.frame_bytes as u64, function.frame_align, lanes)?;
        let thread = &mut *self.thread;
        let return_pc = std::mem::replace(&mut thread.pc, entry);
        let frame = Frame {
            function: index,
            first_register: thread.calls.registers,
            first_local: thread.calls.locals.len(),
            position,
            words_below,
            return_pc,
            result,
            site,
            call_path_hash: rustc_hash::FxBuildHasher
                .hash_one((thread.frame.call_path_hash, return_pc)),
        };
        thread.calls.callers.push(std::mem::replace(&mut thread.frame, frame));
        thread.calls.registers += function.registers;
        let locals = function.locals.iter();
        let locals = locals.map(|local| Local::new(position + local.start..position + local.end));
        thread.calls.locals.extend(locals);
        self.reserve_rows()?;
        let rows = &mut self.stacks.registers[frame.first_register..];
        rows[ZERO as usize].write(lanes, &[0; 32]);
        let address = self.machine.layout.local(frame.first_local, position);
        rows[FRAME as usize].write(lanes, &[address; 32]);
        for row in &mut rows[function.unwritten_registers.clone()] {
            row.clear(lanes);
        }
        Ok(())
    }

    /// Gives the position of `size` new, unwritten bytes.
    #[inline(always)]
    fn grow_stack(&mut self, size: u64, align: usize, lanes: u32) -> ExecResult<usize> {
        let calls = &mut self.thread.calls;
        let top = (calls.words * 8).max(self.machine.layout.stack_start);
        let position = (top + align.max(1) - 1) & !(align.max(1) - 1);
        if size.saturating_add(position as u64) > limits::STACK_BYTES as u64
            || calls.callers.len() > limits::CALL_DEPTH
            || calls.locals.len() > limits::LOCALS
        {
            return Err(self.trap(Kind::OutOfBounds, "overflows its stack"));
        }
        let end = (position + size as usize).next_multiple_of(STACK_ALIGNMENT) / 8;
        let start = std::mem::replace(&mut calls.words, end);
        self.reserve_rows()?;
        for row in &mut self.stacks.memory[start..end] {
            row.clear(lanes);
        }
        Ok(position)
    }

    #[inline(always)]
    fn reserve_rows(&mut self) -> ExecResult<()> {
        let (calls, stacks) = (&self.thread.calls, &*self.stacks);
        let fits = calls.registers <= stacks.registers.len() && calls.words <= stacks.memory.len();
        if fits { Ok(()) } else { self.add_rows() }
    }

    #[cold]
    fn add_rows(&mut self) -> ExecResult<()> {
        let (calls, before) = (&self.thread.calls, self.stacks.bytes());
        for (rows, count) in
            [(&mut self.stacks.registers, calls.registers), (&mut self.stacks.memory, calls.words)]
        {
            rows.resize_with(count.max(rows.len()), Row::unwritten);
        }
        self.machine.stack_bytes += self.stacks.bytes() - before;
        if self.machine.stack_bytes > self.machine.memory_limit(limits::STACKS_BYTES) {
            return refused(limits::exceeded("registers and stacks", limits::STACKS_BYTES as u64));
        }
        Ok(())
    }

    /// Gives the address of a new local.
    pub fn alloca(&mut self, size: u64, align: usize) -> ExecResult<u64> {
        self.thread.has_own_layout = true;
        // The registers are lent out, and need no more room.
        let registers = std::mem::take(&mut self.thread.calls.registers);
        let position = self.grow_stack(size, align.next_power_of_two(), 1 << self.thread.lane())?;
        self.thread.calls.registers = registers;
        self.thread.calls.locals.push(Local::new(position..position + size as usize));
        Ok(self.machine.layout.local(self.thread.calls.locals.len() - 1, position))
    }

    /// Frees what `alloca` gave since the thread had `locals` local objects.
    pub fn restore_stack(&mut self, locals: u64) {
        let Frame { function, first_local, .. } = self.thread.frame;
        let fixed = first_local + self.machine.program.functions[function].locals.len();
        let (calls, kept) = (&mut self.thread.calls, fixed.max(locals as usize));
        if let Some(first_freed) = calls.locals.get(kept) {
            calls.words = first_freed.bytes.start / 8;
            calls.locals.truncate(kept);
        }
    }

    #[inline(always)]
    pub fn return_to_caller(&mut self, lanes: u32) {
        let frame = self.thread.frame;
        let caller = self.thread.calls.callers.pop().unwrap_or_default();
        let result = self.machine.program.functions[frame.function].result;
        if let (Some(from), Some(to)) = (result, frame.result) {
            self.copy_slot((frame.position, from), (caller.position, to), lanes);
        }
        let calls = &mut self.thread.calls;
        (calls.registers, calls.words) = (frame.first_register, frame.words_below);
        calls.locals.truncate(frame.first_local);
        (self.thread.frame, self.thread.pc) = (caller, frame.return_pc);
    }

    /// Where the result of the running function lies, if it may have reached its end with none.
    #[inline(always)]
    pub fn possibly_missing_result(&self) -> Option<usize> {
        let function = &self.machine.program.functions[self.thread.frame.function];
        let result = function.result.filter(|_| W::CHECKED && function.may_omit_return)?;
        Some(self.thread.frame.position + result.offset)
            .filter(|at| at / 8 < self.thread.calls.words)
    }

    pub fn check_result(&mut self, position: usize) {
        let Value { bits, shadow } = self.word(Object::Local, position, 8).value();
        if shadow.undefined == u64::MAX && shadow.tag == Tag::FROM_REGISTER {
            // One finding is enough.
            self.set_word(Object::Local, position, 8, W::of(Value::defined(bits)));
            self.report_missing_return();
        }
    }

    /// The thread has come to the closing brace of its function. A result that is passed through a
    /// pointer does not show in PTX, so the mark says where it knows of one.
    pub fn check_function_end(&mut self, has_result: bool) {
        let function = &self.machine.program.functions[self.thread.frame.function];
        // `check_result` sees to a scalar.
        if (has_result || function.result.is_some()) && !function.may_omit_return {
            self.report_missing_return();
        }
    }

    fn report_missing_return(&mut self) {
        let name = &self.machine.program.functions[self.thread.frame.function].name;
        let action =
            || format!("leaves `{}` without returning a value", ptx::names::readable(name));
        self.report(Kind::MissingReturn, action);
    }
}
