//! The cheapest test of a candidate.

use super::Case;

/// While the best case parses, a candidate that does not is not worth a compile. The default passes all.
#[derive(Clone, Copy, Default)]
pub struct Sieve {
    must_parse: bool,
}

impl Sieve {
    pub fn for_candidates_of(best: &Case) -> Self {
        Self { must_parse: !best.is_verbatim && best.language.parses(&best.source) }
    }

    pub fn passes(self, candidate: &Case) -> bool {
        !self.must_parse || candidate.language.parses(&candidate.source)
    }
}
