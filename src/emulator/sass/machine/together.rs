//! Shuffles, votes, matches and reductions.

use super::Machine;
use super::warp::{Warp, lanes_of};
use crate::emulator::sass::Running;
use crate::emulator::sass::instruction::{Instruction, Shuffle, Together, Values};
use crate::emulator::sass::layout::LANES;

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
            lanes_of(active).filter(|&lane| holds(all[lane][0])).map(|lane| 1 << lane).sum()
        };
        let first = all[active.trailing_zeros() as usize][0];
        for lane in lanes_of(active) {
            let [own, selector, bounds, ..] = all[lane];
            let [result, second] = match together {
                Together::Shuffle(shuffle) => {
                    match partner(*shuffle, lane as i64, selector as i64, bounds as i64) {
                        Some(partner) => [all[partner][0], 1],
                        None => [own, 0],
                    }
                }
                Together::Vote(decide) => {
                    let ayes = those(&|vote| vote == 1);
                    [ayes.into(), decide(ayes, active).into()]
                }
                Together::Match { needs_all } => match those(&|other| other == own) {
                    alike if *needs_all && alike != active => [0, 0],
                    alike => [alike.into(), 1],
                },
                Together::Reduce(join) => {
                    [lanes_of(active).skip(1).fold(first, |sum, it| join(sum, all[it][0], 0)), 0]
                }
                Together::First => [(those(&|other| other != first) != 0).into(), first],
            };
            self.deliver(warp, at, lane, [result.into(), second.into(), 0]);
        }
        Ok(())
    }
}

/// `bounds` has the last lane that may be read, and above it the bits that pick a segment.
fn partner(shuffle: Shuffle, lane: i64, selector: i64, bounds: i64) -> Option<usize> {
    let (selector, segment) = (selector & 31, bounds >> 8 & 31);
    let limit = (lane & segment) | (bounds & 31 & !segment);
    let partner = match shuffle {
        Shuffle::Up => return (lane - selector >= limit).then(|| (lane - selector) as usize),
        Shuffle::Down => lane + selector,
        Shuffle::Butterfly => lane ^ selector,
        Shuffle::Index => (lane & segment) | (selector & !segment),
    };
    (partner <= limit).then_some(partner as usize)
}
