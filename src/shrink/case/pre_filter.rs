//! The pre-filter: a syntax check that rejects candidates before they are compiled.

use super::Case;

/// Rejects candidates that do not parse, provided that the best case so far does parse. The default
/// accepts every candidate.
#[derive(Clone, Copy, Default)]
pub struct PreFilter {
    must_parse: bool,
}

impl PreFilter {
    pub fn for_candidates_of(best: &Case) -> Self {
        Self { must_parse: !best.is_verbatim && best.language.parses(&best.source) }
    }

    pub fn passes(self, candidate: &Case) -> bool {
        !self.must_parse || candidate.language.parses(&candidate.source)
    }
}
