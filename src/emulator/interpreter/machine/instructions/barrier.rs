//! A block's sixteen named barriers. As on hardware, a warp arrives once all its live lanes have.

use super::collective::tally;
use crate::emulator::interpreter::check::Value;
use crate::emulator::interpreter::machine::state::{
    Arrival, Block, Machine, NamedBarrier, Thread, Word,
};
use crate::emulator::interpreter::program::{Barrier, Instr, NO_SITE, Operand, Slow};
use crate::emulator::semantics::barrier::BARRIERS;
use crate::emulator::semantics::warp::lanes;
use crate::findings::Kind;

impl<'p, W: Word> Block<'p, W> {
    pub fn arrive(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        lane: usize,
        barrier: &'p Barrier,
    ) {
        let Thread { barrier: number, participants, .. } = self.threads[warp * 32 + lane];
        let arrival =
            Arrival { barrier, number, threads: (participants != 0).then_some(participants) };
        let state = &mut self.warps[warp];
        state.at_barrier |= 1 << lane;
        state.is_split |= state.arrival.is_some_and(|other| other.number != arrival.number);
        state.arrival = Some(arrival);
        state.barriers[lane] = Some(arrival.barrier);
        self.try_barrier(machine, warp);
    }

    /// Takes a whole warp into a `__syncthreads()`, if that is what all its lanes come to next.
    pub fn arrive_together(&mut self, machine: &mut Machine<'p, W>, warp: usize) -> bool {
        let (state, threads) = (&mut self.warps[warp], &mut self.threads[warp * 32..]);
        let pc = threads[state.ready.trailing_zeros() as usize].pc;
        let Instr::Slow(slow) = &machine.program.code[pc] else { return false };
        let Slow::Barrier(barrier @ Barrier { threads: None, .. }) = &**slow else { return false };
        // Cooperative groups pass the barrier's number in a register.
        let mut comes_to_it = |thread: &Thread| {
            thread.pc == pc
                && (barrier.number == Operand::constant(0) || {
                    let Value { bits, shadow } =
                        self.stacks[warp].registers_of(thread).read(barrier.number);
                    bits == 0 && shadow.is_blank()
                })
        };
        if state.ready != state.live || !lanes(state.live).all(|lane| comes_to_it(&threads[lane])) {
            return false;
        }
        for lane in lanes(state.live) {
            let thread = &mut threads[lane];
            (thread.pc, thread.fuel) = (pc + 1, thread.fuel.saturating_sub(1));
        }
        machine.steps += u64::from(state.live.count_ones());
        (state.at_barrier, state.ready, state.barriers) = (state.live, 0, [Some(barrier); 32]);
        state.arrival = Some(Arrival { barrier, number: 0, threads: None });
        self.try_barrier(machine, warp);
        true
    }

    /// Called when a lane of `warp` has arrived or exited.
    #[inline(always)]
    pub fn try_barrier(&mut self, machine: &mut Machine<'p, W>, warp: usize) {
        let state = &self.warps[warp];
        if state.at_barrier == state.live && !state.is_split {
            self.complete_arrival(machine, warp);
        }
    }

    fn complete_arrival(&mut self, machine: &mut Machine<'p, W>, warp: usize) {
        if let Some(arrival) = self.warps[warp].arrival.take() {
            if W::CHECKED && self.barriers.0[usize::from(arrival.number)].arrived >> warp & 1 == 1 {
                let lane = self.warps[warp].live.trailing_zeros() as usize;
                self.thread_context(machine, warp * 32 + lane).report(Kind::BarrierCount, || {
                    format!(
                        "arrives at barrier {} with its warp, which has arrived once already since that last opened",
                        arrival.number
                    )
                });
            }
            self.count_warp(warp, arrival);
        }
        let live_warps = self.warps.iter().filter(|warp| warp.live != 0).count() as u32;
        for number in 0..BARRIERS {
            if self.barriers.0[number].arrivals.is_complete(live_warps) {
                self.complete_barrier(machine, number);
            }
        }
    }

    fn count_warp(&mut self, warp: usize, Arrival { barrier, number, threads }: Arrival) {
        let (state, named) = (&mut self.warps[warp], &mut self.barriers.0[usize::from(number)]);
        named.arrivals.arrive(threads);
        named.arrived |= 1 << warp;
        if W::CHECKED && threads.is_some() {
            let now = self.context.tick();
            for lane in lanes(state.live) {
                named.clocks.join(&self.threads[warp * 32 + lane].sync.release_all_clocks(now));
            }
        }
        if barrier.waits {
            named.waiting |= 1 << warp;
        } else {
            state.ready |= std::mem::take(&mut state.at_barrier);
        }
    }

    fn complete_barrier(&mut self, machine: &mut Machine<'p, W>, number: usize) {
        let NamedBarrier { waiting, arrivals, mut clocks, .. } =
            std::mem::take(&mut self.barriers.0[number]);
        let reduces = lanes(waiting).any(|warp| {
            let first = self.warps[warp].live.trailing_zeros() as usize;
            self.barrier_of(warp * 32 + first % 32).is_some_and(|at| at.reduction.is_some())
        });
        if W::CHECKED || reduces {
            let members: Vec<_> = lanes(waiting)
                .flat_map(|warp| lanes(self.warps[warp].live).map(move |lane| warp * 32 + lane))
                .collect();
            if reduces {
                self.reduce(&members);
            }
            if W::CHECKED {
                let now = self.context.tick();
                if arrivals.expected_threads.is_none() {
                    self.check_convergence(machine, &members);
                    for &member in &members {
                        clocks.join(&self.threads[member].sync.clocks);
                        self.threads[member].sync.pass_block_barrier(now);
                    }
                }
                for &member in &members {
                    self.threads[member].sync.clocks.assign_superset(&clocks);
                }
            }
        }
        for warp in lanes(waiting) {
            let state = &mut self.warps[warp];
            state.ready |= std::mem::take(&mut state.at_barrier);
        }
    }

    fn barrier_of(&self, thread: usize) -> Option<&'p Barrier> {
        self.warps[thread / 32].barriers[thread % 32]
    }

    fn reduce(&mut self, members: &[usize]) {
        let voters: Vec<_> = members
            .iter()
            .filter_map(|&member| Some((member, self.barrier_of(member)?.reduction?)))
            .collect();
        let Some(&(_, (vote, ..))) = voters.first() else { return };
        let votes = voters
            .iter()
            .map(|&(member, (.., predicate))| (member % 32, self.read(member, predicate)));
        let result = tally(vote, votes);
        for (member, (_, dst, _)) in voters {
            self.registers(member).write(dst, result);
        }
    }

    /// `__syncthreads()` must be one and the same call for all the threads of a block.
    fn check_convergence(&self, machine: &mut Machine<'p, W>, members: &[usize]) {
        let (program, report) = (machine.program, &mut machine.checker.report);
        let Some(first) = members.first().map(|&first| &self.threads[first]) else { return };
        let site = first.site(program);
        if let Some(exited) = self.first_exit {
            report.add(Kind::ExitBeforeBarrier, [site, NO_SITE], |report| {
                let [exited, first] =
                    [&self.threads[exited], first].map(|at| report.describe_thread(at.sync.id));
                format!("{exited} has exited when {first} comes to a barrier")
            });
        }
        let is_aligned = |member| self.barrier_of(member).is_some_and(|barrier| barrier.aligned);
        let mut aligned = members.iter().filter(|&&at| is_aligned(at)).map(|&at| &self.threads[at]);
        let Some(first) = aligned.next() else { return };
        // The optimiser may copy a barrier, so there only the lines can be compared.
        let divergent = aligned.find(|other| match program.is_debug {
            true => {
                (other.pc, other.frame.call_path_hash) != (first.pc, first.frame.call_path_hash)
            }
            false => other.site(program) != first.site(program),
        });
        if let Some(other) = divergent {
            let sites = [first.site(program), other.site(program)];
            report.add(Kind::DivergentBarrier, sites, |report| {
                let [first, other] = [first, other].map(|at| report.describe_thread(at.sync.id));
                format!("{first} and {other} wait at different barriers")
            });
        }
    }
}
