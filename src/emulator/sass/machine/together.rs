//! Shuffles, votes, matches and reductions.

use super::Machine;
use super::warp::Warp;
use crate::emulator::sass::Running;
use crate::emulator::sass::instruction::{Instruction, Together, Values};
use crate::emulator::sass::layout::LANES;
use crate::emulator::semantics::warp::{Tally, Vote, lanes, match_mask, shuffle_source};

impl Machine<'_> {
    pub(super) fn together(
        &mut self,
        warp: &mut Warp,
        at @ (_, instruction): (usize, &Instruction),
        together: &Together,
        active: u32,
    ) -> Running<()> {
        let mut all = [Values::default(); LANES];
        for (lane, values) in all.iter_mut().enumerate() {
            *values = self.values(warp, instruction, lane)?;
        }
        let those = |holds: &dyn Fn(u64) -> bool| -> u32 {
            lanes(active).filter(|&lane| holds(all[lane][0])).map(|lane| 1 << lane).sum()
        };
        let first = all[active.trailing_zeros() as usize][0];
        for lane in lanes(active) {
            let [own, selector, bounds, ..] = all[lane];
            let [result, second] = match together {
                Together::Shuffle(mode) => match shuffle_source(*mode, lane, selector, bounds) {
                    Some(source) => [all[source][0], 1],
                    None => [own, 0],
                },
                Together::Vote(vote) => {
                    let mut tally = Tally::default();
                    lanes(active).for_each(|voter| tally.add(voter, all[voter][0] == 1));
                    [tally.result(Vote::Ballot), tally.result(*vote)]
                }
                Together::Match { needs_all } => {
                    // A lane equals itself, so the mask is empty only where `MATCH.ALL` fails.
                    let mask = match_mask(those(&|other| other == own), active, *needs_all);
                    [mask.into(), (mask != 0).into()]
                }
                Together::Reduce(join) => {
                    [lanes(active).skip(1).fold(first, |sum, it| join(sum, all[it][0], 0)), 0]
                }
                Together::First => [(those(&|other| other != first) != 0).into(), first],
            };
            self.deliver(warp, at, lane, [result.into(), second.into(), 0]);
        }
        Ok(())
    }
}
