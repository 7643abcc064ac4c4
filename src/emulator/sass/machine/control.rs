//! Divergence and reconvergence. As on a GPU, groups of lanes merge only where an instruction says
//! so, and a group runs until it waits or yields: ptxas relies on both when it uses uniform
//! registers.

use super::Machine;
use super::warp::{Group, Wait, Warp};
use crate::emulator::sass::error::{RunError, RunResult, refused};
use crate::emulator::sass::instruction::{Control, Instruction};
use crate::emulator::sass::layout::{self, LANES};
use crate::emulator::semantics::barrier::BARRIERS;
use crate::emulator::semantics::warp::lanes as lanes_of;
use crate::ptx::launch::LaunchError;

/// After this many yields, lanes at a convergence barrier continue without those that spin.
const MAX_YIELDS: u32 = 4096;

impl Warp {
    /// Moves a ready group to the end of the list, so that it runs next. Returns whether there is one.
    pub fn choose_group(&mut self) -> bool {
        if self.groups.last().is_some_and(|it| it.wait == Wait::Ready) {
            return true;
        }
        let ready = |warp: &Self| warp.groups.iter().rposition(|it| it.wait == Wait::Ready);
        if ready(self).is_none() {
            // Lanes at a convergence barrier may be waiting for lanes that are blocked at another
            // kind of barrier.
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

    pub fn waiting(&self, is_selected: impl Fn(Wait) -> bool) -> u32 {
        self.groups.iter().filter(|it| is_selected(it.wait)).fold(0, |all, it| all | it.lanes)
    }

    /// Wakes the matching groups, and merges those that continue at the same instruction.
    pub fn release(&mut self, is_selected: impl Fn(Wait) -> bool) {
        let waiting = Vec::from_iter(self.groups.extract_if(.., |it| is_selected(it.wait)));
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

    /// Releases the groups whose awaited lanes have all arrived.
    fn release_completed(&mut self) -> RunResult<()> {
        let is_complete = |warp: &Self, wait: Wait| match wait {
            Wait::Converge { lanes, .. } => lanes & warp.live & !warp.waiting(|it| it == wait) == 0,
            Wait::Warp { lanes, .. } => {
                let there = warp
                    .waiting(|it| matches!(it, Wait::Warp { lanes: same, .. } if same == lanes));
                lanes & warp.live & !there == 0
            }
            _ => false,
        };
        while let Some(wait) =
            self.groups.iter().map(|it| it.wait).find(|wait| is_complete(self, *wait))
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

    /// Removes lanes from the running group, which stays last if it keeps any lane.
    fn remove_lanes(&mut self, lanes: u32) {
        self.groups.iter_mut().for_each(|group| group.lanes &= !lanes);
        self.groups.retain(|group| group.lanes != 0);
    }

    /// Regroups these lanes by each one's next instruction and wait state.
    fn regroup(&mut self, lanes: u32, successors: &[(usize, Wait); LANES]) {
        self.remove_lanes(lanes);
        let mut remaining = lanes;
        while let Some(first) = lanes_of(remaining).next() {
            let (next, wait) = successors[first];
            let lanes = lanes_of(remaining)
                .filter(|&lane| successors[lane] == (next, wait))
                .map(|lane| 1 << lane)
                .sum();
            self.groups.push(Group { next, lanes, wait });
            remaining &= !lanes;
        }
    }
}

impl Machine<'_> {
    /// Executes a control instruction. `active` are the running group's lanes whose guards are
    /// true, and `next` is the following instruction.
    pub(super) fn control(
        &mut self,
        warp: &mut Warp,
        instruction: &Instruction,
        control: Control,
        (active, next): (u32, usize),
    ) -> RunResult<()> {
        let mut successors = [(next, Wait::Ready); LANES];
        let group = warp.groups.last().map_or(0, |it| it.lanes);
        for lane in
            lanes_of(if matches!(control, Control::JumpIfConverged(_)) { group } else { active })
        {
            let values = self.values(warp, instruction, lane)?;
            match control {
                Control::Jump => {
                    let address = values.iter().fold(0u64, |sum, it| sum.wrapping_add(*it));
                    successors[lane].0 = self.destination(warp, lane, address)?;
                }
                Control::JumpIfConverged(wanted)
                    if (values[0] as u32 & warp.live == active) == wanted =>
                {
                    successors[lane].0 = self.destination(warp, lane, values[1])?;
                }
                Control::Trap => {
                    return Err(RunError::Trapped(LaunchError::Other, "it traps".into()));
                }
                Control::SetConvergence(barrier) => warp.barriers[barrier][lane] = active,
                Control::Converge(barrier) => {
                    successors[lane].1 =
                        Wait::Converge { barrier, lanes: warp.barriers[barrier][lane] };
                }
                Control::SyncWarp { is_collective } => {
                    successors[lane].1 = Wait::Warp { lanes: values[0] as u32, is_collective };
                }
                Control::SyncBlock { waits, reduction } => {
                    let barrier = values[0] as usize % BARRIERS;
                    self.block.barriers[barrier].arrive(lane, &values, waits, reduction);
                    successors[lane].1 = if waits { Wait::Block(barrier) } else { Wait::Ready };
                }
                _ => {}
            }
        }
        match control {
            Control::SetConvergence(_) => return Ok(()),
            Control::Exit => {
                warp.live &= !active;
                warp.remove_lanes(active);
            }
            Control::LeaveConvergence(barrier) => warp.leave(barrier, active),
            Control::Yield => {
                warp.groups.rotate_right(1);
                (warp.yields, warp.has_yielded) = (warp.yields.saturating_add(1), true);
                if warp.yields > MAX_YIELDS {
                    warp.give_up_converging();
                }
            }
            // Lanes whose guards are false stay with those that do not jump.
            _ => warp.regroup(group, &successors),
        }
        warp.release_completed()
    }

    fn destination(&mut self, warp: &mut Warp, lane: usize, address: u64) -> RunResult<usize> {
        let provided = address.wrapping_sub(layout::DRIVER_CODE) as usize;
        let address = match layout::DRIVER_FUNCTIONS.get(provided) {
            Some(name) => self.call_driver(warp, lane, name)?,
            None if provided == layout::DRIVER_FUNCTIONS.len() => {
                return refused(format!(
                    "a call to the driver, other than {}",
                    layout::DRIVER_FUNCTIONS.join(", ")
                ));
            }
            None => address,
        };
        let no_code = || {
            RunError::Trapped(
                LaunchError::Other,
                format!("it jumps to {address:#x}, where there is no code"),
            )
        };
        self.module.index_of(address).ok_or_else(no_code)
    }
}
