//! Finds the instruction at which a wrong build's values first part from a right build's.
//!
//! Two builds share no registers and few instructions, so they are compared by the words that one
//! thread makes. A word is suspect if the right build does not make it as often. It is the place if
//! a word of the right build, put there instead, makes the wrong result right, and brings back the
//! most of the right build's words without losing any.

use super::Image;
use super::probe::{Made, Probe, Probed};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

/// Thread-instructions for all the trials together.
const EFFORT: u64 = 1 << 26;
/// If the right run makes no more, each of its words is tried.
const FEW_WORDS: usize = 64;
const MOST_SUSPECTS: usize = 256;
/// A run costs this much before its first instruction.
const SETUP: u64 = 2048;

/// The first word that goes wrong in a run: with `expected` in its place, the result is right.
pub struct Divergence {
    /// The one that makes it.
    pub instruction: usize,
    pub actual: u32,
    pub expected: u32,
}

/// A buffer, and bytes of it in which two builds differ.
pub type Place = (usize, Range<usize>);

struct Trials {
    left: u64,
}

impl Trials {
    fn run(&mut self, build: &dyn Probed, mut probe: Probe) -> Option<(Vec<Image>, Probe)> {
        let (buffers, steps) = build.run(&mut probe, self.left / 2);
        self.left = self.left.saturating_sub(steps + SETUP);
        Some((buffers?, probe))
    }
}

/// The places in `made` that are left once each of `other` has taken away the first that equals it.
/// A zero is too common to say anything, so it is always left.
fn unmatched(made: &[Made], other: &[Made]) -> BTreeSet<usize> {
    let mut counts = FxHashMap::<u32, isize>::default();
    other
        .iter()
        .filter(|it| !it.is_predicate && it.word != 0)
        .for_each(|it| *counts.entry(it.word).or_default() += 1);
    let is_unmatched = |at: &usize| {
        let count = counts.entry(made[*at].word).or_default();
        *count -= 1;
        *count < 0
    };
    (0..made.len()).filter(|at| !made[*at].is_predicate).filter(is_unmatched).collect()
}

/// `None` if no one word explains the difference.
pub fn first_divergence(
    wrong: &dyn Probed,
    right: &dyn Probed,
    (buffer, bytes): Place,
) -> Option<Divergence> {
    let mut trials = Trials { left: EFFORT };
    let mut writer = |build: &dyn Probed| {
        let watched = build.address(buffer)? + bytes.start as u64;
        trials.run(build, Probe { watched, ..Probe::default() })?.1.writer
    };
    let probe = Probe { thread: writer(wrong).or_else(|| writer(right))?, ..Probe::default() };
    let (expected, theirs) = trials.run(right, probe.clone())?;
    let ours = trials.run(wrong, probe.clone())?.1.made;
    let missing = unmatched(&theirs.made, &ours);
    let mut substitutes = BTreeSet::from_iter(missing.iter().map(|at| theirs.made[*at].word));
    // A small number may be matched by chance, and yet be the one that is missing.
    if theirs.made.len() <= FEW_WORDS {
        substitutes.extend(theirs.made.iter().map(|it| it.word));
    }
    // The word that should have been stored may be one that was only loaded.
    let stored = expected[buffer].bytes.get(bytes.clone())?;
    let word_of = |bytes: &[u8]| bytes.iter().rfold(0, |all, byte| (all << 8) | u32::from(*byte));
    substitutes.extend(stored.chunks(4).map(word_of));
    let suspects = unmatched(&ours, &theirs.made).into_iter();
    let words = suspects.flat_map(|at| substitutes.iter().map(move |word| (at, *word)));
    let predicates = ours.iter().enumerate().filter(|(_, it)| it.is_predicate);
    let mut mends = Vec::new();
    for (at, word) in words.chain(predicates.map(|(at, it)| (at, it.word ^ 1))) {
        // One that was not tried might be the better.
        (trials.left != 0).then_some(())?;
        let patched = Probe { patch: Some((at, word)), ..probe.clone() };
        let Some((buffers, after)) = trials.run(wrong, patched) else { continue };
        let still_missing = unmatched(&theirs.made, &after.made);
        if buffers[buffer].bytes.get(bytes.clone()) == Some(stored)
            && still_missing.is_subset(&missing)
        {
            mends.push((still_missing.len(), at, word));
        }
    }
    let (_, at, expected) = mends.into_iter().min()?;
    Some(Divergence { instruction: ours[at].instruction, actual: ours[at].word, expected })
}

/// An instruction of the right build, whose stores the wrong one lacks. Without them the right build
/// stores all that the wrong one does and ends with its value, which is not so for stores that nothing reads.
pub fn dropped_store(
    wrong: &dyn Probed,
    right: &dyn Probed,
    (buffer, bytes): Place,
) -> Option<usize> {
    let mut trials = Trials { left: EFFORT };
    let (actual, ours) = trials.run(wrong, Probe::default())?;
    let theirs = trials.run(right, Probe::default())?.1;
    (ours.has_seen_all_stores() && theirs.has_seen_all_stores()).then_some(())?;
    let mut surplus = FxHashMap::<_, isize>::default();
    for (probe, step) in [(&theirs, 1), (&ours, -1)] {
        probe.stored.iter().for_each(|it| *surplus.entry(it.byte).or_default() += step);
    }
    let surplus = Vec::from_iter(theirs.stored.iter().filter(|it| surplus[&it.byte] > 0));
    // In a loop, every round of it may be gone, or only one.
    let whole = surplus.iter().map(|it| (it.turn.0, None));
    let suspects = IndexSet::<_>::from_iter(
        whole.chain(surplus.iter().map(|it| (it.turn.0, Some(it.turn.1)))),
    );
    let part = |buffers: &[Image]| buffers[buffer].bytes.get(bytes.clone()).map(<[u8]>::to_vec);
    let explains = |&(instruction, round): &(usize, Option<u32>)| {
        let own = surplus.iter().filter(|it| it.turn == (instruction, round.unwrap_or(it.turn.1)));
        let probe =
            Probe { dropped: own.map(|it| (it.turn, it.byte)).collect(), ..Probe::default() };
        trials.run(right, probe).is_some_and(|(buffers, after)| {
            let stored = FxHashSet::from_iter(after.stored.iter().map(|it| (it.byte, it.value)));
            part(&buffers) == part(&actual)
                && ours.stored.iter().all(|it| stored.contains(&(it.byte, it.value)))
        })
    };
    suspects.into_iter().take(MOST_SUSPECTS).find(explains).map(|(instruction, _)| instruction)
}
