//! The expected reasons for which a recording stops early.

use crate::findings::Finding;

/// These travel inside `anyhow::Error`, and are told from unexpected errors by `downcast`.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("the recorded process has ended")]
    Disconnected,
    /// The process does something that a recording cannot represent.
    #[error("recording does not cover {0}")]
    NotCovered(String),
    /// An error in how the host uses CUDA, such as a race between streams.
    #[error("the program has a fault that no single launch shows")]
    HostErrors(Vec<Finding>),
}
