//! The inner loop: runs one thread until it has to pause.

use super::block::Commons;
use super::row::Registers;
use super::thread::{Stacks, Thread};
use super::{Machine, Running, Word};
use crate::emulator::interpreter::UnspecifiedBehaviour;
use crate::emulator::interpreter::check::{self, Cause, Note, Object, Shadow, Value};
use crate::emulator::interpreter::program::{Instr, Mark, NO_SITE, Operand, Pure, SiteId, Source};
use crate::emulator::semantics::Watch;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

/// Why a thread leaves the inner loop. What it waits at is the instruction that it last began.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// For the other lanes of its warp to catch up.
    InStep,
    /// Its turn is over.
    Busy,
    /// It waits for memory to change.
    Polling,
    /// It waits at a barrier in memory, or at its cluster's, and will look again.
    Waiting,
    Matrix,
    ActiveMask,
    Collective,
    Barrier,
    Exit,
    /// These two go on at once, in another frame.
    Call,
    Return,
}

/// A running thread, and all that it can reach.
pub struct Core<'a, 'p, W> {
    pub machine: &'a mut Machine<'p, W>,
    pub block: &'a mut Commons<'p, W>,
    pub thread: &'a mut Thread,
    pub stacks: &'a mut Stacks<W>,
}

impl<W: Word> Core<'_, '_, W> {
    pub fn run(&mut self) -> Running<Pause> {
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
                Pause::Call => self.call()?,
                Pause::Return if self.thread.calls.callers.len() == 1 => return Ok(Pause::Exit),
                Pause::Return => {
                    self.doubtful_result().into_iter().for_each(|result| self.check_result(result));
                    self.return_to_caller(own)
                }
                pause => return self.machine.halt.take().map_or(Ok(pause), Err),
            }
            if self.thread.fuel == 0 {
                return Ok(Pause::Busy);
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
            self.machine.halt = Some(outcome);
            Pause::Exit
        });
        (pause, steps_less_pc.wrapping_add(self.thread.pc as u64))
    }

    /// Executes the instruction at `pc`, which neither jumps nor pauses. The caller counts it.
    #[inline(never)]
    pub fn step(&mut self, pc: usize) -> Running<()> {
        self.thread.pc = pc;
        self.execute::<true>(&mut 0).map(drop)
    }

    #[inline(always)]
    fn execute<const ONCE: bool>(&mut self, steps_less_pc: &mut u64) -> Running<Pause> {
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
    ) -> Running<Pause> {
        let code = &self.machine.program.code[..];
        let (first, mut pc) = (self.thread.pc, self.thread.pc);
        loop {
            if ONCE && pc != first {
                return Ok(Pause::InStep);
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
                    registers.write(*dst, self.sum([a, b], (sum as u32).into(), 32, wraps));
                    continue;
                }
                Instr::Add64 { dst, a, b } => {
                    let (a, b) = (registers.read(*a), registers.read(*b));
                    let (sum, wraps) = (a.bits as i64).overflowing_add(b.bits as i64);
                    registers.write(*dst, self.sum([a, b], sum as u64, 64, wraps));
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
                    registers.write(*dst, self.computed(pure, inputs, bits));
                    continue;
                }
                Instr::LoadFrame { dst, offset, size, signed } => {
                    let position = self.thread.frame.position + *offset as usize;
                    let word = self.word(Object::Local, position, *size);
                    self.narrowed(word.value().bits, *size);
                    let value = self.loaded(word.part(position, *size), Object::Local);
                    registers.write(*dst, if *signed { value.sign_extended(*size) } else { value });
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
                    if (self.decisive(predicate, 1, "in a branch") == 1) != *when {
                        continue;
                    }
                    *target
                }
                Instr::JumpTable { index, targets } => {
                    self.pick(registers.read(*index), targets)?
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
                return Ok(Pause::Busy);
            }
        }
    }

    #[inline(never)]
    fn pick(&mut self, index: Value, targets: &[u32]) -> Running<u32> {
        let target = targets.get(self.decisive(index, u32::MAX.into(), "in a branch") as usize);
        target
            .copied()
            .ok_or_else(|| self.fault(Kind::OutOfBounds, "jumps past the end of a table"))
    }

    #[inline(always)]
    pub fn site(&self) -> SiteId {
        self.thread.site(self.machine.program)
    }

    /// Of the instruction under way.
    #[inline(always)]
    pub fn source(&self) -> Source {
        self.machine.program.sources[self.thread.pc - 1]
    }

    /// Adds a finding at this instruction. `deed` follows the thread's name.
    #[cold]
    pub fn report(&mut self, kind: Kind, deed: impl FnOnce() -> String) {
        let (sites, id) = ([self.site(), NO_SITE], self.thread.actor.id);
        let report = &mut self.machine.checker.report;
        report.add(kind, sites, |report| format!("{} {}", report.thread(id), deed()));
    }

    /// As `report`, for a finding that ends the run.
    #[cold]
    pub fn fault(&mut self, kind: Kind, deed: &str) -> Box<Outcome> {
        let sites = [self.site(), NO_SITE];
        let report = &mut self.machine.checker.report;
        let detail = format!("{} {deed}", report.thread(self.thread.actor.id));
        Box::new(report.fault(kind, &sites, detail))
    }

    /// As `fault`, for an address that leads to no object or function.
    #[cold]
    pub fn wild_fault(&mut self, deed: &str) -> Box<Outcome> {
        self.machine.checker.report.went_wild = true;
        self.fault(Kind::OutOfBounds, deed)
    }

    #[cold]
    pub fn take_liberty(&mut self, liberty: UnspecifiedBehaviour) {
        let site = self.site();
        self.machine.checker.report.take_liberty(liberty, site);
    }

    /// The bits of a value that must be defined. `role` completes "is used ...".
    #[inline(always)]
    pub fn decisive(&mut self, value: Value, mask: u64, role: &str) -> u64 {
        if W::CHECKED && value.shadow.undefined & mask != 0 {
            self.undefined_use(value.shadow.note, role);
        }
        value.bits & mask
    }

    #[cold]
    fn undefined_use(&mut self, note: Note, role: &str) {
        if self.machine.checker.is_tainted(note) {
            self.machine.checker.has_tainted_use = true;
            return;
        }
        // The marks branch on every operand, though the program itself may not.
        let function = self.machine.program.functions.get(self.thread.frame.function);
        if function.is_some_and(|it| Mark::is_helper(&it.name)) {
            return self.report(Kind::IndeterminateValue, || "reads what nothing wrote".into());
        }
        let (id, site) = (self.thread.actor.id, self.site());
        self.machine.checker.undefined_use(note, id, site, role);
    }

    /// Gives a value that comes from unwritten memory its origin.
    #[inline(always)]
    pub fn loaded(&mut self, mut value: Value, object: Object) -> Value {
        if W::CHECKED && value.shadow.undefined != 0 && value.shadow.note.as_origin() == Note::NONE
        {
            let site = self.site();
            value.shadow.note = self.machine.checker.origin(Cause::Memory(object), site);
        }
        value
    }

    #[inline(always)]
    fn sum(&mut self, terms @ [a, b]: [Value; 2], bits: u64, width: u32, wraps: bool) -> Value {
        if W::CHECKED && wraps {
            self.wrapped();
        }
        if !W::CHECKED || (a.shadow.is_blank() && b.shadow.is_blank()) {
            return Value::defined(bits);
        }
        terms.into_iter().for_each(|term| self.handled(term, u64::MAX >> (64 - width)));
        Value { bits, shadow: Shadow::of_sum(terms, bits, width) }
    }

    /// C++ forbids even reading a variable that has no value, wherever the value then goes.
    #[inline(always)]
    pub fn handled(&mut self, value: Value, mask: u64) {
        if W::CHECKED && value.shadow.undefined & mask == mask && mask != 0 {
            self.indeterminate(value.shadow.note);
        }
    }

    #[cold]
    fn indeterminate(&mut self, note: Note) {
        let Source { own, expanded, .. } = self.source();
        let is_written_so = own && !expanded && self.machine.program.is_debug;
        if is_written_so && self.machine.checker.is_from_a_variable(note) {
            self.report(Kind::IndeterminateValue, || "reads a variable that nothing wrote".into());
        }
    }

    #[inline(always)]
    fn wrapped(&mut self) {
        let source = self.source();
        if source.own || source.in_operator {
            let site = self.site();
            if source.in_operator && !self.machine.checker.report.has_wrapped(site) {
                self.wrapped_in_the_toolkit();
            }
            self.machine.checker.report.wrap(site);
        }
    }

    /// The result of a pure instruction, with its shadow.
    #[inline(always)]
    pub fn computed(&mut self, pure: &Pure, inputs: [Value; 4], bits: u64) -> Value {
        if !W::CHECKED {
            return Value::defined(bits);
        }
        let [a, b, c, d] = inputs;
        self.combined(pure, [a.bits, b.bits], bits);
        match pure.watch {
            Watch::Wrap(how) if how.wraps(pure.bits, [a.bits, b.bits, c.bits]) => self.wrapped(),
            Watch::Divisor { .. } if b.bits & pure.input_masks[1] == 0 => {
                self.zero_divisor(pure, b)
            }
            Watch::Divisor { is_signed: true } if !b.bits & pure.input_masks[1] == 0 => {
                self.negating_division(pure, a)
            }
            Watch::Shift if b.bits as u32 >= pure.bits.into() => self.wide_shift(pure, b),
            Watch::Zeros if a.bits | b.bits == 1 << (pure.bits - 1) && a.bits != b.bits => {
                self.take_liberty(UnspecifiedBehaviour::SignOfZero);
            }
            _ => {}
        }
        if a.shadow.is_blank() & b.shadow.is_blank() & c.shadow.is_blank() & d.shadow.is_blank() {
            return Value::defined(bits);
        }
        let shadow = check::flow(pure, [a, b, c, d], bits);
        // A choice between two values reads only the one that it takes.
        if shadow.undefined != 0 && shadow.note.is_computed() {
            self.handled(a, pure.input_masks[0]);
            self.handled(b, pure.input_masks[1]);
        }
        Value { bits, shadow }
    }

    #[cold]
    fn zero_divisor(&mut self, pure: &Pure, divisor: Value) {
        self.decisive(divisor, pure.input_masks[1], "as a divisor");
        if divisor.shadow.undefined & pure.input_masks[1] == 0 {
            self.report(Kind::DivisionByZero, || "divides by zero".into());
        }
    }

    /// The least number has no opposite.
    #[cold]
    fn negating_division(&mut self, pure: &Pure, dividend: Value) {
        if dividend.bits & pure.input_masks[0] == 1 << (pure.bits - 1) && self.source().own {
            self.report(Kind::SignedOverflow, || "divides the least integer by -1".into());
        }
    }

    /// PTX defines such shifts, and libraries and the optimiser count on that. C++ does not.
    #[cold]
    fn wide_shift(&mut self, pure: &Pure, count: Value) {
        let Source { own, expanded, .. } = self.source();
        if own && !expanded && self.machine.program.is_debug && count.shadow.undefined as u32 == 0 {
            let (bits, count) = (pure.bits, count.bits as i32);
            self.report(Kind::WideShift, || format!("shifts a {bits}-bit value by {count}"));
        }
    }
}
