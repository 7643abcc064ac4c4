//! Follows one thread through a run, and can change one word that it makes.

use super::instruction::{Action, Target};
use super::syntax::Register;
use std::ops::Range;

/// A thread that makes more is not followed further.
const MOST_WORDS: usize = 4096;

#[derive(Clone, Default)]
pub struct Probe {
    /// Counted through all blocks and launches.
    pub thread: u64,
    pub made: Vec<Made>,
    /// The place in `made` of a word, and what takes its place.
    pub patch: Option<(usize, u32)>,
    /// An address in global memory, and the last thread that stored there.
    pub watched: u64,
    pub writer: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Made {
    pub instruction: usize,
    pub word: u32,
    pub is_predicate: bool,
}

impl Probe {
    pub fn see_store(&mut self, thread: u64, bytes: Range<u64>) {
        if bytes.contains(&self.watched) {
            self.writer = Some(thread);
        }
    }

    /// Gives the value to go on with. What is only moved or loaded was made elsewhere.
    pub fn see_result(
        &mut self,
        instruction: usize,
        action: &Action,
        target: Target,
        mut value: u128,
    ) -> u128 {
        let (words, is_predicate) = match target {
            _ if matches!(action, Action::Move(_) | Action::Load(_))
                || self.made.len() >= MOST_WORDS =>
            {
                return value;
            }
            Target::Register(register, words) if register.number != Register::ZERO => {
                (words, false)
            }
            Target::Predicate(_) => (1, true),
            _ => return value,
        };
        for shift in (0..words).map(|word| 32 * word) {
            if let Some((_, word)) = self.patch.filter(|(at, _)| *at == self.made.len()) {
                value = (value & !(u128::from(u32::MAX) << shift)) | (u128::from(word) << shift);
            }
            self.made.push(Made { instruction, word: (value >> shift) as u32, is_predicate });
        }
        value
    }
}
