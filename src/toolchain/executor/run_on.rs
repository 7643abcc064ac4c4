//! The value of `--run-on`, which selects an executor.

use super::interface::Executor;
use crate::ptx::Arch;
use anyhow::Result;
use std::sync::Arc;

/// The values of `--run-on` that select one kind of executor.
pub struct RunOnSyntax {
    pub usage: &'static [&'static str],
    /// Returns `None` if the text is meant for another kind of executor.
    pub parse: fn(&str) -> Option<Result<RunOn, ParseError>>,
}

#[derive(Debug, PartialEq)]
pub enum ParseError {
    BadHost(String),
    BadOrdinal,
}

/// A parsed `--run-on`. The executor is chosen later, once the target architecture is known.
#[derive(Clone)]
pub struct RunOn {
    choose: Arc<Choose>,
    /// Whether the user left the choice to us.
    pub is_auto: bool,
}

type Chosen = Result<Arc<dyn Executor>>;
type Choose = dyn Fn(Arch) -> Chosen + Send + Sync;

impl RunOn {
    pub(super) fn new(choose: impl Fn(Arch) -> Chosen + Send + Sync + 'static) -> Self {
        Self { choose: Arc::new(choose), is_auto: false }
    }

    pub(super) fn automatic(choose: impl Fn(Arch) -> Chosen + Send + Sync + 'static) -> Self {
        Self { is_auto: true, ..Self::new(choose) }
    }

    pub fn choose(&self, target: Arch) -> Chosen {
        (self.choose)(target)
    }
}
