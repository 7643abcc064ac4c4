//! The dispatch loop of a lockstep group, with the divergence and reconvergence of its lanes.

use super::group::{Gang, Place, lanes_where};
use crate::emulator::interpreter::machine::state::{
    Commons, Core, Machine, Running, Stacks, Thread, Word,
};
use crate::emulator::interpreter::program::{Body, Builtin, Call, Instr, Operand, Reg, Slow, ZERO};
use crate::emulator::semantics::warp::lanes;

/// How a stretch ends, for which the same lanes have run.
enum End {
    /// At an instruction that they must take alone.
    Leave(usize),
    Park(usize),
    /// These lanes go to the first instruction, and the others to the second.
    Split(u32, [usize; 2]),
}

type Parts<'a, 'p, W> =
    (&'a mut Machine<'p, W>, &'a mut Commons<'p, W>, &'a mut [Thread], &'a mut Stacks<W>);

#[multiversion::multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
fn run_with_vectors<W: Word>(gang: &mut Gang<'_, '_, W>, steps: &mut u64) -> Running<End> {
    gang.run_stretch(steps)
}

impl<'a, 'p, W: Word> Gang<'a, 'p, W> {
    pub fn run(
        (machine, block, threads, stacks): Parts<'a, 'p, W>,
        ready: u32,
        live: u32,
    ) -> Running<()> {
        let (parked, lanes, leader, agreed) = Default::default();
        let mut gang =
            Self { machine, block, threads, stacks, live, parked, lanes, leader, agreed };
        gang.gather(ready)?;
        while let Some((_, together)) = gang.parked.pop() {
            (gang.lanes, gang.leader) = (together, together.trailing_zeros() as usize);
            let mut steps = 0;
            let end = run_with_vectors(&mut gang, &mut steps);
            gang.machine.steps += steps * u64::from(together.count_ones());
            let end = end?;
            gang.catch_up();
            match end {
                End::Leave(pc) => gang.set_down(together, pc, steps),
                End::Park(pc) => gang.park(together, pc, steps),
                End::Split(some, [taken, next]) => {
                    gang.park(some, taken, steps);
                    gang.park(together & !some, next, steps);
                }
            }
        }
        Ok(())
    }

    fn gather(&mut self, ready: u32) -> Running<()> {
        let among = |holds: fn(&Thread) -> bool| -> u32 {
            lanes(ready).filter(|&lane| holds(&self.threads[lane])).map(|lane| 1 << lane).sum()
        };
        let (fresh, mut left) = (among(|it| !it.has_started()), among(|it| !it.has_own_layout));
        if fresh != 0 {
            (self.lanes, self.leader) = (fresh, fresh.trailing_zeros() as usize);
            self.core(self.leader).start(fresh)?;
            for lane in lanes(fresh).skip(1) {
                self.threads[lane].calls = self.machine.spare_calls.pop().unwrap_or_default();
                self.threads[lane].pc = self.threads[self.leader].pc;
            }
            self.agreed = Some((0, 0));
            self.catch_up();
        }
        while left != 0 {
            let place = self.place(left.trailing_zeros() as usize);
            let alike = lanes(left).filter(|&lane| self.place(lane) == place);
            let alike: u32 = alike.map(|lane| 1 << lane).sum();
            self.queue(place, alike);
            left &= !alike;
        }
        Ok(())
    }

    fn set_down(&mut self, these: u32, pc: usize, steps: u64) {
        for lane in lanes(these) {
            let thread = &mut self.threads[lane];
            (thread.pc, thread.fuel) = (pc, thread.fuel.saturating_sub(steps));
        }
    }

    fn park(&mut self, these: u32, pc: usize, steps: u64) {
        self.set_down(these, pc, steps);
        self.queue(self.place(these.trailing_zeros() as usize), these);
    }

    fn queue(&mut self, place: Place, these: u32) {
        match self.parked.binary_search_by(|(other, _)| place.cmp(other)) {
            Ok(at) => self.parked[at].1 |= these,
            Err(at) => self.parked.insert(at, (place, these)),
        }
    }

    /// Notes that the leader's frames change from here up.
    #[inline(always)]
    fn go_ahead(&mut self) {
        let calls = &self.threads[self.leader].calls;
        let here = (calls.callers.len(), calls.locals.len());
        self.agreed = Some(self.agreed.map_or(here, |agreed| agreed.min(here)));
    }

    /// Gives the other lanes the frames that the leader has entered.
    fn catch_up(&mut self) {
        let Some((callers, locals)) = self.agreed.take() else { return };
        let Some((leader, others)) = self.threads[self.leader..].split_first_mut() else { return };
        for lane in lanes(self.lanes >> self.leader >> 1) {
            let Thread { calls, frame, .. } = &mut others[lane];
            calls.callers.truncate(callers);
            calls.callers.extend_from_slice(&leader.calls.callers[callers..]);
            calls.locals.truncate(locals);
            calls.locals.extend_from_slice(&leader.calls.locals[locals..]);
            (calls.registers, calls.words) = (leader.calls.registers, leader.calls.words);
            *frame = leader.frame;
        }
    }

    /// Each of these lanes does `work`, as a thread that has begun the instruction at `pc`.
    #[inline(never)]
    fn each_alone(
        &mut self,
        these: u32,
        pc: usize,
        mut work: impl FnMut(&mut Core<'_, 'p, W>) -> Running<()>,
    ) -> Running<()> {
        self.catch_up();
        lanes(these).try_for_each(|lane| {
            self.threads[lane].pc = pc + 1;
            work(&mut self.core(lane))
        })
    }

    /// From which instruction of the leader's frame the parked lanes come first.
    #[inline(always)]
    fn meeting_point(&self) -> usize {
        let here = self.place(self.leader);
        match self.parked.last() {
            Some((next, _)) if (next.depth, next.calls) == (here.depth, here.calls) => next.pc,
            Some((next, _)) if *next < here => 0,
            _ => usize::MAX,
        }
    }

    #[inline(always)]
    fn run_stretch(&mut self, steps: &mut u64) -> Running<End> {
        let (code, together) = (&self.machine.program.code[..], self.lanes);
        let fuel = lanes(together).map(|lane| self.threads[lane].fuel).min().unwrap_or(0);
        let (mut pc, mut meeting_point) = (self.threads[self.leader].pc, self.meeting_point());
        loop {
            let mut next = pc + 1;
            // The lanes that must take this step alone.
            let odd = match &code[pc] {
                Instr::Mov { dst, src } => self.copy(*dst, *src),
                Instr::Add32 { dst, a, b } => self.add::<32>(pc, *dst, [*a, *b]),
                Instr::Add64 { dst, a, b } => self.add::<64>(pc, *dst, [*a, *b]),
                Instr::Compute { dst, pure, src } => self.compute(pc, *dst, pure, src),
                Instr::Special { dst, which } => self.special(*dst, *which),
                Instr::LoadFrame { dst, offset, size, signed } => {
                    let position = self.threads[self.leader].frame.position + *offset as usize;
                    self.load_local(together, &[*dst], (position, *size), *signed)
                }
                Instr::StoreFrame { src, offset, size } => {
                    let position = self.threads[self.leader].frame.position + *offset as usize;
                    self.store_local(together, &[*src], (position, *size))
                }
                Instr::LoadOne { access, dst, signed } => self.load(pc, access, &[*dst], *signed),
                Instr::Load { access, dst, signed } if access.is_plain() => {
                    self.load(pc, access, dst, *signed)
                }
                Instr::Store { access, src } if access.is_plain() => self.store(pc, access, src),
                Instr::Slow(slow) => match &**slow {
                    Slow::Nothing => 0,
                    Slow::RequireDefined { src, .. } => self.operand(*src).1 & together,
                    Slow::Pack { dst, parts, bits } => self.pack(*dst, parts, *bits),
                    Slow::Collective(collective) if self.pass(collective) => 0,
                    slow if is_private(slow) => together,
                    _ => return Ok(End::Leave(pc)),
                },
                // A turn ends only at a jump, a call or a return, and each lane sees to that itself.
                _ if *steps + 1 >= fuel => return Ok(End::Leave(pc)),
                Instr::Jump { target } => {
                    next = *target as usize;
                    0
                }
                Instr::Branch { predicate, when, target } => {
                    let taken = self.lanes_with(pc, *predicate, *when)?;
                    if taken == together {
                        next = *target as usize;
                    } else if taken != 0 {
                        *steps += 1;
                        return Ok(End::Split(taken, [*target as usize, next]));
                    }
                    0
                }
                Instr::Call(call) => {
                    let Some(entry) = self.call(pc, call)? else { return Ok(End::Leave(pc)) };
                    (next, meeting_point) = (entry, self.meeting_point());
                    0
                }
                Instr::Return if self.threads[self.leader].calls.callers.len() > 1 => {
                    (next, meeting_point) = (self.return_to_caller(pc)?, self.meeting_point());
                    0
                }
                _ => return Ok(End::Leave(pc)),
            };
            *steps += 1;
            if odd != 0 {
                self.each_alone(odd, pc, |core| core.step(pc))?;
            }
            pc = next;
            if pc >= meeting_point {
                return Ok(End::Park(pc));
            }
        }
    }

    /// Those of the running lanes whose predicate is `when`.
    #[inline(always)]
    fn lanes_with(&mut self, pc: usize, predicate: Reg, when: bool) -> Running<u32> {
        let row = &self.rows()[predicate as usize];
        let (set, shaded) =
            (lanes_where(|lane| row.bits[lane] & 1 == 1), row.shaded() & self.lanes);
        if shaded != 0 {
            self.each_alone(shaded, pc, |core| {
                let value =
                    core.stacks.registers_of(core.thread).read(Operand::register(predicate));
                core.decisive(value, 1, "in a branch");
                Ok(())
            })?;
        }
        Ok(self.lanes & if when { set } else { !set })
    }

    /// Gives the next instruction, unless the lanes must make this call in their turns.
    #[inline(always)]
    fn call(&mut self, pc: usize, call: &Call) -> Running<Option<usize>> {
        let functions = &self.machine.program.functions;
        let index = self.machine.layout.function_index(call.target.plus);
        let Some(index) = index.filter(|&at| call.target.reg == ZERO && at < functions.len())
        else {
            return Ok(None);
        };
        match functions[index].body {
            Body::At(entry) => {
                self.go_ahead();
                let together = self.lanes;
                self.threads[self.leader].pc = pc + 1;
                self.core(self.leader).call_function(index, call, together)?;
                Ok(Some(entry as usize))
            }
            Body::Builtin(
                Builtin::Printf | Builtin::AssertFail | Builtin::Malloc | Builtin::Free,
            )
            | Body::Refused(_)
            | Body::Undecoded => Ok(None),
            Body::Builtin(mark) => self
                .each_alone(self.lanes, pc, |core| core.builtin(mark, call))
                .map(|()| Some(pc + 1)),
        }
    }

    #[inline(always)]
    fn return_to_caller(&mut self, pc: usize) -> Running<usize> {
        let together = self.lanes;
        if let Some(result) = self.core(self.leader).doubtful_result()
            && let shaded @ 1.. = self.stacks.memory[result / 8].shaded_in(0, 1) & together
        {
            self.each_alone(shaded, pc, |core| {
                core.check_result(result);
                Ok(())
            })?;
        }
        self.core(self.leader).return_to_caller(together);
        self.go_ahead();
        Ok(self.threads[self.leader].pc)
    }
}

/// Whether it never pauses, and no other thread could tell when it is executed. `cp.async` is not one: a
/// lane that then ran ahead would find its neighbour's copy under way, and take a race for a missing wait.
fn is_private(slow: &Slow) -> bool {
    matches!(
        slow,
        Slow::Compute { .. }
            | Slow::AsmOutput { .. }
            | Slow::Unpack { .. }
            | Slow::IsSpace { .. }
            | Slow::WidenAddress { .. }
            | Slow::Locate { .. }
            | Slow::Commit(_)
            | Slow::Await { .. }
            | Slow::Fence(_)
            | Slow::Texturing(_)
    )
}
