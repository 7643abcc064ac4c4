//! The state of one case of a batch, which is stored as JSON between attempts and runs.

use crate::judge::diagnosis::Verdict;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// The summary lists its counts in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaseStatus {
    Reduced,
    /// The fault shows, but the reduction has not finished.
    Partial,
    SourceFault,
    NotShown,
    /// Time ran out before the oracle had given its first answer.
    TimedOut,
    /// The input is invalid, or the machine had a problem such as a full disk.
    Failed,
    #[default]
    Pending,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CaseRecord {
    /// The hash of the input that this record describes.
    pub input: String,
    pub toolkits: Vec<Option<String>>,
    /// The case was started on a machine with a GPU, and so must not be resumed without one.
    pub had_gpu: bool,
    pub status: CaseStatus,
    /// The report's title, or the reason that there is no result.
    pub message: String,
    /// The total time of all attempts.
    pub spent: Duration,
    pub result: Option<CaseResult>,
    /// The hash of the reduced source, ignoring names and layout.
    pub code: Option<String>,
}

/// The fields of a case's `report.json` that the summary needs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseResult {
    pub complete: bool,
    pub verdict: Verdict,
    /// Empty until triage has run.
    pub title: String,
    pub tokens: TokenCounts,
    pub stage: Option<String>,
    pub triggers: Vec<String>,
    pub toolkits: ToolkitVersions,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TokenCounts {
    pub before: usize,
    pub after: usize,
}

/// The toolkit versions with which the fault shows (`bad`) and does not (`good`).
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolkitVersions {
    pub bad: Vec<String>,
    pub good: Vec<String>,
}

impl fmt::Display for CaseStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl CaseStatus {
    /// Whether running the case again would change nothing.
    pub fn is_final(self) -> bool {
        matches!(self, CaseStatus::Reduced | CaseStatus::SourceFault | CaseStatus::NotShown)
    }

    /// Whether the case has a reduced source, finished or not.
    pub fn has_reduction(self) -> bool {
        matches!(self, CaseStatus::Reduced | CaseStatus::Partial)
    }

    pub fn shows_a_fault(self) -> bool {
        self.has_reduction() || self == CaseStatus::SourceFault
    }

    pub fn ran_out_of_time(self) -> bool {
        matches!(self, CaseStatus::Partial | CaseStatus::TimedOut)
    }
}

impl CaseResult {
    /// Whether triage has run, so that the verdict is more than a placeholder.
    pub fn is_triaged(&self) -> bool {
        !self.title.is_empty()
    }
}

impl CaseRecord {
    /// Describes the state in one line, for the terminal.
    pub fn status_line(&self) -> String {
        match &self.result {
            Some(CaseResult { verdict, tokens, .. }) if self.status.has_reduction() => {
                format!("{}, {verdict}, {} -> {} tokens", self.status, tokens.before, tokens.after)
            }
            _ => format!("{}: {}", self.status, self.message.lines().next().unwrap_or_default()),
        }
    }
}
