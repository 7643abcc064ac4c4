//! The dispatch loop of a lockstep group, with the divergence and reconvergence of its lanes.

use super::group::{LockstepGroup, ProgramPoint, lanes_where};
use crate::emulator::interpreter::machine::state::{
    BlockContext, ExecResult, Machine, Thread, ThreadContext, WarpStacks, Word,
};
use crate::emulator::interpreter::program::{Body, Builtin, Call, Instr, Operand, Reg, Slow};
use crate::emulator::semantics::warp::lanes;

/// How a stretch ends, for which the same lanes have run.
enum StretchEnd {
    /// At an instruction that they must take alone.
    Leave(usize),
    Suspend(usize),
    /// These lanes go to the first instruction, and the others to the second.
    Split(u32, [usize; 2]),
}

type WarpParts<'a, 'p, W> =
    (&'a mut Machine<'p, W>, &'a mut BlockContext<'p, W>, &'a mut [Thread], &'a mut WarpStacks<W>);

#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
fn run_vectorised<W: Word>(
    group: &mut LockstepGroup<'_, '_, W>,
    steps: &mut u64,
) -> ExecResult<StretchEnd> {
    group.run_stretch(steps)
}

impl<'a, 'p, W: Word> LockstepGroup<'a, 'p, W> {
    pub fn run(
        (machine, block, threads, stacks): WarpParts<'a, 'p, W>,
        ready: u32,
        live: u32,
    ) -> ExecResult<()> {
        let (waiting, lanes, leader, synced_frames) = Default::default();
        let mut group =
            Self { machine, block, threads, stacks, live, waiting, lanes, leader, synced_frames };
        group.gather(ready)?;
        while let Some((_, active)) = group.waiting.pop() {
            (group.lanes, group.leader) = (active, active.trailing_zeros() as usize);
            let mut steps = 0;
            let end = run_vectorised(&mut group, &mut steps);
            group.machine.steps += steps * u64::from(active.count_ones());
            let end = end?;
            group.copy_leader_frames();
            match end {
                StretchEnd::Leave(pc) => group.save_position(active, pc, steps),
                StretchEnd::Suspend(pc) => group.suspend(active, pc, steps),
                StretchEnd::Split(some, [taken, next]) => {
                    group.suspend(some, taken, steps);
                    group.suspend(active & !some, next, steps);
                }
            }
        }
        Ok(())
    }

    fn gather(&mut self, ready: u32) -> ExecResult<()> {
        let among = |holds: fn(&Thread) -> bool| -> u32 {
            lanes(ready).filter(|&lane| holds(&self.threads[lane])).map(|lane| 1 << lane).sum()
        };
        let (fresh, mut left) = (among(|it| !it.has_started()), among(|it| !it.has_own_layout));
        if fresh != 0 {
            (self.lanes, self.leader) = (fresh, fresh.trailing_zeros() as usize);
            self.thread_context(self.leader).start(fresh)?;
            for lane in lanes(fresh).skip(1) {
                self.threads[lane].calls = self.machine.spare_calls.pop().unwrap_or_default();
                self.threads[lane].pc = self.threads[self.leader].pc;
            }
            self.synced_frames = Some((0, 0));
            self.copy_leader_frames();
        }
        while left != 0 {
            let point = self.point(left.trailing_zeros() as usize);
            let alike = lanes(left).filter(|&lane| self.point(lane) == point);
            let alike: u32 = alike.map(|lane| 1 << lane).sum();
            self.queue(point, alike);
            left &= !alike;
        }
        Ok(())
    }

    fn save_position(&mut self, mask: u32, pc: usize, steps: u64) {
        for lane in lanes(mask) {
            let thread = &mut self.threads[lane];
            (thread.pc, thread.fuel) = (pc, thread.fuel.saturating_sub(steps));
        }
    }

    fn suspend(&mut self, mask: u32, pc: usize, steps: u64) {
        self.save_position(mask, pc, steps);
        self.queue(self.point(mask.trailing_zeros() as usize), mask);
    }

    fn queue(&mut self, point: ProgramPoint, mask: u32) {
        match self.waiting.binary_search_by(|(other, _)| point.cmp(other)) {
            Ok(at) => self.waiting[at].1 |= mask,
            Err(at) => self.waiting.insert(at, (point, mask)),
        }
    }

    /// Notes that the leader's frames change from here up.
    #[inline(always)]
    fn mark_frames_stale(&mut self) {
        let calls = &self.threads[self.leader].calls;
        let here = (calls.callers.len(), calls.locals.len());
        self.synced_frames =
            Some(self.synced_frames.map_or(here, |synced_frames| synced_frames.min(here)));
    }

    /// Gives the other lanes the frames that the leader has entered.
    fn copy_leader_frames(&mut self) {
        let Some((callers, locals)) = self.synced_frames.take() else { return };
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
        mask: u32,
        pc: usize,
        mut work: impl FnMut(&mut ThreadContext<'_, 'p, W>) -> ExecResult<()>,
    ) -> ExecResult<()> {
        self.copy_leader_frames();
        lanes(mask).try_for_each(|lane| {
            self.threads[lane].pc = pc + 1;
            work(&mut self.thread_context(lane))
        })
    }

    /// From which instruction of the leader's frame the parked lanes come first.
    #[inline(always)]
    fn reconvergence_pc(&self) -> usize {
        let here = self.point(self.leader);
        match self.waiting.last() {
            Some((next, _)) if (next.depth, next.calls) == (here.depth, here.calls) => next.pc,
            Some((next, _)) if *next < here => 0,
            _ => usize::MAX,
        }
    }

    #[inline(always)]
    fn run_stretch(&mut self, steps: &mut u64) -> ExecResult<StretchEnd> {
        let (code, active) = (&self.machine.program.code[..], self.lanes);
        let fuel = lanes(active).map(|lane| self.threads[lane].fuel).min().unwrap_or(0);
        let (mut pc, mut reconvergence_pc) =
            (self.threads[self.leader].pc, self.reconvergence_pc());
        loop {
            let mut next = pc + 1;
            // The lanes that must take this step alone.
            let fallback = match &code[pc] {
                Instr::Mov { dst, src } => self.copy(*dst, *src),
                Instr::Add32 { dst, a, b } => self.add::<32>(pc, *dst, [*a, *b]),
                Instr::Add64 { dst, a, b } => self.add::<64>(pc, *dst, [*a, *b]),
                Instr::Compute { dst, pure, src } => self.compute(pc, *dst, pure, src)?,
                Instr::Special { dst, which } => self.special(*dst, *which),
                Instr::LoadFrame { dst, offset, size, signed } => {
                    let position = self.threads[self.leader].frame.position + *offset as usize;
                    self.load_local(pc, active, &[*dst], (position, *size), *signed)
                }
                Instr::StoreFrame { src, offset, size } => {
                    let position = self.threads[self.leader].frame.position + *offset as usize;
                    self.store_local(active, &[*src], (position, *size))
                }
                Instr::LoadOne { access, dst, signed } => self.load(pc, access, &[*dst], *signed),
                Instr::Load { access, dst, signed } if access.is_plain() => {
                    self.load(pc, access, dst, *signed)
                }
                Instr::Store { access, src } if access.is_plain() => self.store(pc, access, src),
                Instr::Slow(slow) => match &**slow {
                    Slow::Nothing => 0,
                    Slow::RequireDefined { src, .. } => self.operand(*src).1 & active,
                    Slow::Pack { dst, parts, bits } => self.pack(*dst, parts, *bits),
                    Slow::Unpack { parts, src, bits } => self.unpack(parts, *src, *bits),
                    Slow::AsmOutput { dst } => self.operand(Operand::register(*dst)).1,
                    Slow::Collective(collective) if self.try_collective(collective) => 0,
                    slow if is_private(slow) => active,
                    _ => return Ok(StretchEnd::Leave(pc)),
                },
                // A turn ends only at a jump, a call or a return, and each lane sees to that itself.
                _ if *steps + 1 >= fuel => return Ok(StretchEnd::Leave(pc)),
                Instr::Jump { target } => {
                    next = *target as usize;
                    0
                }
                Instr::Branch { predicate, when, target } => {
                    let taken = self.lanes_with(pc, *predicate, *when)?;
                    if taken == active {
                        next = *target as usize;
                    } else if taken != 0 {
                        *steps += 1;
                        return Ok(StretchEnd::Split(taken, [*target as usize, next]));
                    }
                    0
                }
                Instr::JumpTable { index, targets } => {
                    let target =
                        self.uniform(*index).and_then(|at| targets.get(at as u32 as usize));
                    let Some(&target) = target else { return Ok(StretchEnd::Leave(pc)) };
                    next = target as usize;
                    0
                }
                Instr::Call(call) => {
                    let Some(entry) = self.call(pc, call)? else {
                        return Ok(StretchEnd::Leave(pc));
                    };
                    (next, reconvergence_pc) = (entry, self.reconvergence_pc());
                    0
                }
                Instr::Return if self.threads[self.leader].calls.callers.len() > 1 => {
                    (next, reconvergence_pc) =
                        (self.return_to_caller(pc)?, self.reconvergence_pc());
                    0
                }
                _ => return Ok(StretchEnd::Leave(pc)),
            };
            *steps += 1;
            if fallback != 0 {
                self.each_alone(fallback, pc, |context| context.step(pc))?;
            }
            pc = next;
            if pc >= reconvergence_pc {
                return Ok(StretchEnd::Suspend(pc));
            }
        }
    }

    /// Those of the running lanes whose predicate is `when`.
    #[inline(always)]
    fn lanes_with(&mut self, pc: usize, predicate: Reg, when: bool) -> ExecResult<u32> {
        let row = &self.rows()[predicate as usize];
        let (set, shadowed) =
            (lanes_where(|lane| row.bits[lane] & 1 == 1), row.shadowed() & self.lanes);
        if shadowed != 0 {
            self.each_alone(shadowed, pc, |context| {
                let value =
                    context.stacks.registers_of(context.thread).read(Operand::register(predicate));
                context.require_defined(value, 1, "in a branch");
                Ok(())
            })?;
        }
        Ok(self.lanes & if when { set } else { !set })
    }

    /// Gives the next instruction, unless the lanes must make this call in their turns.
    #[inline(always)]
    fn call(&mut self, pc: usize, call: &Call) -> ExecResult<Option<usize>> {
        let functions = &self.machine.program.functions;
        let target = self.uniform(call.target);
        let index = target.and_then(|address| self.machine.layout.function_index(address));
        let Some(index) = index.filter(|&at| at < functions.len()) else {
            return Ok(None);
        };
        match functions[index].body {
            Body::At(entry) => {
                self.mark_frames_stale();
                let active = self.lanes;
                self.leader_at(pc).call_function(index, call, active)?;
                Ok(Some(entry as usize))
            }
            Body::Builtin(
                Builtin::Printf
                | Builtin::AssertFail
                | Builtin::Malloc
                | Builtin::Free
                | Builtin::SetCondition,
            )
            | Body::Refused(_)
            | Body::Undecoded => Ok(None),
            Body::Builtin(mark) => self
                .each_alone(self.lanes, pc, |context| context.builtin(mark, call))
                .map(|()| Some(pc + 1)),
        }
    }

    #[inline(always)]
    fn return_to_caller(&mut self, pc: usize) -> ExecResult<usize> {
        let active = self.lanes;
        if let Some(result) = self.thread_context(self.leader).possibly_missing_result()
            && let shadowed @ 1.. = self.stacks.memory[result / 8].shadowed_in(0, 1) & active
        {
            self.each_alone(shadowed, pc, |context| {
                context.check_result(result);
                Ok(())
            })?;
        }
        self.thread_context(self.leader).return_to_caller(active);
        self.mark_frames_stale();
        Ok(self.threads[self.leader].pc)
    }
}

/// Whether it never pauses, and no other thread could tell when it is executed. `cp.async` is not one: a
/// lane that then ran ahead would find its neighbour's copy under way, and take a race for a missing wait.
fn is_private(slow: &Slow) -> bool {
    matches!(
        slow,
        Slow::Compute { .. }
            | Slow::IsSpace { .. }
            | Slow::WidenAddress { .. }
            | Slow::MapClusterAddress { .. }
            | Slow::Commit(_)
            | Slow::Await { .. }
            | Slow::Fence(_)
            | Slow::Texturing(_)
    )
}
