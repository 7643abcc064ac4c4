//! How lanes part and meet. As on a card, groups join only where an instruction says so, and a group
//! runs until it waits or yields: ptxas counts on both when it uses the uniform registers.

use super::Machine;
use super::warp::{Group, Wait, Warp};
use crate::emulator::sass::instruction::{Flow, Instruction};
use crate::emulator::sass::layout::{self, LANES};
use crate::emulator::sass::{Running, Stop, refused};
use crate::emulator::semantics::barrier::{Arrivals, BARRIERS};
use crate::emulator::semantics::warp::{Tally, Vote, lanes as lanes_of};
use crate::ptx::launch::LaunchError;

/// After so many yields, lanes at a convergence barrier go on without those that spin.
const PATIENCE: u32 = 4096;

/// One of a block's named barriers, since it last completed.
#[derive(Clone, Copy, Default)]
pub struct Meeting {
    /// `None` waits for all threads that have not exited.
    expected_threads: Option<u32>,
    /// The threads that arrived without waiting (`BAR.ARV`).
    passed: usize,
    reduction: Option<Vote>,
    tally: Tally,
}

impl Warp {
    /// Makes a ready group the last. Returns whether there is one.
    pub fn choose_group(&mut self) -> bool {
        if self.groups.last().is_some_and(|it| it.wait == Wait::Ready) {
            return true;
        }
        let ready = |warp: &Self| warp.groups.iter().rposition(|it| it.wait == Wait::Ready);
        if ready(self).is_none() {
            // Those that they wait for are held up at another kind of barrier.
            self.give_up_converging();
        }
        let Some(at) = ready(self) else { return false };
        self.groups[at..].rotate_left(1);
        true
    }

    fn give_up_converging(&mut self) {
        let is_converging = |wait| matches!(wait, Wait::Converge { .. });
        let Some(&Group { wait: Wait::Converge { barrier, .. }, .. }) =
            self.groups.iter().rfind(|it| is_converging(it.wait))
        else {
            return;
        };
        let is_there = |wait| matches!(wait, Wait::Converge { barrier: it, .. } if it == barrier);
        self.leave(barrier, self.waiting(is_there));
        self.release(is_there);
    }

    fn waiting(&self, is_meant: impl Fn(Wait) -> bool) -> u32 {
        self.groups.iter().filter(|it| is_meant(it.wait)).fold(0, |all, it| all | it.lanes)
    }

    /// Those of them that go on at the same instruction become one group.
    fn release(&mut self, is_meant: impl Fn(Wait) -> bool) {
        let waiting = Vec::from_iter(self.groups.extract_if(.., |it| is_meant(it.wait)));
        let first = self.groups.len();
        for group in waiting {
            match self.groups[first..].iter_mut().find(|it| it.next == group.next) {
                Some(same) => same.lanes |= group.lanes,
                None => self.groups.push(Group { wait: Wait::Ready, ..group }),
            }
        }
        self.yields = 0;
    }

    fn leave(&mut self, barrier: usize, leaving: u32) {
        self.barriers[barrier].iter_mut().for_each(|lanes| *lanes &= !leaving);
        for group in &mut self.groups {
            match &mut group.wait {
                Wait::Converge { barrier: it, lanes } if *it == barrier => *lanes &= !leaving,
                _ => {}
            }
        }
    }

    /// Releases the groups for which all have come.
    fn settle(&mut self) -> Running<()> {
        let is_over = |warp: &Self, wait: Wait| match wait {
            Wait::Converge { lanes, .. } => lanes & warp.live & !warp.waiting(|it| it == wait) == 0,
            Wait::Warp { lanes, .. } => {
                let there = warp
                    .waiting(|it| matches!(it, Wait::Warp { lanes: same, .. } if same == lanes));
                lanes & warp.live & !there == 0
            }
            _ => false,
        };
        while let Some(wait) =
            self.groups.iter().map(|it| it.wait).find(|wait| is_over(self, *wait))
        {
            let Wait::Warp { lanes, .. } = wait else {
                self.release(|it| it == wait);
                continue;
            };
            let is_there = |it| matches!(it, Wait::Warp { lanes: same, .. } if same == lanes);
            let there = Vec::from_iter(self.groups.iter().filter(|it| is_there(it.wait)));
            let is_collective =
                there.iter().any(|it| it.wait == Wait::Warp { lanes, is_collective: true });
            if is_collective && there.iter().any(|it| it.next != there[0].next) {
                return refused("lanes that come to a collective instruction at different places");
            }
            self.release(is_there);
        }
        Ok(())
    }

    /// Takes lanes from the group that runs, which must be left last if any lane stays in it.
    fn part(&mut self, lanes: u32) {
        self.groups.iter_mut().for_each(|group| group.lanes &= !lanes);
        self.groups.retain(|group| group.lanes != 0);
    }

    /// Each lane goes on as `fate` says.
    fn regroup(&mut self, lanes: u32, fates: &[(usize, Wait); LANES]) {
        self.part(lanes);
        let mut left = lanes;
        while let Some(first) = lanes_of(left).next() {
            let (next, wait) = fates[first];
            let lanes = lanes_of(left)
                .filter(|&lane| fates[lane] == (next, wait))
                .map(|lane| 1 << lane)
                .sum();
            self.groups.push(Group { next, lanes, wait });
            left &= !lanes;
        }
    }
}

impl Machine<'_> {
    /// `active` are the lanes of the last group whose guards hold. It has moved on to `next`.
    pub(super) fn flow(
        &mut self,
        warp: &mut Warp,
        instruction: &Instruction,
        flow: Flow,
        (active, next): (u32, usize),
    ) -> Running<()> {
        let mut fates = [(next, Wait::Ready); LANES];
        let group = warp.groups.last().map_or(0, |it| it.lanes);
        for lane in lanes_of(if matches!(flow, Flow::JumpIfConverged(_)) { group } else { active })
        {
            let values = self.values(warp, instruction, lane)?;
            match flow {
                Flow::Jump => {
                    let address = values.iter().fold(0u64, |sum, it| sum.wrapping_add(*it));
                    fates[lane].0 = self.destination(warp, lane, address)?;
                }
                Flow::JumpIfConverged(wanted)
                    if (values[0] as u32 & warp.live == active) == wanted =>
                {
                    fates[lane].0 = self.destination(warp, lane, values[1])?;
                }
                Flow::Trap => return Err(Stop::Trapped(LaunchError::Other, "it traps".into())),
                Flow::Expect(barrier) => warp.barriers[barrier][lane] = active,
                Flow::Converge(barrier) => {
                    fates[lane].1 = Wait::Converge { barrier, lanes: warp.barriers[barrier][lane] };
                }
                Flow::SyncWarp { is_collective } => {
                    fates[lane].1 = Wait::Warp { lanes: values[0] as u32, is_collective };
                }
                Flow::SyncBlock { waits, reduction } => {
                    let barrier = values[0] as usize % BARRIERS;
                    let meeting = &mut self.block.meetings[barrier];
                    // Only whole warps count.
                    let threads = values[1] as u32;
                    meeting.expected_threads = (threads != 0).then_some(threads / 32 * 32);
                    meeting.reduction = reduction;
                    meeting.tally.add(lane, values[2] == 1);
                    meeting.passed += usize::from(!waits);
                    fates[lane].1 = if waits { Wait::Block(barrier) } else { Wait::Ready };
                }
                _ => {}
            }
        }
        match flow {
            Flow::Expect(_) => return Ok(()),
            Flow::Exit => {
                warp.live &= !active;
                warp.part(active);
            }
            Flow::Leave(barrier) => warp.leave(barrier, active),
            Flow::Yield => {
                warp.groups.rotate_right(1);
                (warp.yields, warp.has_yielded) = (warp.yields.saturating_add(1), true);
                if warp.yields > PATIENCE {
                    warp.give_up_converging();
                }
            }
            // Lanes whose guards do not hold stay with those that do not jump.
            _ => warp.regroup(group, &fates),
        }
        warp.settle()
    }

    fn destination(&mut self, warp: &mut Warp, lane: usize, address: u64) -> Running<usize> {
        let provided = address.wrapping_sub(layout::DRIVER_CODE) as usize;
        let address = match layout::PROVIDED.get(provided) {
            Some(name) => self.call_driver(warp, lane, name)?,
            None if provided == layout::PROVIDED.len() => {
                return refused(format!(
                    "a call to the driver, other than {}",
                    layout::PROVIDED.join(", ")
                ));
            }
            None => address,
        };
        let stray = || {
            Stop::Trapped(
                LaunchError::Other,
                format!("it jumps to {address:#x}, where there is no code"),
            )
        };
        self.module.index_of(address).ok_or_else(stray)
    }

    /// Returns whether any opened. A warp counts whole, once all of its lanes that are left have come.
    pub(super) fn open_barriers(&mut self, warps: &mut [Warp]) -> bool {
        let mut has_opened = false;
        let running = warps.iter().filter(|warp| warp.live != 0).count();
        for (barrier, meeting) in self.block.meetings.iter_mut().enumerate() {
            let is_there = |wait| wait == Wait::Block(barrier);
            let has_come = |warp: &Warp| warp.live != 0 && warp.waiting(is_there) == warp.live;
            let arrived =
                warps.iter().filter(|warp| has_come(warp)).count() + meeting.passed.div_ceil(LANES);
            let arrivals =
                Arrivals { warps: arrived as u32, expected_threads: meeting.expected_threads };
            if !arrivals.is_complete(running as u32) {
                continue;
            }
            let Meeting { reduction, tally, .. } = std::mem::take(meeting);
            for warp in warps.iter_mut().filter(|warp| has_come(warp)) {
                if let Some(vote) = reduction {
                    warp.reduced = tally.result(vote);
                }
                warp.release(is_there);
            }
            has_opened = true;
        }
        has_opened
    }
}
