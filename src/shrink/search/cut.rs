//! The tokens that a candidate deletes. If a deletion loses the fault, a deletion of the statements
//! around it nearly always does too.

use rangemap::RangeSet;
use std::ops::Range;

/// A set of deleted positions. The default represents a rewrite, which neither contains another
/// deletion nor is contained in one.
#[derive(Default)]
pub struct Cut {
    places: RangeSet<usize>,
    /// Whether only whole statements are deleted. Otherwise containment predicts little: `if (a)`
    /// may be deletable although `a` cannot be replaced by 0.
    is_whole: bool,
}

impl Cut {
    pub fn new(places: impl IntoIterator<Item = Range<usize>>, is_whole: bool) -> Self {
        Self { places: places.into_iter().filter(|it| !it.is_empty()).collect(), is_whole }
    }

    pub(super) fn width(&self) -> usize {
        self.places.iter().map(Range::len).sum()
    }

    /// Whether this deletes whole statements, which include everything that `inner` deletes and
    /// more.
    pub fn holds(&self, inner: &Self) -> bool {
        let takes = |part| self.places.gaps(part).next().is_none();
        self.is_whole
            && (1..self.width()).contains(&inner.width())
            && inner.places.iter().all(takes)
    }
}
