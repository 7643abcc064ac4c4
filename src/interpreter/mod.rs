//! Runs PTX on the CPU, and checks it as it goes.

mod address;
mod check;
mod decode;
mod limits;
mod machine;
mod ops;
mod program;
mod ptx;
#[cfg(test)]
mod robustness;
mod schedules;

use crate::execution::{Finding, Outcome, Plan, Site};
use check::Value;
use machine::{Machine, Schedule};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Look for hazards. Meant for `-G` PTX.
    pub checked: bool,
    /// Thread-instructions after which a run counts as endless.
    pub budget: u64,
    /// The user's source files, as the PTX spells them. A site is the innermost frame, inlined
    /// or called, that lies in one of these.
    pub user_files: Vec<String>,
    /// As on another machine: each object lies elsewhere, the clock runs at another rate, and
    /// blocks go to other multiprocessors.
    pub is_displaced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    /// Thread-instructions of one schedule.
    pub steps: u64,
    /// One for each kind and set of sites, in the order met. Empty unless checked.
    pub findings: Vec<Finding>,
    /// Where an integer add, subtract, multiply or negate wrapped as a signed operation would
    /// not. PTX spells signed and unsigned alike, so these are only suspects.
    pub wraps: Vec<Site>,
    /// The final buffers under other schedules, where those gave other bytes.
    pub rescheduled: Vec<Vec<crate::execution::Image>>,
}

/// Ctrl-C cuts it short, and its result then means nothing.
pub fn run(ptx: &str, plan: &Plan, settings: &Settings) -> Run {
    let unchecked = |outcome, steps| Run {
        outcome,
        steps,
        findings: Vec::new(),
        wraps: Vec::new(),
        rescheduled: Vec::new(),
    };
    let program = match decode::decode(ptx, plan, settings) {
        Ok(program) => program,
        Err(what) => return unchecked(Outcome::Refused(what), 0),
    };
    if !settings.checked {
        let mut machine = Machine::<u64>::new(&program, plan, Schedule::Lockstep, settings.budget);
        return unchecked(machine.run(), machine.steps);
    }
    let mut machine = Machine::<Value>::new(&program, plan, Schedule::Lockstep, settings.budget);
    let outcome = machine.run();
    let rescheduled = match &outcome {
        Outcome::Finished { buffers, .. } if !machine.checker.report.has_race() => {
            schedules::compare(&program, plan, &mut machine, buffers)
        }
        _ => Vec::new(),
    };
    let (findings, wraps) = machine.checker.report.finish();
    Run { outcome, steps: machine.steps, findings, wraps, rescheduled }
}
