//! Runs PTX on the CPU, and checks it as it goes.

pub mod check;
mod decode;
mod limits;
mod machine;
mod probing;
pub mod program;
#[cfg(test)]
mod robustness;
mod schedules;

pub use check::{Footprint, Use};
pub use limits::GLOBAL_BYTES;
pub use machine::{Deadlock, Overrun, Shortcuts, Strays, run_past_strays};
pub use probing::Probing;

use crate::emulator::semantics::{address, paged, printf};
use crate::findings::{Finding, Site};
use crate::ptx::Ptx;
use crate::ptx::launch::{Outcome, Plan};
use check::Value;
use machine::{Machine, Schedule};
use schedules::Rescheduled;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Look for hazards. Meant for `-G` PTX.
    pub checked: bool,
    /// A checked run tries no other schedule.
    pub has_one_schedule: bool,
    /// Thread-instructions after which a run counts as endless.
    pub budget: u64,
    /// The user's source files, as the PTX spells them. A site is the innermost frame, inlined
    /// or called, that lies in one of these.
    pub user_files: Vec<String>,
    /// As on another machine: each object lies elsewhere, the clock runs at another rate, and
    /// blocks go to other multiprocessors.
    pub is_relocated: bool,
    /// Each shared variable is aligned no better than it is declared, or to 16 bytes.
    pub shifts_shared: bool,
    /// Tensor cores and texture filters round worse than on any card. Not for a checked run.
    pub is_coarse: bool,
    /// It is decoded with what a probe needs.
    pub is_probed: bool,
    pub shortcuts: Shortcuts,
    /// When it counts as endless too. It then says how far it has come as it goes.
    #[serde(skip)]
    pub deadline: Option<std::time::Instant>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    /// Thread-instructions of one schedule.
    pub steps: u64,
    /// One for each kind and set of sites, in the order met. Empty unless checked.
    pub findings: Vec<Finding>,
    /// It ended at an address that leads to nothing at all, as it would if a recording lacked some
    /// memory. That is then the last finding.
    pub went_wild: bool,
    /// It ended in a deadlock on a buffer, which the host or another launch might yet have written.
    pub polls_a_buffer: bool,
    pub deadlock: Option<Deadlock>,
    /// Where an integer add, subtract, multiply or negate wrapped as a signed operation would
    /// not. PTX spells signed and unsigned alike, so these are only suspects.
    pub wraps: Vec<Site>,
    pub rescheduled: Rescheduled,
    /// Each with the first place where it mattered. Empty unless checked.
    pub unspecified: BTreeMap<UnspecifiedBehaviour, Vec<Site>>,
    /// The lines, in order, of each two writes that raced. A finding tells only what met there first.
    pub racing_writes: BTreeSet<[u32; 2]>,
    pub extent: Extent,
}

/// How far a run came that did not finish.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    /// It stopped in this one of the plan's, whose first so many blocks had ended. Past the last, only
    /// the other schedules were left.
    pub launch: usize,
    pub blocks: u32,
    /// About how many steps it would have taken, where that is why it stopped.
    pub needs: Option<u64>,
}

/// A choice that is the compiler's to make, and on which a run's values depended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UnspecifiedBehaviour {
    /// Where a variable lies.
    Placement,
    /// Which of -0 and +0 is the greater.
    SignOfZero,
    /// Whether a copy of a struct to a buffer takes along the bytes that nothing wrote.
    UnwrittenBytes,
}

impl Run {
    pub fn unchecked(outcome: Outcome, steps: u64) -> Self {
        let (findings, went_wild, wraps, rescheduled, unspecified, extent) = Default::default();
        let racing_writes = BTreeSet::new();
        Self {
            outcome,
            steps,
            findings,
            went_wild,
            polls_a_buffer: false,
            deadlock: None,
            wraps,
            rescheduled,
            unspecified,
            racing_writes,
            extent,
        }
    }
}

/// Ctrl-C cuts it short, and its result then means nothing.
pub fn run(ptx: &Ptx, plan: &Plan, settings: &Settings) -> Run {
    let program = match decode::decode(ptx, plan, settings) {
        Ok(program) => program,
        Err(what) => return Run::unchecked(Outcome::Refused(what), 0),
    };
    if !settings.checked {
        let mut machine =
            Machine::<u64>::new(&program, plan, Schedule::Lockstep, settings.budget).with(settings);
        return Run::unchecked(machine.run(), machine.steps);
    }
    let mut machine =
        Machine::<Value>::new(&program, plan, Schedule::Lockstep, settings.budget).with(settings);
    let (mut outcome, early) = match settings.has_one_schedule {
        true => (machine.run(), Vec::new()),
        false => schedules::run_with_early_rivals(&mut machine),
    };
    let rescheduled = match &outcome {
        Outcome::Finished { buffers, .. } if !settings.has_one_schedule => {
            schedules::compare(&mut machine, buffers, early)
        }
        _ => Some(Rescheduled::default()),
    };
    let rescheduled = rescheduled.unwrap_or_else(|| {
        (outcome, machine.extent.launch) = (Outcome::Endless, plan.launches.len());
        Rescheduled::default()
    });
    let unspecified = std::mem::take(&mut machine.checker.report.unspecified);
    let racing_writes = std::mem::take(&mut machine.checker.report.racing_writes);
    let check::Report { went_wild, polls_a_buffer, .. } = machine.checker.report;
    let (findings, wraps) = machine.checker.report.finish();
    let (steps, extent) = (machine.steps, machine.extent);
    Run {
        outcome,
        steps,
        findings,
        went_wild,
        polls_a_buffer,
        deadlock: machine.deadlock,
        wraps,
        rescheduled,
        unspecified,
        racing_writes,
        extent,
    }
}

/// `None` unless the run finishes.
pub fn footprint(ptx: &Ptx, plan: &Plan, settings: &Settings) -> Option<Footprint> {
    let program = decode::decode(ptx, plan, settings).ok()?;
    let mut machine = Machine::<Value>::new(&program, plan, Schedule::Lockstep, settings.budget);
    machine.checker.footprint = Some(Footprint::default());
    let Outcome::Finished { .. } = machine.run() else { return None };
    let (footprint, signals) = (machine.checker.footprint.take()?, machine.has_signalled);
    Some(Footprint { sites: program.sites.clone(), signals, ..footprint })
}
