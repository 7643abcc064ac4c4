//! What triage finds out about a case, and the bundle tells.

mod verdict;

pub use verdict::Verdict;

use crate::answer::Cure;
use crate::execution::{Finding, Parting};
use crate::experiment::{Difference, Doubts};
use serde::Serialize;

#[derive(Default)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// One line, fit for a bug tracker.
    pub title: String,
    /// The evidence for the verdict, or what stands in the way of one.
    pub reason: String,
    /// What is left in doubt. There is something whenever the verdict is undetermined.
    pub doubts: Doubts,
    /// Where the fault lies, as a key that like faults share.
    pub stage: Option<String>,
    pub ran_on: Option<String>,
    /// The evidence against ptxas comes from the simulator.
    pub is_simulated: bool,
    pub parting: Option<Parting>,
    pub difference: Option<Difference>,
    /// How far from the expected value a float may be.
    pub slack: f64,
    pub is_flaky: bool,
    pub findings: Vec<Finding>,
    /// The checks that the reduced case has passed.
    pub checks: Vec<String>,
    /// The qualifiers and pragmas whose removal cures the fault.
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<Cure>,
    pub tables: Vec<Table>,
    pub listings: Vec<Listing>,
    /// Logs for the bundle, by file name.
    pub logs: Vec<(String, String)>,
    /// Further files for it.
    pub attachments: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "result", content = "detail", rename_all = "kebab-case")]
pub enum Cell {
    Right,
    Wrong(String),
    NotRun(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub what: String,
    #[serde(flatten)]
    pub cell: Cell,
    /// What ran it, or what it cost.
    pub note: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Table {
    pub title: &'static str,
    pub rows: Vec<Row>,
}

#[derive(Clone, Default, Serialize)]
pub struct Listing {
    /// `ptx` or `sass`.
    pub language: &'static str,
    pub good_build: String,
    pub bad_build: String,
    pub good: String,
    pub bad: String,
    pub diff: String,
    /// Where to look first, or why there is no listing.
    pub pointer: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Range {
    pub bad: Vec<String>,
    pub good: Vec<String>,
    /// The oldest of the run of bad releases that holds the user's, if one before it is good.
    pub first_bad: Option<String>,
    /// The oldest good release after the user's, of those that were tried.
    pub fixed: Option<String>,
}
