//! Decides whether a case shows the failure, and whose bug it is.

pub mod diagnosis;
pub mod experiment;
pub mod oracle;
pub mod slice;
pub mod triage;
