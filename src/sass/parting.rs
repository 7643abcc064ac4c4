//! Finds the instruction at which a wrong build's values first part from a right build's.
//!
//! Two builds share no registers and few instructions, so they are compared by the words that one
//! thread makes. A word is suspect if the right build does not make it as often. It is the place if
//! a word of the right build, put there instead, makes the wrong result right, and brings back the
//! most of the right build's words without losing any.

use super::Program;
use super::machine::Machine;
use super::module::Module;
use super::probe::{Made, Probe};
use crate::execution::{Image, Parting, Plan};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Thread-instructions for all the trials together.
const EFFORT: u64 = 1 << 26;
/// If the right run makes no more, each of its words is tried.
const FEW_WORDS: usize = 64;
/// A run costs this much before its first instruction.
const SETUP: u64 = 2048;

struct Trials<'a> {
    plan: &'a Plan,
    left: u64,
}

impl Trials<'_> {
    fn run(&mut self, module: &Module, probe: Probe) -> Option<(Vec<Image>, Probe)> {
        let mut machine = Machine::new(module, self.plan, self.left / 2);
        machine.probe = Some(probe);
        let result = machine.run();
        self.left = self.left.saturating_sub(machine.steps + SETUP);
        Some((result.ok()?.0, machine.probe?))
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

/// The builds differ in these `bytes` of this `buffer`. `None` if no one word explains that.
pub fn parting(
    wrong: &Program,
    right: &Program,
    plan: &Plan,
    (buffer, bytes): (usize, std::ops::Range<usize>),
) -> Option<Parting> {
    let (wrong, right) = (wrong.load(plan).ok()?, right.load(plan).ok()?);
    let mut trials = Trials { plan, left: EFFORT };
    let mut writer = |module: &Module| {
        let watched = module.memory(plan).ok()?.1[buffer].start + bytes.start as u64;
        trials.run(module, Probe { watched, ..Probe::default() })?.1.writer
    };
    let probe = Probe { thread: writer(&wrong).or_else(|| writer(&right))?, ..Probe::default() };
    let (expected, theirs) = trials.run(&right, probe.clone())?;
    let ours = trials.run(&wrong, probe.clone())?.1.made;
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
        let Some((buffers, after)) = trials.run(&wrong, patched) else { continue };
        let still_missing = unmatched(&theirs.made, &after.made);
        if buffers[buffer].bytes.get(bytes.clone()) == Some(stored)
            && still_missing.is_subset(&missing)
        {
            mends.push((still_missing.len(), at, word));
        }
    }
    let (_, at, expected) = mends.into_iter().min()?;
    let instruction = wrong.listing.lines[ours[at].instruction].clone();
    Some(Parting { instruction, actual: ours[at].word, expected })
}
