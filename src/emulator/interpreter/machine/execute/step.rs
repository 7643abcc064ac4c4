//! The inner loop: runs one thread until it has to pause.

use crate::emulator::interpreter::check::{Object, Value};
use crate::emulator::interpreter::machine::state::{
    ExecResult, Pause, Registers, TIME_SLICE, ThreadContext, Word,
};
use crate::emulator::interpreter::program::{Body, Instr, Operand};
use crate::findings::Kind;

/// A thread that has run for longer waits for its warp after each atomic, so that long code runs in
/// lockstep. A short one runs on alone, which tries orders that lockstep would hide.
const MAX_STEPS_PAST_ATOMICS: u64 = 1 << 10;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn run(&mut self) -> ExecResult<Pause> {
        let own = 1 << self.thread.lane();
        if !self.thread.has_started() {
            self.start(own)?;
        }
        // A gang leaves most of its lanes at their last instruction.
        if self.thread.calls.callers.len() == 1
            && matches!(self.machine.program.code[self.thread.pc], Instr::Return)
        {
            (self.thread.pc, self.machine.steps) = (self.thread.pc + 1, self.machine.steps + 1);
            return Ok(Pause::Exit);
        }
        loop {
            let (pause, steps) = self.run_frame();
            self.thread.fuel = self.thread.fuel.saturating_sub(steps);
            self.machine.steps += steps;
            match pause {
                Pause::Atomic if self.thread.fuel + MAX_STEPS_PAST_ATOMICS >= TIME_SLICE => {}
                Pause::Atomic => return Ok(Pause::NextLane),
                Pause::Call => self.call()?,
                Pause::Return if self.thread.calls.callers.len() == 1 => return Ok(Pause::Exit),
                Pause::Return => {
                    self.possibly_missing_result()
                        .into_iter()
                        .for_each(|result| self.check_result(result));
                    self.return_to_caller(own)
                }
                pause => return self.machine.pending_outcome.take().map_or(Ok(pause), Err),
            }
            if self.thread.fuel == 0 {
                return Ok(Pause::Preempted);
            }
        }
    }

    /// Also gives the number of steps. Leaves an error in `Machine::halt`, so that the result
    /// fits in the host's registers.
    #[inline(never)]
    fn run_frame(&mut self) -> (Pause, u64) {
        // The steps so far are this plus the `pc`, so only jumps have to count.
        let mut steps_less_pc = (self.thread.pc as u64).wrapping_neg();
        let pause = self.execute::<false>(&mut steps_less_pc).unwrap_or_else(|outcome| {
            self.machine.pending_outcome = Some(outcome);
            Pause::Exit
        });
        (pause, steps_less_pc.wrapping_add(self.thread.pc as u64))
    }

    /// Executes the instruction at `pc`, which neither jumps nor pauses. The caller counts it.
    #[inline(never)]
    pub fn step(&mut self, pc: usize) -> ExecResult<()> {
        self.thread.pc = pc;
        self.execute::<true>(&mut 0).map(drop)
    }

    #[inline(always)]
    fn execute<const ONCE: bool>(&mut self, steps_less_pc: &mut u64) -> ExecResult<Pause> {
        // Lent out, so that the instructions can have both them and `self`.
        let mut rows = std::mem::take(&mut self.stacks.registers);
        let (first, lane) = (self.thread.frame.first_register, self.thread.lane());
        let registers = &mut Registers { rows: &mut rows[first..], lane };
        let pause = self.execute_with::<ONCE>(registers, steps_less_pc);
        self.stacks.registers = rows;
        pause
    }

    #[inline(always)]
    fn execute_with<const ONCE: bool>(
        &mut self,
        registers: &mut Registers<W>,
        steps_less_pc: &mut u64,
    ) -> ExecResult<Pause> {
        let code = &self.machine.program.code[..];
        let (first, mut pc) = (self.thread.pc, self.thread.pc);
        loop {
            if ONCE && pc != first {
                return Ok(Pause::NextLane);
            }
            let instr = &code[pc];
            pc += 1;
            self.thread.pc = pc;
            let target = match instr {
                Instr::Mov { dst, src } => {
                    registers.write(*dst, registers.read(*src));
                    continue;
                }
                Instr::Add32 { dst, a, b } => {
                    let (a, b) = (registers.read(*a), registers.read(*b));
                    let (sum, wraps) = (a.bits as i32).overflowing_add(b.bits as i32);
                    registers.write(*dst, self.checked_sum([a, b], (sum as u32).into(), 32, wraps));
                    continue;
                }
                Instr::Add64 { dst, a, b } => {
                    let (a, b) = (registers.read(*a), registers.read(*b));
                    let (sum, wraps) = (a.bits as i64).overflowing_add(b.bits as i64);
                    registers.write(*dst, self.checked_sum([a, b], sum as u64, 64, wraps));
                    continue;
                }
                Instr::Compute { dst, pure, src: [a, b, c] } => {
                    let inputs = [
                        registers.read(*a),
                        registers.read(*b),
                        registers.read(*c),
                        Value::default(),
                    ];
                    let bits = pure.apply([inputs[0].bits, inputs[1].bits, inputs[2].bits, 0]);
                    registers.write(*dst, self.checked_result(pure, inputs, bits));
                    continue;
                }
                Instr::LoadFrame { dst, offset, size, signed } => {
                    let position = self.thread.frame.position + *offset as usize;
                    let word = self.word(Object::Local, position, *size);
                    self.check_truncation(word.value().bits, *size);
                    registers.write(*dst, self.part_of_local(word, (position, *size), *signed));
                    continue;
                }
                Instr::StoreFrame { src, offset, size } => {
                    let position = self.thread.frame.position + *offset as usize;
                    self.store_local(position, *size, registers.read(*src));
                    continue;
                }
                Instr::LoadOne { access, dst, signed } => {
                    let value = self.load_one(access, registers.read(access.address))?;
                    let size = access.size;
                    registers.write(*dst, if *signed { value.sign_extended(size) } else { value });
                    continue;
                }
                Instr::Load { access, dst, signed } => {
                    match self.load(registers, access, dst, *signed)? {
                        None => continue,
                        Some(pause) => return Ok(pause),
                    }
                }
                Instr::Store { access, src } => match self.store(registers, access, src)? {
                    None => continue,
                    Some(pause) => return Ok(pause),
                },
                Instr::Special { dst, which } => {
                    registers.write(*dst, Value::defined(self.special(*which)));
                    continue;
                }
                Instr::Jump { target } => *target,
                Instr::Branch { predicate, when, target } => {
                    let predicate = registers.read(Operand::register(*predicate));
                    if (self.require_defined(predicate, 1, "in a branch") == 1) != *when {
                        continue;
                    }
                    *target
                }
                Instr::JumpTable { index, targets } => {
                    self.jump_table_target(registers.read(*index), targets)?
                }
                Instr::Call(_) => return Ok(Pause::Call),
                Instr::Return => return Ok(Pause::Return),
                Instr::Slow(slow) => match self.slow_path(registers, slow)? {
                    None => continue,
                    Some(pause) => return Ok(pause),
                },
            };
            let steps = steps_less_pc.wrapping_add(pc as u64);
            pc = target as usize;
            *steps_less_pc = steps.wrapping_sub(pc as u64);
            if steps >= self.thread.fuel {
                self.thread.pc = pc;
                return Ok(Pause::Preempted);
            }
        }
    }

    #[inline(never)]
    fn jump_table_target(&mut self, index: Value, targets: &[u32]) -> ExecResult<u32> {
        let target =
            targets.get(self.require_defined(index, u32::MAX.into(), "in a branch") as usize);
        target.copied().ok_or_else(|| self.trap(Kind::OutOfBounds, "jumps past the end of a table"))
    }

    /// Carries out the call that the thread has paused at.
    pub fn call(&mut self) -> ExecResult<()> {
        let Instr::Call(call) = &self.machine.program.code[self.thread.pc - 1] else {
            return Ok(());
        };
        let target = self.stacks.registers_of(self.thread).read(call.target);
        let functions = &self.machine.program.functions;
        let index = self.machine.layout.function_index(self.require_defined(
            target,
            u64::MAX,
            "as a function",
        ));
        let Some((index, function)) = index.and_then(|at| Some((at, functions.get(at)?))) else {
            return Err(self.trap_unmapped("calls through a pointer to no function"));
        };
        match function.body {
            Body::Builtin(builtin) => self.builtin(builtin, call),
            _ => self.call_function(index, call, 1 << self.thread.lane()),
        }
    }
}
