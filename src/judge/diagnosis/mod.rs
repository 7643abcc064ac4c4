//! What triage finds out about a case, and the bundle tells.

mod verdict;

pub use verdict::Verdict;

use crate::findings::{Finding, Kind};
use crate::judge::experiment::{Difference, OpenDoubts};
use crate::shrink::case::Origins;
use crate::toolchain::answer::Cure;
use serde::Serialize;

/// More than this are mostly the same fault again.
const MOST_QUOTED: usize = 3;

#[derive(Default)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// One line, fit for a bug tracker.
    pub title: String,
    /// The evidence for the verdict, or what stands in the way of one.
    pub reason: String,
    /// What is left in doubt. There is something whenever the verdict is undetermined.
    pub doubts: OpenDoubts,
    /// Where the fault lies, as a key that like faults share.
    pub stage: Option<String>,
    pub ran_on: Option<String>,
    /// The evidence against ptxas comes from the simulator.
    pub is_simulated: bool,
    pub culprit: Option<Culprit>,
    pub difference: Option<Difference>,
    /// How far from the expected value a float may be.
    pub slack: f64,
    pub is_flaky: bool,
    pub findings: Vec<Finding>,
    /// Where the source is at fault: what a checked run finds in the user's own files.
    pub own_findings: Vec<Quoted>,
    pub set_aside: Vec<SetAside>,
    /// The checks that the reduced case has passed.
    pub checks: Vec<String>,
    /// The qualifiers and pragmas whose removal cures the fault.
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<Cure>,
    pub tables: Vec<Table>,
    pub listings: Vec<Listing>,
    pub logs: Vec<(Log, String)>,
    /// Further files for it.
    pub attachments: Vec<(String, String)>,
}

/// Whose words a log of the bundle holds.
#[derive(Clone, Copy)]
pub enum Log {
    Compiler,
    Checker,
    /// That tool of compute-sanitizer.
    Sanitizer(&'static str),
}

impl Log {
    pub fn file_name(self) -> String {
        match self {
            Self::Compiler => "nvcc.log".into(),
            Self::Checker => "findings.txt".into(),
            Self::Sanitizer(tool) => format!("{tool}.log"),
        }
    }
}

/// The instruction at fault.
#[derive(Clone, Serialize)]
pub struct Culprit {
    /// `ptx` or `sass`.
    pub code: &'static str,
    pub instruction: String,
    /// In the reduced source.
    pub line: Option<u32>,
    /// The right build that it was found with.
    pub compared_with: String,
    /// With none, it is a store of that build which the wrong one lacks.
    #[serde(flatten)]
    pub values: Option<Values>,
}

/// The first word that goes wrong. With `expected` in its place, the result is right.
#[derive(Clone, Copy, Serialize)]
pub struct Values {
    pub actual: u32,
    pub expected: u32,
}

/// A finding, with the user's lines. It never goes in the archive.
#[derive(Clone, Serialize)]
pub struct Quoted {
    pub kind: Kind,
    pub heading: String,
    pub lines: Vec<String>,
    pub advice: &'static str,
}

impl Quoted {
    pub fn all(findings: &[Finding], origins: &Origins) -> Vec<Self> {
        let line = |site| format!("{}: {}", origins.place(site), origins.quote(site).1);
        let quoted =
            findings.iter().take(MOST_QUOTED).map(|Finding { kind, detail, sites, .. }| Self {
                kind: *kind,
                heading: format!("{kind}: {detail}"),
                lines: sites.iter().map(line).collect(),
                advice: kind.advice(),
            });
        quoted.collect()
    }
}

/// Findings of one kind in the user's source, which the verdict does not rest on.
#[derive(Clone, Serialize)]
pub struct SetAside {
    pub kind: Kind,
    pub reason: Reason,
    pub count: usize,
    /// The first few. `report.json` goes in the archive, and so leaves them out.
    #[serde(skip)]
    pub quoted: Vec<Quoted>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Waived,
    /// Its kind is no fault by itself.
    Lesser,
    /// A fault that the run went on after.
    PassedOver,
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
    /// Its rows go from old to new, so that equal neighbours make a range.
    #[serde(skip)]
    pub is_ordered: bool,
}

impl Table {
    pub fn new(title: &'static str, rows: Vec<Row>) -> Self {
        Self { title, rows, is_ordered: false }
    }

    pub fn ordered(title: &'static str, rows: Vec<Row>) -> Self {
        Self { title, rows, is_ordered: true }
    }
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
