//! The exit codes of the contract, and the errors that carry one. Any other error exits 2.

use crate::execution::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    NotShown = 1,
    Usage = 2,
    SourceFault = 3,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    NotShown(String),
    #[error("the source has a fault of its own")]
    SourceFault(Vec<Finding>),
    #[error(
        "the source has a fault of its own, which compute-sanitizer found in its unoptimised build:\n{0}"
    )]
    SanitizerFault(String),
    /// The source does not compile.
    #[error("{0}")]
    Unbuilt(String),
    /// The kernel can be checked where it stands, but no reproducer could launch it.
    #[error("{0}")]
    Unnameable(String),
    /// The source does not fit its launch, or cannot be run here.
    #[error("{0}")]
    Unfit(String),
    #[error("interrupted")]
    Interrupted,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(Stop::NotShown(_)) => Exit::NotShown,
            Some(Stop::SourceFault(_) | Stop::SanitizerFault(_)) => Exit::SourceFault,
            Some(Stop::Interrupted) => Exit::Interrupted,
            Some(Stop::Unbuilt(_) | Stop::Unnameable(_) | Stop::Unfit(_)) | None => Exit::Usage,
        }
    }
}

/// The machine, not the candidate, is why there is no answer. Never cached.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(pub String);
