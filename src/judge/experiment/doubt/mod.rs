//! Doubts: the reasons why a wrong result might not be the compiler's bug.
//!
//! The validator lists a case's `Doubts`, and the search rejects a candidate that gains one. Triage
//! adds the gaps in its evidence, and blames no compiler while any of those `OpenDoubts` is left.

mod evidence;
mod of_case;
mod open;
mod source;

pub use evidence::EvidenceGap;
pub use of_case::{Doubts, FOUND_ONLY_BY_INSTRUMENTATION};
pub use open::{Doubt, OpenDoubts};
pub use source::SourceDoubt;
