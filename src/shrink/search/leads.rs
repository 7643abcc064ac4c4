//! Spares the screens of a batch that would lose the fault for the same reason.
//!
//! Wide cuts mostly come first. Once one has lost the fault, the cuts within it are suspects.
//! A later candidate that holds a suspect has that screened first, and fails with it if the fault goes.

use super::{Cut, Ruling};

/// For each candidate of a batch, those whose cuts it holds, the widest first.
pub struct Nesting(Vec<Vec<usize>>);

impl Nesting {
    pub fn of(cuts: &[Cut]) -> Self {
        let mut by_width = Vec::from_iter(0..cuts.len());
        by_width.sort_by_key(|&at| cuts[at].width());
        let within =
            |cut: &Cut| by_width.iter().rev().copied().filter(|&it| cut.holds(&cuts[it])).collect();
        Self(cuts.iter().map(within).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lead {
    None,
    Suspect,
    /// Its screen is still out, and is guessed to lose the fault.
    Pending,
    Vital,
    Cleared,
}

/// What the screens so far say of a candidate.
#[derive(Debug, PartialEq)]
pub enum Prospect {
    Open,
    /// A narrower cut is being screened.
    Doubtful,
    Hopeless,
}

/// What one walk over a batch has learnt.
pub struct Leads<'a> {
    within: &'a [Vec<usize>],
    leads: Vec<Lead>,
}

impl<'a> Leads<'a> {
    pub fn new(nesting: &'a Nesting) -> Self {
        Self { within: &nesting.0, leads: vec![Lead::None; nesting.0.len()] }
    }

    pub fn prospect(&self, at: usize) -> Prospect {
        let holds = |lead| self.within[at].iter().any(|&it| self.leads[it] == lead);
        match (holds(Lead::Vital), holds(Lead::Pending)) {
            (true, _) => Prospect::Hopeless,
            (_, true) => Prospect::Doubtful,
            _ => Prospect::Open,
        }
    }

    /// The suspect to screen before `at`. One that holds no other cut speaks for the most candidates.
    pub fn suspect_in(&self, at: usize) -> Option<usize> {
        let is_one = |&it: &usize| self.leads[it] == Lead::Suspect && self.within[it].is_empty();
        self.within[at].iter().copied().find(is_one).filter(|_| self.prospect(at) == Prospect::Open)
    }

    pub fn note(&mut self, at: usize, ruling: Option<Ruling>) {
        self.leads[at] = match ruling {
            None => Lead::Pending,
            Some(Ruling::LosesTheFault) => Lead::Vital,
            Some(Ruling::Passes | Ruling::IsBroken) => Lead::Cleared,
        };
        for &inner in &self.within[at] {
            if self.leads[at] != Lead::Cleared && self.leads[inner] == Lead::None {
                self.leads[inner] = Lead::Suspect;
            }
        }
    }
}
