//! Findings: the problems that a checked run detects in a program, such as a race or an
//! out-of-bounds access.

mod kinds;
#[cfg(test)]
mod manual;
mod python;
pub mod render;

pub use kinds::Kind;

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// One sentence that says which threads did what to which object.
    pub detail: String,
    /// The source lines involved. The problem was detected at the last one.
    pub sites: Vec<Site>,
    /// For a `__restrict__` violation, the id that the instrumentation gave to that annotation.
    #[serde(rename = "promise")]
    pub restrict_id: Option<u32>,
}

/// A line of the user's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
}

impl Site {
    /// Replaces a path that a compiler wrote, which may begin with its working folder, by the longest
    /// of `labels` that it ends with. Returns whether there is one.
    pub fn use_label(&mut self, labels: &[String]) -> bool {
        let path = std::path::Path::new(&self.file);
        let label = labels.iter().filter(|label| path.ends_with(label)).max_by_key(|it| it.len());
        label.inspect(|label| self.file.clone_from(label)).is_some()
    }
}

impl Finding {
    /// The sites as a set, to compare findings regardless of which access came first.
    pub fn lines(&self) -> BTreeSet<Site> {
        self.sites.iter().cloned().collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sites: Vec<_> = self.sites.iter().map(Site::to_string).collect();
        write!(f, "{} at {}: {}", self.kind, sites.join(" and "), self.detail)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
