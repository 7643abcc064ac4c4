//! Runs PTX on the CPU, and checks it as it goes.

mod ops;

use crate::execution::{Finding, Outcome, Plan, Site};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// Look for hazards. Meant for `-G` PTX.
    pub checked: bool,
    /// Thread-instructions after which a run counts as endless.
    pub budget: u64,
    /// The user's source files, as the PTX spells them. A site is the innermost frame, inlined
    /// or called, that lies in one of these.
    pub user_files: Vec<String>,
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

pub fn run(_ptx: &str, _plan: &Plan, _settings: &Settings) -> Run {
    let outcome = Outcome::Refused("the interpreter is not built yet".into());
    Run { outcome, steps: 0, findings: Vec::new(), wraps: Vec::new(), rescheduled: Vec::new() }
}
