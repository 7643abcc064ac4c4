//! The ways in which a simulated run fails to finish.

use crate::ptx::launch::LaunchError;

pub enum RunError {
    Trapped(LaunchError, String),
    OverBudget,
    Refused(String),
}

pub type RunResult<T> = Result<T, RunError>;

pub fn refused<T>(why: impl Into<String>) -> RunResult<T> {
    Err(RunError::Refused(why.into()))
}
