//! Warp collectives: which lane a shuffle reads, and what a vote or a match returns.

/// The lanes of a mask, from the lowest.
#[inline(always)]
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// The lane that `lane` reads in `shfl`, or `None` if that lies outside its segment. As in PTX,
/// `b` is a lane or an offset, and `c` has the clamp value in bits 0-4 and the segment mask in bits 8-12.
#[inline(always)]
pub fn shuffle_source(mode: Shuffle, lane: usize, b: u64, c: u64) -> Option<usize> {
    let field = |bits: u64| bits as i32 & 31;
    let (lane, b, clamp, segment) = (lane as i32, field(b), field(c), field(c >> 8));
    let bound = (lane & segment) | (clamp & !segment);
    let source = match mode {
        Shuffle::Up => return (lane - b >= bound).then_some((lane - b) as usize),
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => (lane & segment) | (b & !segment),
    };
    (source <= bound).then_some(source as usize)
}

/// How `vote` or a reducing barrier (`bar.red`) combines the threads' predicates.
#[derive(Clone, Copy, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

/// The predicates that have been cast in one vote.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The lanes whose predicate is true.
    ballot: u32,
    yes: u32,
    no: u32,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, lane: usize, predicate: bool) {
        self.ballot |= u32::from(predicate) << lane;
        self.yes += u32::from(predicate);
        self.no += u32::from(!predicate);
    }

    #[inline]
    pub fn result(self, vote: Vote) -> u64 {
        match vote {
            Vote::All => (self.no == 0).into(),
            Vote::Any => (self.yes != 0).into(),
            Vote::Uniform => (self.yes == 0 || self.no == 0).into(),
            Vote::Ballot => self.ballot.into(),
            Vote::Count => self.yes.into(),
        }
    }

    /// Whether no further predicate could change the result.
    #[inline]
    pub fn is_decided(self, vote: Vote) -> bool {
        match vote {
            Vote::All => self.no != 0,
            Vote::Any => self.yes != 0,
            Vote::Uniform => self.yes != 0 && self.no != 0,
            Vote::Ballot | Vote::Count => false,
        }
    }
}

/// The mask that `match` returns, where the lanes `equal` among `members` have this lane's value.
/// `needs_all` is for `match.all`.
#[inline]
pub fn match_mask(equal: u32, members: u32, needs_all: bool) -> u32 {
    if needs_all && equal != members { 0 } else { equal }
}
