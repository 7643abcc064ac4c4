//! The verdicts, which say what causes a fault. Their names are part of the documented output.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    CompilerFrontEnd,
    CompilerBackEnd,
    CompilerCrash,
    RestrictContract,
    SourceFault,
    Nondeterministic,
    #[default]
    Undetermined,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Verdict {
    /// Advice for the code's owner, for the verdicts that should not be reported to a vendor.
    pub fn advice(self) -> Option<&'static str> {
        match self {
            Verdict::RestrictContract => Some(
                "This is for the code's owner. `__restrict__` promises that, while the pointer lives, what it reaches changes \
                 through it alone. Newer optimisers take the promise to cover other threads too, and move or drop accesses \
                 across barriers. A vendor is likely to turn a report down as a broken promise. Remove the qualifier.",
            ),
            Verdict::SourceFault => Some(
                "This is for the code's owner. The behaviour is undefined, so a compiler or a card may give any result, the \
                 right one included. A vendor is likely to turn a report down for that reason. Fix it, and run reduce again \
                 if the result is still wrong.",
            ),
            _ => None,
        }
    }
}
