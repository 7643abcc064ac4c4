//! The expected reasons for which a recording stops early.

/// These travel inside `anyhow::Error`, and are told from unexpected errors by `downcast`.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("the recorded process has ended")]
    Disconnected,
    /// The process does something that a recording cannot represent.
    #[error("recording does not cover {0}")]
    NotCovered(String),
    #[error("{0} has a CUDA runtime of its own")]
    ForeignRuntime(String),
    #[error("the process has loaded the driver {0}")]
    ForeignDriver(String),
    /// Whoever takes the launches wants no more of this process.
    #[error("the process was stopped")]
    ProcessStopped,
    /// Whoever takes the launches wants no more of any process.
    #[error("the command was stopped")]
    AllStopped,
}
