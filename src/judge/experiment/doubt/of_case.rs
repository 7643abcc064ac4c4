//! The doubts that validating one case yields, and the search's rule that no candidate may gain one.

use super::evidence::EvidenceGap;
use super::open::{Doubt, OpenDoubts};
use super::source::SourceDoubt;
use crate::findings::{Kind, Site};
use serde::Serialize;
use std::collections::BTreeMap;

/// The kinds of finding that only the instrumented build can report.
pub const FOUND_ONLY_BY_INSTRUMENTATION: [Kind; 3] =
    [Kind::PointerOverflow, Kind::MemberOverrun, Kind::InvalidValue];

/// The doubts about a case's source, each with its locations where those are known.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    sites: BTreeMap<SourceDoubt, Vec<Site>>,
    /// The instrumented build did not compile or run, so the list may be incomplete.
    pub lacks_instrumentation: bool,
}

impl Doubts {
    /// Adds the doubt, even if `sites` is empty.
    pub fn add(&mut self, doubt: SourceDoubt, sites: impl IntoIterator<Item = Site>) {
        self.sites.entry(doubt).or_default().extend(sites);
    }

    /// Adds the doubt, unless `sites` is empty.
    pub fn add_at(&mut self, doubt: SourceDoubt, sites: impl IntoIterator<Item = Site>) {
        sites.into_iter().for_each(|site| self.add(doubt, [site]));
    }

    pub fn sites(&self, doubt: SourceDoubt) -> &[Site] {
        self.sites.get(&doubt).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, doubt: SourceDoubt) -> bool {
        self.sites.contains_key(&doubt)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SourceDoubt, &[Site])> {
        self.sites.iter().map(|(doubt, sites)| (*doubt, &sites[..]))
    }

    /// Adds all of these to the doubts that a verdict weighs.
    pub fn add_to(&self, open: &mut OpenDoubts) {
        self.iter().for_each(|(doubt, sites)| open.add(doubt, sites.to_vec()));
        if self.lacks_instrumentation {
            open.add(EvidenceGap::NotInstrumented, []);
        }
    }

    /// What the search compares. Most real code has a cast, so casts are counted. Any other doubt
    /// counts once.
    fn counts(&self) -> impl Iterator<Item = (SourceDoubt, usize)> {
        self.iter().map(|(doubt, sites)| match doubt {
            SourceDoubt::PointerCast | SourceDoubt::ConstCast => (doubt, sites.len()),
            _ => (doubt, 1),
        })
    }

    /// The most serious doubt that this case has and `allowed` lacks.
    pub fn gained_over(&self, allowed: &Doubts) -> Option<Doubt> {
        // A case that was too long to instrument may have had these findings all along.
        let was_unchecked = |doubt| {
            allowed.lacks_instrumentation
                && matches!(doubt, SourceDoubt::Finding(kind) if FOUND_ONLY_BY_INSTRUMENTATION.contains(&kind))
        };
        let is_allowed = |doubt, count| {
            was_unchecked(doubt)
                || allowed.counts().any(|(other, max)| other == doubt && count <= max)
        };
        let gained = self.counts().find(|&(doubt, count)| !is_allowed(doubt, count));
        let gained = gained.map(|(doubt, _)| Doubt::Source(doubt));
        if self.lacks_instrumentation && !allowed.lacks_instrumentation {
            return gained.into_iter().chain([EvidenceGap::NotInstrumented.into()]).min();
        }
        gained
    }

    pub fn forget_violated_restricts(&mut self) {
        self.sites.retain(|doubt, _| !doubt.breaks_restrict());
    }
}

/// Leaves out the locations, since an oracle's cache key must not change when only line numbers do.
impl Serialize for Doubts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (Vec::from_iter(self.counts()), self.lacks_instrumentation).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losing_the_instrumentation_is_a_gain_but_what_it_newly_finds_is_not() {
        let uninstrumented = Doubts { lacks_instrumentation: true, ..Doubts::default() };
        let gained = uninstrumented.gained_over(&Doubts::default());
        assert_eq!(gained, Some(EvidenceGap::NotInstrumented.into()));

        let (overrun, mut doubts) = (SourceDoubt::Finding(Kind::MemberOverrun), Doubts::default());
        doubts.add(overrun, []);
        assert_eq!(doubts.gained_over(&uninstrumented), None);
        assert_eq!(doubts.gained_over(&Doubts::default()), Some(overrun.into()));
    }
}
