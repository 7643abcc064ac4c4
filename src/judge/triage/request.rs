//! What triage is asked to do.

use crate::shrink::case::{Case, Origins};
use crate::toolchain::tools::Tools;

pub struct Request<'a> {
    pub tools: &'a Tools,
    /// The input, before any reduction.
    pub original: &'a Case,
    pub origins: &'a Origins,
    /// If false, only the experiments that the verdict needs are run.
    pub is_thorough: bool,
    pub bisects_toolkits: bool,
}
