//! The tokens that a candidate deletes. If a deletion loses the fault, a deletion of the statements
//! around it nearly always does too.

use rangemap::RangeSet;
use std::ops::Range;

/// A set of deleted positions. The default represents a rewrite, which neither contains another
/// deletion nor is contained in one.
#[derive(Default)]
pub struct Deletion {
    ranges: RangeSet<usize>,
    /// Whether only whole statements are deleted. Otherwise containment predicts little: `if (a)`
    /// may be deletable although `a` cannot be replaced by 0.
    is_whole_statements: bool,
}

impl Deletion {
    pub fn new(ranges: impl IntoIterator<Item = Range<usize>>, is_whole_statements: bool) -> Self {
        Self {
            ranges: ranges.into_iter().filter(|it| !it.is_empty()).collect(),
            is_whole_statements,
        }
    }

    pub(super) fn width(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    /// Whether this deletes whole statements, which include everything that `inner` deletes and
    /// more.
    pub fn contains(&self, inner: &Self) -> bool {
        let is_deleted = |part| self.ranges.gaps(part).next().is_none();
        self.is_whole_statements
            && (1..self.width()).contains(&inner.width())
            && inner.ranges.iter().all(is_deleted)
    }
}
