//! Schedules the threads of one block.

use super::deadlock::WaitSummary;
use crate::emulator::interpreter::machine::execute::LockstepGroup;
use crate::emulator::interpreter::machine::state::{
    Block, ExecResult, Machine, Pause, Schedule, TIME_SLICE, Wait, Warp, Word,
};
use crate::emulator::interpreter::program::{NO_SITE, Slow};
use crate::emulator::semantics::warp::lanes;
use crate::findings::Kind;
use crate::ptx::launch::Outcome;

impl<'p, W: Word> Block<'p, W> {
    fn take_stacks(&mut self, machine: &mut Machine<'p, W>, warp: usize) {
        if self.stacks[warp].registers.is_empty() {
            self.stacks[warp] = machine.spare_stacks.pop().unwrap_or_default();
        }
    }

    /// Runs until each thread has exited, waits or has yielded. Tells whether all that yielded
    /// were polling memory.
    pub fn run(&mut self, machine: &mut Machine<'p, W>) -> ExecResult<bool> {
        for warp in &mut self.warps {
            warp.ready |= std::mem::take(&mut warp.yielded);
        }
        let mut is_polling = true;
        while self.warps.iter().any(|warp| warp.ready != 0) {
            for turn in 0..self.warps.len() {
                let backwards = machine.schedule == Schedule::Backwards;
                let warp = if backwards { self.warps.len() - 1 - turn } else { turn };
                is_polling &= self.run_warp(machine, warp)?;
            }
        }
        if !self.has_ended() && self.warps.iter().all(|warp| warp.yielded == 0) {
            return Err(self.deadlock(machine));
        }
        Ok(is_polling)
    }

    /// Runs the lowest thread that can run, until one has written a flag after a fence.
    pub fn run_until_signal(&mut self, machine: &mut Machine<'p, W>) -> ExecResult<()> {
        machine.has_signalled = false;
        while !machine.has_signalled
            && let Some(warp) = self.warps.iter().position(|warp| warp.ready != 0)
        {
            self.take_stacks(machine, warp);
            self.run_thread(machine, warp, self.warps[warp].ready.trailing_zeros() as usize)?;
            machine.require_within_limits()?;
            if self.warps[warp].ready == 0 {
                self.converge(warp);
            }
        }
        Ok(())
    }

    fn run_warp(&mut self, machine: &mut Machine<'p, W>, warp: usize) -> ExecResult<bool> {
        let mut is_polling = true;
        while self.warps[warp].ready != 0 {
            let mut ready = self.warps[warp].ready;
            self.take_stacks(machine, warp);
            if ready.count_ones() >= machine.fast_paths.min_lockstep_lanes {
                let end = self.threads.len().min(warp * 32 + 32);
                let (threads, stacks) = (&mut self.threads[warp * 32..end], &mut self.stacks[warp]);
                LockstepGroup::run(
                    (machine, &mut self.context, threads, stacks),
                    ready,
                    self.warps[warp].live,
                )?;
                if self.arrive_together(machine, warp) {
                    ready = 0;
                }
            }
            let backwards = machine.schedule == Schedule::Backwards;
            for turn in lanes(if backwards { ready.reverse_bits() } else { ready }) {
                let lane = if backwards { 31 - turn } else { turn };
                is_polling &= self.run_thread(machine, warp, lane)?;
            }
            machine.require_within_limits()?;
            if self.warps[warp].ready == 0 {
                self.converge(warp);
            }
        }
        Ok(is_polling)
    }

    /// False if the thread yielded with work still to do.
    fn run_thread(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        lane: usize,
    ) -> ExecResult<bool> {
        let mut context = self.thread_context(machine, warp * 32 + lane);
        let pause = context.run()?;
        if pause == Pause::Exit {
            context.finish_copies();
            context.leave_cluster();
        }
        let (thread, bit) = (&mut self.threads[warp * 32 + lane], 1 << lane);
        self.warps[warp].ready &= !bit;
        match (pause, thread.paused_at(machine.program)) {
            (Pause::Preempted | Pause::Polling | Pause::Waiting, _) => {
                self.context.cluster.has_runnable_thread |= pause != Pause::Waiting;
                thread.fuel = TIME_SLICE;
                if pause == Pause::Preempted {
                    thread.wait = Wait::Nothing;
                }
                self.warps[warp].yielded |= bit;
            }
            (Pause::ActiveMask, Some(Slow::ActiveMask { dst })) => {
                self.warps[warp].wait_at_activemask(lane, *dst)
            }
            (Pause::Collective, Some(Slow::Collective(collective))) => {
                self.arrive_at_collective(machine, warp, lane, collective)
            }
            (Pause::Barrier, Some(Slow::Barrier(barrier))) => {
                self.arrive(machine, warp, lane, barrier)
            }
            (Pause::Matrix, Some(Slow::Matrix(matrix))) => {
                self.arrive_at_matrix(machine, warp, lane, matrix)?
            }
            (Pause::Exit, _) => self.exit(machine, warp, lane),
            _ => self.warps[warp].ready |= bit,
        }
        Ok(pause != Pause::Preempted)
    }

    fn exit(&mut self, machine: &mut Machine<'p, W>, warp: usize, lane: usize) {
        let thread = &mut self.threads[warp * 32 + lane];
        if W::CHECKED && machine.checker.has_restrict_scopes() {
            machine.checker.end_restrict_scopes(thread.sync.id);
        }
        machine.spare_calls.push(std::mem::take(&mut thread.calls).emptied());
        machine.progress += 1;
        self.first_exit.get_or_insert(warp * 32 + lane);
        self.warps[warp].live &= !(1 << lane);
        if self.warps[warp].live == 0 {
            machine.spare_stacks.push(std::mem::take(&mut self.stacks[warp]));
        }
        // Nobody waits for a thread that has exited.
        for waiting in lanes(self.warps[warp].at_collective) {
            self.try_collective(machine, warp, waiting);
        }
        self.try_barrier(machine, warp);
    }

    fn deadlock(&self, machine: &mut Machine<'p, W>) -> Box<Outcome> {
        let among = |mask: fn(&Warp) -> u32| {
            let warps = self.warps.iter().enumerate();
            warps.flat_map(move |(at, warp)| lanes(mask(warp)).map(move |lane| at * 32 + lane))
        };
        let in_collective = among(|warp| warp.at_collective).next();
        let at_matrix = among(|warp| warp.at_matrix).next();
        let first = in_collective.or(at_matrix).or(among(|warp| warp.live).next()).unwrap_or(0);
        let site = |thread: usize| self.threads[thread].site(machine.program);
        let elsewhere = among(|warp| warp.live).map(site).find(|&other| other != site(first));
        let (kind, wait) = match in_collective {
            Some(_) => (Kind::BadWarpMask, "for lanes in its mask that never come with that mask"),
            None if at_matrix.is_some() => (
                Kind::BadWarpMask,
                "at a matrix instruction, which needs every lane of its warp or warpgroup",
            ),
            None => (Kind::DivergentBarrier, "at a barrier that the others never reach"),
        };
        let report = &mut machine.checker.report;
        let detail =
            format!("{} waits {wait}", report.describe_thread(self.threads[first].sync.id));
        report.add(kind, [site(first), elsewhere.unwrap_or(NO_SITE)], |_| detail);
        let mut waits = WaitSummary::default();
        waits.add(machine, self, &self.context.cluster);
        waits.report(machine)
    }
}
