//! The documented exit codes. An interruption exits 130, and any other error 2.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    NotShown = 1,
    Usage = 2,
    SourceFault = 3,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A child process was killed or ran out of time, which says nothing about its input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(pub String);

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<Interrupted>() { Exit::Interrupted } else { Exit::Usage }
    }
}
