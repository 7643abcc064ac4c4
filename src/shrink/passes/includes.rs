//! Removes includes.

use super::view::delete;
use super::{CaseView, Proposals};
use crate::toolchain::toolkit::Header;

/// Includes get a high weight, since a large header costs more compile time than any code.
const WEIGHT: f64 = 20.0;

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let mut includes: Vec<_> = view.includes().collect();
    // Delete large headers first. Otherwise one could take over the role of a deleted small header,
    // and then have to stay.
    if includes.iter().any(|(_, header)| matches!(header, Header::Host | Header::Library)) {
        includes.retain(|(_, header)| *header != Header::Cheap);
    }
    proposals.add_weighted(WEIGHT, includes.iter().map(|(span, _)| delete(span.clone())));
    includes.into_iter().for_each(|(span, _)| proposals.add_weighted(WEIGHT, [delete(span)]));
}
