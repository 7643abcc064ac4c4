//! Finds the instruction at which a wrong build's values first diverge from a correct build's.
//!
//! Two builds share no registers and few instructions, so they are compared by the 32-bit words
//! that one thread computes. A word is suspect if the correct build computes it less often. It is
//! the divergence if replacing it by a word of the correct build fixes the result, and restores the
//! most of the correct build's words without losing any.

use super::Image;
use super::probe::{ComputedWord, Probe, Probed};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

/// The budget of all trial runs together, in thread-instructions.
const TOTAL_BUDGET: u64 = 1 << 26;
/// If the correct run computes at most this many words, each is tried as a replacement.
const FEW_WORDS: usize = 64;
const MAX_SUSPECTS: usize = 256;
/// The steps that each run is charged in addition to its instructions.
const SETUP_STEPS: u64 = 2048;

/// The first word that goes wrong in a run: with `expected` in its place, the result is right.
pub struct Divergence {
    /// The index of the instruction that computes the word.
    pub instruction: usize,
    pub actual: u32,
    pub expected: u32,
}

/// A buffer, and bytes of it in which two builds differ.
pub type Place = (usize, Range<usize>);

struct Trials {
    steps_left: u64,
}

impl Trials {
    fn run(&mut self, build: &dyn Probed, mut probe: Probe) -> Option<(Vec<Image>, Probe)> {
        let (buffers, steps) = build.run(&mut probe, self.steps_left / 2);
        self.steps_left = self.steps_left.saturating_sub(steps + SETUP_STEPS);
        Some((buffers?, probe))
    }
}

/// The indices of `computed` that remain once each word of `other` has cancelled the first equal
/// one. Zeros are too common to mean anything, so they always remain.
fn unmatched(computed: &[ComputedWord], other: &[ComputedWord]) -> BTreeSet<usize> {
    let mut counts = FxHashMap::<u32, isize>::default();
    other
        .iter()
        .filter(|it| !it.is_predicate && it.word != 0)
        .for_each(|it| *counts.entry(it.word).or_default() += 1);
    let is_unmatched = |at: &usize| {
        let count = counts.entry(computed[*at].word).or_default();
        *count -= 1;
        *count < 0
    };
    (0..computed.len()).filter(|at| !computed[*at].is_predicate).filter(is_unmatched).collect()
}

/// Returns `None` if no single word explains the difference.
pub fn first_divergence(
    wrong: &dyn Probed,
    right: &dyn Probed,
    (buffer, bytes): Place,
) -> Option<Divergence> {
    let mut trials = Trials { steps_left: TOTAL_BUDGET };
    let mut writer = |build: &dyn Probed| {
        let watched = build.address(buffer)? + bytes.start as u64;
        trials.run(build, Probe { watched, ..Probe::default() })?.1.writer
    };
    let probe = Probe { thread: writer(wrong).or_else(|| writer(right))?, ..Probe::default() };
    let (expected, right_trace) = trials.run(right, probe.clone())?;
    let wrong_trace = trials.run(wrong, probe.clone())?.1.computed;
    let missing = unmatched(&right_trace.computed, &wrong_trace);
    let mut substitutes =
        BTreeSet::from_iter(missing.iter().map(|at| right_trace.computed[*at].word));
    // A small number may be matched by chance, and yet be the one that is missing.
    if right_trace.computed.len() <= FEW_WORDS {
        substitutes.extend(right_trace.computed.iter().map(|it| it.word));
    }
    // The word that should have been stored may be one that was only loaded.
    let stored = expected[buffer].bytes.get(bytes.clone())?;
    let word_of = |bytes: &[u8]| bytes.iter().rfold(0, |all, byte| (all << 8) | u32::from(*byte));
    substitutes.extend(stored.chunks(4).map(word_of));
    let suspects = unmatched(&wrong_trace, &right_trace.computed).into_iter();
    let words = suspects.flat_map(|at| substitutes.iter().map(move |word| (at, *word)));
    let predicates = wrong_trace.iter().enumerate().filter(|(_, it)| it.is_predicate);
    let mut fixes = Vec::new();
    for (at, word) in words.chain(predicates.map(|(at, it)| (at, it.word ^ 1))) {
        // Give up if the budget runs out, since an untried replacement might be better.
        if trials.steps_left == 0 {
            return None;
        }
        let patched = Probe { patch: Some((at, word)), ..probe.clone() };
        let Some((buffers, after)) = trials.run(wrong, patched) else { continue };
        let still_missing = unmatched(&right_trace.computed, &after.computed);
        if buffers[buffer].bytes.get(bytes.clone()) == Some(stored)
            && still_missing.is_subset(&missing)
        {
            fixes.push((still_missing.len(), at, word));
        }
    }
    let (_, at, expected) = fixes.into_iter().min()?;
    Some(Divergence {
        instruction: wrong_trace[at].instruction,
        actual: wrong_trace[at].word,
        expected,
    })
}

/// Finds an instruction of the correct build whose stores the wrong build lacks. The test is that,
/// with those stores suppressed, the correct build stores all that the wrong one does and ends with
/// the same value. Dead stores fail that test.
pub fn dropped_store(
    wrong: &dyn Probed,
    right: &dyn Probed,
    (buffer, bytes): Place,
) -> Option<usize> {
    let mut trials = Trials { steps_left: TOTAL_BUDGET };
    let (actual, wrong_trace) = trials.run(wrong, Probe::default())?;
    let right_trace = trials.run(right, Probe::default())?.1;
    if !wrong_trace.has_seen_all_stores() || !right_trace.has_seen_all_stores() {
        return None;
    }
    let mut surplus = FxHashMap::<_, isize>::default();
    for (probe, step) in [(&right_trace, 1), (&wrong_trace, -1)] {
        probe.stored.iter().for_each(|it| *surplus.entry(it.byte).or_default() += step);
    }
    let surplus = Vec::from_iter(right_trace.stored.iter().filter(|it| surplus[&it.byte] > 0));
    // In a loop, the store may be missing from every iteration, or from only one.
    let whole = surplus.iter().map(|it| (it.store.instruction, None));
    let suspects = IndexSet::<_>::from_iter(
        whole.chain(surplus.iter().map(|it| (it.store.instruction, Some(it.store.occurrence)))),
    );
    let part = |buffers: &[Image]| buffers[buffer].bytes.get(bytes.clone()).map(<[u8]>::to_vec);
    let explains = |&(instruction, occurrence): &(usize, Option<u32>)| {
        let own = surplus.iter().filter(|it| {
            it.store.instruction == instruction
                && occurrence.is_none_or(|wanted| wanted == it.store.occurrence)
        });
        let probe =
            Probe { dropped: own.map(|it| (it.store, it.byte)).collect(), ..Probe::default() };
        trials.run(right, probe).is_some_and(|(buffers, after)| {
            let stored = FxHashSet::from_iter(after.stored.iter().map(|it| (it.byte, it.value)));
            part(&buffers) == part(&actual)
                && wrong_trace.stored.iter().all(|it| stored.contains(&(it.byte, it.value)))
        })
    };
    suspects.into_iter().take(MAX_SUSPECTS).find(explains).map(|(instruction, _)| instruction)
}
