//! The exit codes of the contract, and the errors that carry one. Any other error exits 2.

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
    #[error("{0}")]
    SourceFault(String),
    #[error("interrupted")]
    Interrupted,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(Stop::NotShown(_)) => Exit::NotShown,
            Some(Stop::SourceFault(_)) => Exit::SourceFault,
            Some(Stop::Interrupted) => Exit::Interrupted,
            None => Exit::Usage,
        }
    }
}
