//! Executes warp collectives: shuffles, votes, matches and reductions.

use super::Machine;
use super::warp::Warp;
use crate::emulator::sass::error::RunResult;
use crate::emulator::sass::instruction::{Collective, Instruction, Values};
use crate::emulator::sass::layout::LANES;
use crate::emulator::semantics::warp::{Tally, Vote, lanes, match_mask, shuffle_source};

impl Machine<'_> {
    pub(super) fn collective(
        &mut self,
        warp: &mut Warp,
        at @ (_, instruction): (usize, &Instruction),
        collective: &Collective,
        active: u32,
    ) -> RunResult<()> {
        let mut all = [Values::default(); LANES];
        for (lane, values) in all.iter_mut().enumerate() {
            *values = self.values(warp, instruction, lane)?;
        }
        let lanes_where = |holds: &dyn Fn(u64) -> bool| -> u32 {
            lanes(active).filter(|&lane| holds(all[lane][0])).map(|lane| 1 << lane).sum()
        };
        let first = all[active.trailing_zeros() as usize][0];
        for lane in lanes(active) {
            let [own, selector, bounds, ..] = all[lane];
            let [result, second] = match collective {
                Collective::Shuffle(mode) => match shuffle_source(*mode, lane, selector, bounds) {
                    Some(source) => [all[source][0], 1],
                    None => [own, 0],
                },
                Collective::Vote(vote) => {
                    let mut tally = Tally::default();
                    lanes(active).for_each(|voter| tally.add(voter, all[voter][0] == 1));
                    [tally.result(Vote::Ballot), tally.result(*vote)]
                }
                Collective::Match { needs_all } => {
                    // A lane equals itself, so the mask is empty only where `MATCH.ALL` fails.
                    let mask = match_mask(lanes_where(&|other| other == own), active, *needs_all);
                    [mask.into(), (mask != 0).into()]
                }
                Collective::Reduce(join) => {
                    [lanes(active).skip(1).fold(first, |sum, it| join(sum, all[it][0], 0)), 0]
                }
                Collective::First => [(lanes_where(&|other| other != first) != 0).into(), first],
            };
            self.write_results(warp, at, lane, [result.into(), second.into(), 0]);
        }
        Ok(())
    }
}
