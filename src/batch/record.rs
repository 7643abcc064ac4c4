//! All that a batch knows of one case.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Reduced,
    /// The fault shows, and the search has not reached its end.
    Partial,
    SourceFault,
    NotShown,
    /// Time ran out before the oracle had given its first answer.
    TimedOut,
    /// The input is broken, or the machine was in trouble.
    Failed,
    #[default]
    Pending,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The hash of the input that this is true of.
    pub input: String,
    pub toolkits: Vec<Option<String>>,
    /// It was begun on a machine with a GPU, and so must not go on without one.
    pub had_gpu: bool,
    pub status: Status,
    /// Why there is no result, or the report's title.
    pub message: String,
    /// Over all of its attempts.
    pub spent: Duration,
    pub result: Option<Excerpt>,
    /// The hash of its code, up to names.
    pub code: Option<String>,
}

/// What the summary needs of `report.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    pub complete: bool,
    pub verdict: String,
    /// Empty until the experiments have been run.
    pub title: String,
    pub tokens: Tokens,
    pub stage: Option<String>,
    pub triggers: Vec<String>,
    pub toolkits: Releases,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub before: usize,
    pub after: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Releases {
    pub bad: Vec<String>,
    pub good: Vec<String>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Status {
    /// Whether running the case again would change nothing.
    pub fn is_final(self) -> bool {
        matches!(self, Status::Reduced | Status::SourceFault | Status::NotShown)
    }
}

impl Record {
    /// One line for the terminal.
    pub fn outline(&self) -> String {
        match &self.result {
            Some(Excerpt { verdict, tokens, .. }) if self.status <= Status::Partial => {
                format!("{}, {verdict}, {} -> {} tokens", self.status, tokens.before, tokens.after)
            }
            _ => format!("{}: {}", self.status, self.message.lines().next().unwrap_or_default()),
        }
    }
}
