//! The doubts that a verdict weighs and a report lists, of whatever category.

use super::evidence::EvidenceGap;
use super::source::SourceDoubt;
use crate::findings::Site;
use crate::judge::experiment::stage::Stage;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

/// A reason to blame no compiler. Doubts are ordered with the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Source(SourceDoubt),
    Evidence(EvidenceGap),
    /// The reduction has not ended, so no verdict has been attempted.
    Unfinished,
}

/// The doubts that are not resolved, each with its source locations where those are known.
#[derive(Clone, Debug, Default)]
pub struct OpenDoubts(BTreeMap<Doubt, Vec<Site>>);

impl Doubt {
    /// Whether this doubt matters for a right answer that is lost at `stage`.
    pub fn matters_at(self, stage: Stage) -> bool {
        match self {
            Self::Source(doubt) => doubt.matters_at(stage),
            Self::Evidence(gap) => gap.matters_at(stage),
            Self::Unfinished => true,
        }
    }

    /// The name in `report.json`.
    pub fn name(self) -> String {
        match self {
            Self::Source(doubt) => doubt.name(),
            Self::Evidence(gap) => gap.name(),
            Self::Unfinished => "unfinished".into(),
        }
    }

    /// A check of the source that could not be made outranks the constructs that most working code
    /// has, which are those from `PointerCast` on.
    fn sort_key(self) -> (u8, Option<SourceDoubt>, Option<EvidenceGap>) {
        match self {
            Self::Source(doubt) if doubt < SourceDoubt::PointerCast => (0, Some(doubt), None),
            Self::Evidence(gap) if gap <= EvidenceGap::UncheckedRestrict => (1, None, Some(gap)),
            Self::Source(doubt) => (2, Some(doubt), None),
            Self::Evidence(gap) => (3, None, Some(gap)),
            Self::Unfinished => (4, None, None),
        }
    }
}

impl Ord for Doubt {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Doubt {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<SourceDoubt> for Doubt {
    fn from(doubt: SourceDoubt) -> Self {
        Self::Source(doubt)
    }
}

impl From<EvidenceGap> for Doubt {
    fn from(gap: EvidenceGap) -> Self {
        Self::Evidence(gap)
    }
}

/// Writes a clause that can follow "but".
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(doubt) => doubt.fmt(f),
            Self::Evidence(gap) => gap.fmt(f),
            Self::Unfinished => f.write_str("the run has not ended"),
        }
    }
}

impl OpenDoubts {
    pub fn only(doubt: impl Into<Doubt>) -> Self {
        Self([(doubt.into(), Vec::new())].into())
    }

    /// Adds the doubt, even if `sites` is empty.
    pub fn add(&mut self, doubt: impl Into<Doubt>, sites: impl IntoIterator<Item = Site>) {
        self.0.entry(doubt.into()).or_default().extend(sites);
    }

    /// Adds the doubt, unless `sites` is empty.
    pub fn add_at(&mut self, doubt: impl Into<Doubt>, sites: impl IntoIterator<Item = Site>) {
        let doubt = doubt.into();
        sites.into_iter().for_each(|site| self.add(doubt, [site]));
    }

    pub fn retain(&mut self, is_kept: impl Fn(Doubt) -> bool) {
        self.0.retain(|doubt, _| is_kept(*doubt));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Doubt, &[Site])> {
        self.0.iter().map(|(doubt, sites)| (*doubt, &sites[..]))
    }

    pub fn most_serious(&self) -> Option<Doubt> {
        self.0.keys().next().copied()
    }

    /// The doubts about the source, which are the only ones that an experiment can resolve.
    pub fn about_the_source(&self) -> impl Iterator<Item = SourceDoubt> {
        self.0.keys().filter_map(|doubt| match doubt {
            Doubt::Source(doubt) => Some(*doubt),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use EvidenceGap::*;
    use SourceDoubt::*;

    #[test]
    fn doubts_keep_their_documented_names_and_their_order() {
        let expected: [(Doubt, &str); 11] = [
            (Assumption.into(), "assumption"),
            (Alignment.into(), "alignment"),
            (NotInstrumented.into(), "unmarked"),
            (UncheckedRestrict.into(), "unchecked-promise"),
            (PointerCast.into(), "pointer-cast"),
            (Warning(39).into(), "warning"),
            (DifferentPrograms.into(), "different-programs"),
            (NonTargetCard.into(), "foreign-card"),
            (UnvalidatedVariant.into(), "unheld-form"),
            (NoValidator.into(), "unguarded"),
            (Doubt::Unfinished, "unfinished"),
        ];
        let mut doubts = OpenDoubts::default();
        expected.iter().rev().for_each(|(doubt, _)| doubts.add(*doubt, []));
        let names = Vec::from_iter(doubts.iter().map(|(doubt, _)| doubt.name()));
        assert_eq!(names, expected.map(|(_, name)| name));
    }
}
