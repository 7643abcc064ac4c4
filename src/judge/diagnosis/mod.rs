//! The result of triage: the verdict and the evidence that the report shows.

mod verdict;

pub use verdict::Verdict;

use crate::findings::{Finding, Kind};
use crate::judge::experiment::{Difference, OpenDoubts};
use crate::shrink::case::Origins;
use crate::toolchain::answer::Fix;
use serde::Serialize;

/// The maximum number of findings to quote. Further ones are mostly the same error again.
const MAX_QUOTED: usize = 3;

#[derive(Default)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// One line, suitable for a bug tracker.
    pub title: String,
    /// The evidence for the verdict, or what stands in the way of one.
    pub reason: String,
    /// The unresolved doubts. There is at least one whenever the verdict is undetermined.
    pub doubts: OpenDoubts,
    /// Where the fault lies, as a key for grouping similar faults.
    pub stage: Option<String>,
    pub ran_on: Option<String>,
    /// Whether the evidence against ptxas comes from the simulator.
    pub is_simulated: bool,
    pub culprit: Option<Culprit>,
    pub difference: Option<Difference>,
    /// How far from the expected value a float may be.
    pub allowed_error: f64,
    pub is_flaky: bool,
    pub findings: Vec<Finding>,
    /// If the source is responsible, what a checked run finds in the user's own files.
    pub source_findings: Vec<Quoted>,
    pub suppressed: Vec<Suppressed>,
    /// The checks that the reduced case has passed.
    pub checks: Vec<String>,
    /// The qualifiers and pragmas whose removal makes the fault disappear.
    pub triggers: Vec<String>,
    pub toolkits: Range,
    pub workaround: Option<Fix>,
    pub tables: Vec<Table>,
    pub listings: Vec<Listing>,
    pub logs: Vec<(Log, String)>,
    /// Further files for the bundle, as names and contents.
    pub attachments: Vec<(String, String)>,
}

/// The tool that wrote a log in the bundle.
#[derive(Clone, Copy)]
pub enum Log {
    Compiler,
    Checker,
    /// One of compute-sanitizer's tools, by name.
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

/// The first instruction that computes a wrong value.
#[derive(Clone, Serialize)]
pub struct Culprit {
    /// `ptx` or `sass`.
    pub code: &'static str,
    pub instruction: String,
    /// The line in the reduced source.
    pub line: Option<u32>,
    /// The title of the right build that the wrong one was compared with.
    pub compared_with: String,
    /// `None` if the instruction is a store of the right build that the wrong build lacks.
    #[serde(flatten)]
    pub values: Option<Values>,
}

/// The first 32-bit word that goes wrong. With `expected` in its place, the result is right.
#[derive(Clone, Copy, Serialize)]
pub struct Values {
    pub actual: u32,
    pub expected: u32,
}

/// A finding that quotes the user's source lines. It never goes in the archive, which is for
/// sharing.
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
            findings.iter().take(MAX_QUOTED).map(|Finding { kind, detail, sites, .. }| Self {
                kind: *kind,
                heading: format!("{kind}: {detail}"),
                lines: sites.iter().map(line).collect(),
                advice: kind.advice(origins.producer.as_ref()),
            });
        quoted.collect()
    }
}

/// Findings of one kind in the user's source, which the verdict does not rest on.
#[derive(Clone, Serialize)]
pub struct Suppressed {
    pub kind: Kind,
    pub reason: Reason,
    pub count: usize,
    /// The first few findings. `report.json` goes in the archive, and so leaves them out.
    #[serde(skip)]
    pub quoted: Vec<Quoted>,
}

/// Why a verdict does not rest on some findings.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Waived,
    /// Findings of this kind are not fatal.
    #[serde(rename = "lesser")]
    Lesser,
    /// The finding is fatal, but the run continued after it.
    #[serde(rename = "passed-over")]
    PassedOver,
}

/// The result of one experiment.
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
    /// What ran the experiment, or the resources that its build uses.
    pub note: String,
}

/// A group of experiments in the report.
#[derive(Clone, Debug, Serialize)]
pub struct Table {
    pub title: &'static str,
    pub rows: Vec<Row>,
    /// Whether the rows go from old to new, so that equal neighbours can be shown as a range.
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

/// The code of a right and a wrong build, and their diff.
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

/// Which toolkit releases have the fault.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Range {
    pub bad: Vec<String>,
    pub good: Vec<String>,
    /// The first of the consecutive bad releases that include the user's, if an older one is good.
    pub first_bad: Option<String>,
    /// The oldest good release after the user's, of those that were tried.
    pub fixed: Option<String>,
}
