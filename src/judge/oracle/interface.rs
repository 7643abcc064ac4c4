//! What the search and the job need of an oracle that has seen the fault.

use crate::findings::Kind;
use crate::judge::experiment::Fault;
use crate::shrink::case::{Case, PreFilter};
use crate::shrink::search::Depth;
use crate::support::cache::{self, Key};
use crate::toolchain::answer::Answer;
use crate::toolchain::tools::Tools;
use serde::Serialize;
use std::sync::Arc;

/// An oracle never changes. When its standard moves, its `Transitions` gives a new one.
pub trait Oracle: Send + Sync {
    fn test(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer;

    fn cache_policy(&self) -> CachePolicy;

    /// The fault that it looks for, for triage and the report.
    fn fault(&self) -> Fault<'_>;

    fn prefetch(&self) -> &dyn Prefetch {
        &()
    }

    fn transitions(&self) -> &dyn Transitions {
        &()
    }
}

/// How an oracle's answers may be cached.
#[derive(Clone, Copy)]
pub struct CachePolicy {
    /// A hash of all that the answers depend on, but for the case.
    pub key: Key,
    /// Whether `Depth::Quick` and `Depth::Full` can give different answers.
    pub depends_on_depth: bool,
    /// Whether an answer still holds in a later run.
    pub is_repeatable: bool,
}

impl CachePolicy {
    pub fn keyed_by(inputs: &impl Serialize) -> Self {
        Self { key: cache::key(inputs), depends_on_depth: true, is_repeatable: true }
    }
}

/// Fills the cache with builds that a test will probably need. Errors are ignored, since the test
/// meets them again.
pub trait Prefetch {
    /// Those of `cases` that pass `filter` are about to get the quick test.
    fn for_batch(&self, _: &Tools, _cases: &[&Case], _filter: PreFilter) {}

    /// `case` is in its quick test. Makes the build that the test needs last.
    fn for_quick_test(&self, _: &Tools, _case: &Case) {}

    /// Makes every build of a full test of `case`, with nvcc.
    fn for_full_test(&self, _: &Tools, _case: &Case) {}
}

impl Prefetch for () {}

/// The oracles that take over in the course of a reduction. `None` means that this one stays.
pub trait Transitions {
    /// `case` is the best so far. Later candidates are compared with it, perhaps by quicker means.
    fn after_accepting(&self, _: &Tools, _case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        Ok(None)
    }

    /// With the real nvcc for every build, to confirm what the quicker means found.
    fn with_nvcc_only(&self) -> Option<Arc<dyn Oracle>> {
        None
    }

    /// For a case that was read back from a file, and so has lost the input's line numbers.
    fn without_lines(&self) -> Option<Arc<dyn Oracle>> {
        None
    }

    /// Rewrites the search's result so that it loses each doubt that the fault does not need.
    fn remove_doubts(&self, _: &Tools, result: Case) -> Answer<Case> {
        Ok(result)
    }

    /// For the final case, whose names may change. Drops what only the input needed.
    fn for_result(&self, _: &Tools, _result: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        Ok(None)
    }
}

impl Transitions for () {}

/// A case that shows the fault, and the oracle for its candidates.
pub struct Reproduced {
    pub oracle: Arc<dyn Oracle>,
    pub case: Case,
    /// How the fault shows, in a line.
    pub evidence: String,
    /// What the user should know before the search begins.
    pub notes: Vec<String>,
}

impl Reproduced {
    /// The kind of finding, if that is what the fault is.
    pub fn hazard(&self) -> Option<Kind> {
        match self.oracle.fault() {
            Fault::Hazard(hazard) => Some(hazard.kind),
            _ => None,
        }
    }
}
