//! What a recorded launch can say for itself, beyond its launch file.

use crate::findings::Kind;
use crate::toolchain::answer::{Answer, SourceFault};

/// A launch that was recorded from a running program. It is one of many, most of which are right.
pub trait Recording: Sync {
    /// Such as "launch 3 of the program, of scan".
    fn title(&self) -> String;

    /// Fails if what the recording lacks may be the reason for `claim`.
    fn confirm(&self, claim: Claim) -> Answer;

    /// Compares a replay with the recorded results, if there are any.
    fn replay(&self) -> Answer<Option<Replay>> {
        Ok(None)
    }
}

/// What the checks hold against a launch.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    SourceFault(&'a SourceFault),
    /// The finding that `--oracle hazard` would reduce.
    Hazard(Kind),
}

/// How a replay compares with its recording, with a sentence that says so.
pub enum Replay {
    Matches(String),
    Differs(String),
}
