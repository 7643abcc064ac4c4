//! What a candidate takes away. Where a cut loses the fault, one that takes the statements around it
//! nearly always does too.

use rangemap::RangeSet;
use std::ops::Range;

/// Places in a subject. The default stands for a rewrite, which is within nothing and holds nothing.
#[derive(Default)]
pub struct Cut {
    places: RangeSet<usize>,
    /// It takes statements whole. A part of one says little: `if (a)` may go where `a` cannot become 0.
    is_whole: bool,
}

impl Cut {
    pub fn new(places: impl IntoIterator<Item = Range<usize>>, is_whole: bool) -> Self {
        Self { places: places.into_iter().filter(|it| !it.is_empty()).collect(), is_whole }
    }

    pub(super) fn width(&self) -> usize {
        self.places.iter().map(Range::len).sum()
    }

    /// Whether it takes all that `inner` does, with the statements around that.
    pub fn holds(&self, inner: &Self) -> bool {
        let takes = |part| self.places.gaps(part).next().is_none();
        self.is_whole
            && (1..self.width()).contains(&inner.width())
            && inner.places.iter().all(takes)
    }
}
