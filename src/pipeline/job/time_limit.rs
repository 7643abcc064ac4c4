//! Stages of a job that the time limit or Ctrl-C may cut short.

use crate::support::cancel;
use crate::support::output::remark;
use std::time::Instant;

/// `None` if Ctrl-C or the time `stop_at` cut `work` short. There is then still time to write a result.
pub fn unless_cancelled<T, E: From<anyhow::Error>>(
    stop_at: Option<Instant>,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<Option<T>, E> {
    let (result, cancelled) = cancel::stage(stop_at, work)?;
    if cancelled.is_some() && cancel::was_signalled() {
        remark!("stopping; press Ctrl-C again to end at once, with no bundle");
    }
    // Whatever the work made of the interruption, it is no answer.
    if cancelled.is_some() { Ok(None) } else { result.map(Some) }
}
