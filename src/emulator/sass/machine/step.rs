//! Executes one instruction for a group of lanes.

use super::Machine;
use super::memory::space_of;
use super::warp::Warp;
use crate::emulator::sass::error::{RunError, RunResult, refused};
use crate::emulator::sass::instruction::{
    Access, Action, Atomic, Control, Instruction, RegisterPart, Source, SourceKind, Space, Special,
    Target, Values,
};
use crate::emulator::sass::layout::LANES;
use crate::emulator::sass::syntax::Register;
use crate::emulator::semantics::warp::lanes;

impl Machine<'_> {
    pub(super) fn step(&mut self, warp: &mut Warp) -> RunResult<()> {
        let Some(group) = warp.groups.last_mut() else { return Ok(()) };
        let (index, mut active) = (group.next, group.lanes);
        if index >= self.was_executed.len() {
            return refused("lanes that run past the end of the code");
        }
        group.next += 1;
        self.steps += u64::from(active.count_ones());
        let instruction = self.module.instruction(index);
        for guard in &instruction.guards {
            for lane in lanes(active) {
                active &= !(u32::from(self.value(warp, guard, lane)? == 0) << lane);
            }
        }
        if active == 0
            && !matches!(instruction.action, Action::Control(Control::JumpIfConverged(_)))
        {
            return Ok(());
        }
        self.was_executed[index] = true;
        let done = match &instruction.action {
            Action::Nothing => Ok(()),
            Action::Unknown(text) => refused(format!("the simulator does not know `{text}`")),
            Action::Control(control) => {
                self.control(warp, instruction, *control, (active, index + 1))
            }
            Action::Collective(collective) => {
                self.collective(warp, (index, instruction), collective, active)
            }
            _ if instruction.targets.iter().any(is_uniform) => {
                // A uniform instruction executes once: in the lane that the probe follows, if that
                // is active.
                let threads = self.block.threads_before + warp.first_thread as u64;
                let followed = self.probe.as_ref().and_then(|it| it.thread.checked_sub(threads));
                let lane = lanes(active).find(|&lane| Some(lane as u64) == followed);
                self.execute_lane(
                    warp,
                    (index, instruction),
                    lane.unwrap_or(active.trailing_zeros() as usize),
                )
            }
            _ => lanes(active)
                .try_for_each(|lane| self.execute_lane(warp, (index, instruction), lane)),
        };
        done.map_err(|error| match error {
            RunError::Trapped(error, what) => RunError::Trapped(
                error,
                format!("{what}, at `{}`", self.module.listing.lines[index]),
            ),
            other => other,
        })
    }

    fn execute_lane(
        &mut self,
        warp: &mut Warp,
        at @ (_, instruction): (usize, &Instruction),
        lane: usize,
    ) -> RunResult<()> {
        let values = self.values(warp, instruction, lane)?;
        let (address, thread) = (values[0], warp.first_thread + lane);
        let results: [u128; 3] = match &instruction.action {
            Action::Compute(eval) | Action::Move(eval) => eval(&values).map(u128::from),
            Action::Load(access) => [self.memory.load(*access, address, thread)?, 0, 0],
            Action::Store(access) => {
                return self.store(*access, address, thread, joined(|at| values[1 + at]));
            }
            // A generic atomic fails on shared memory. Code that tests for success has its own
            // fallback for that.
            Action::Atomic(Access { space: Space::Generic, .. }, Atomic::Update(_))
                if instruction.targets[0] != Target::Nowhere
                    && space_of(address).0 == Space::Shared =>
            {
                [0; 3]
            }
            Action::Atomic(access, atomic) => {
                let old = self.memory.load(*access, address, thread)?;
                let (swaps, word) =
                    (old == values[1].into(), |at: usize| (old >> (32 * at)) as u32);
                let (new, results) = match atomic {
                    Atomic::Update(update) => {
                        (update(old as u64, values[1], values[2]).into(), [1, old, 0])
                    }
                    Atomic::EachWord(update) => {
                        (joined(|at| update(word(at).into(), values[1 + at], 0)), [1, old, 0])
                    }
                    Atomic::TrySwap if swaps => (values[2].into(), [1, 1, 0]),
                    Atomic::TrySwap => (old, [0; 3]),
                };
                self.store(*access, address, thread, new).map(|()| results)?
            }
            Action::Copy(access) => {
                let value =
                    if values[2] == 1 { self.memory.load(*access, values[1], thread)? } else { 0 };
                return self.store(
                    Access { space: Space::Shared, ..*access },
                    address,
                    thread,
                    value,
                );
            }
            Action::IsIn(space) => [(space_of(address).0 == *space).into(), 0, 0],
            _ => return Ok(()),
        };
        self.write_results(warp, at, lane, results);
        Ok(())
    }

    fn store(&mut self, access: Access, address: u64, thread: usize, value: u128) -> RunResult<()> {
        if let Some(probe) = &mut self.probe {
            probe.see_store(
                self.block.threads_before + thread as u64,
                address..address.wrapping_add(access.bytes as u64),
            );
        }
        self.memory.store(access, address, thread, value)
    }

    pub(super) fn write_results(
        &mut self,
        warp: &mut Warp,
        (index, instruction): (usize, &Instruction),
        lane: usize,
        results: [u128; 3],
    ) {
        let thread = self.block.threads_before + (warp.first_thread + lane) as u64;
        // If two targets are the same register, a GPU leaves the first result there.
        for (&target, mut value) in instruction.targets.iter().zip(results).rev() {
            if let Some(probe) = self.probe.as_mut().filter(|it| it.thread == thread) {
                value = match target {
                    // The probe skips values that are only moved or loaded, since they were
                    // computed elsewhere.
                    _ if matches!(instruction.action, Action::Move(_) | Action::Load(_)) => value,
                    Target::Register(register, words) if register.number != Register::ZERO => {
                        probe.see_result(index, words as u32, value)
                    }
                    Target::Predicate(_) => probe.see_result(index, 0, value),
                    _ => value,
                };
            }
            warp.write(target, lane, value);
        }
    }

    pub(super) fn values(
        &mut self,
        warp: &Warp,
        instruction: &Instruction,
        lane: usize,
    ) -> RunResult<Values> {
        let mut values = Values::default();
        for (value, source) in values.iter_mut().zip(&instruction.sources) {
            *value = self.value(warp, source, lane)?;
        }
        Ok(values)
    }

    fn value(&mut self, warp: &Warp, source: &Source, lane: usize) -> RunResult<u64> {
        let whole = match &source.kind {
            SourceKind::Immediate(value) => *value,
            SourceKind::Register(low) if source.is_wide => {
                warp.word(*low, lane) | (warp.word(low.plus(1), lane) << 32)
            }
            SourceKind::Register(register) => warp.word(*register, lane),
            SourceKind::Predicate(register) => warp.predicate(*register, lane),
            SourceKind::Predicates { is_uniform } => warp.all_predicates(*is_uniform, lane),
            SourceKind::Barrier(barrier) => warp.barriers[*barrier][lane].into(),
            SourceKind::Special(special) => self.special(warp, *special, lane),
            SourceKind::Constant { bank, offset } => {
                let access = Access {
                    space: Space::Bank(*bank),
                    bytes: 4 << u8::from(source.is_wide),
                    is_signed: false,
                };
                self.memory.load(access, *offset, 0)? as u64
            }
            SourceKind::Address { terms, offset } => {
                terms.iter().try_fold(*offset, |sum, (term, scale)| {
                    Ok(sum.wrapping_add(self.value(warp, term, lane)?.wrapping_mul(*scale)))
                })?
            }
        };
        let part = match source.part {
            RegisterPart::Double if f64::from_bits(whole).is_nan() => return Ok(whole),
            RegisterPart::Whole | RegisterPart::Double => whole,
            RegisterPart::From(bit) => whole >> bit,
            RegisterPart::Twice(bit) => (whole >> bit & 0xffff) * 0x1_0001,
        };
        Ok((part & source.and) ^ source.xor)
    }

    fn special(&self, warp: &Warp, special: Special, lane: usize) -> u64 {
        let (thread, size) = ((warp.first_thread + lane) as u32, self.block.size);
        match special {
            Special::Thread(axis) => {
                (thread / size[..axis].iter().product::<u32>() % size[axis]).into()
            }
            Special::Block(axis) => self.block.index[axis].into(),
            Special::Lane => lane as u64,
            Special::Lanes(orders) => {
                (0..LANES).filter(|it| orders.contains(&it.cmp(&lane))).map(|it| 1 << it).sum()
            }
            Special::Warp => (warp.first_thread / LANES) as u64 * 0x100 + lane as u64,
            Special::Clock => self.steps,
            Special::Reduced => warp.reduced,
        }
    }
}

fn is_uniform(target: &Target) -> bool {
    match *target {
        Target::Register(register, _) | Target::Predicate(register) => register.is_uniform,
        Target::Predicates { is_uniform, .. } => is_uniform,
        Target::Nowhere | Target::Barrier(_) => false,
    }
}

/// Joins four words, the lowest first.
fn joined(word: impl Fn(usize) -> u64) -> u128 {
    (0..4).map(|at| u128::from(word(at) as u32) << (32 * at)).sum()
}
