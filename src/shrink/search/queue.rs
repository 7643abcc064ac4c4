//! Chooses the next batch: the candidates with the highest expected gain, from all passes.

use super::round::Decision;
use super::{Candidate, Subject, apply};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Candidates per batch. It is fixed, so that any number of threads gives the same result.
const BATCH_SIZE: usize = 48;
/// With more tokens than this, batches are half as large: tests are slow, and the best few
/// candidates gain the most.
const MANY_TOKENS: usize = 5000;
/// How many of the best candidates are searched for ones that do not conflict.
const WINDOW: usize = 3 * BATCH_SIZE;
/// Each failure multiplies a candidate's priority by this factor.
const FAILURE_PENALTY: f64 = 0.05;
/// After this many failures, a candidate is treated as unlikely until there is nothing else to try.
const MAX_FAILURES: i32 = 3;
/// An unlikely candidate that failed is retried once the case has shrunk to this fraction.
const RETRY_SIZE_RATIO: f64 = 0.8;
/// The decay of the moving average of a pass's success rate. What works changes as the case
/// shrinks.
const SUCCESS_RATE_DECAY: f64 = 0.95;

#[derive(Clone, Debug, serde::Serialize)]
pub struct PassStats {
    pub candidates: u64,
    pub successes: u64,
    pub tokens_removed: u64,
    #[serde(skip)]
    success_rate: f64,
}

impl Default for PassStats {
    fn default() -> Self {
        Self { candidates: 0, successes: 0, tokens_removed: 0, success_rate: 0.5 }
    }
}

#[derive(Clone, Copy, Default)]
struct Failures {
    count: i32,
    /// The last generation in which the candidate failed.
    latest: Option<u64>,
    /// The size of the case at that time.
    tokens: usize,
}

#[derive(Clone, Default)]
pub struct Queue {
    pub pass_stats: BTreeMap<&'static str, PassStats>,
    failures: FxHashMap<u64, Failures>,
    /// How often the case has changed.
    generation: u64,
}

impl Queue {
    /// The batch is empty once every candidate has failed on the current case, or is unlikely and
    /// failed recently.
    pub fn next_batch<'a, S: Subject>(
        &self,
        subject: &S,
        candidates: &'a [Candidate<S::Edit>],
    ) -> Vec<&'a Candidate<S::Edit>> {
        let batch = self.choose(subject, candidates, false);
        if batch.is_empty() { self.choose(subject, candidates, true) } else { batch }
    }

    fn choose<'a, S: Subject>(
        &self,
        subject: &S,
        candidates: &'a [Candidate<S::Edit>],
        is_last_resort: bool,
    ) -> Vec<&'a Candidate<S::Edit>> {
        let tokens = subject.tokens();
        let mut ranked: Vec<_> = candidates
            .iter()
            .filter_map(|c| Some((self.expected_gain(c, tokens, is_last_resort)?, c)))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let is_untried_priority =
            |c: &&Candidate<_>| c.is_priority && !self.failures.contains_key(&c.id);
        let shrinks = |candidate: &&Candidate<_>| apply(subject, &[candidate]).is_some();
        let priorities: Vec<_> =
            candidates.iter().filter(is_untried_priority).filter(shrinks).collect();
        if !priorities.is_empty() {
            return priorities;
        }
        let ranked = ranked.into_iter().map(|(_, candidate)| candidate);
        let window: Vec<_> = ranked.filter(shrinks).take(WINDOW).collect();
        // The best third is taken regardless of conflicts. The rest should not conflict, so that
        // their successes can be merged.
        let mut chosen: Vec<usize> = (0..window.len().min(BATCH_SIZE / 3)).collect();
        let mut passed_over = Vec::new();
        for index in chosen.len()..window.len() {
            let mut later = chosen.iter().skip(BATCH_SIZE / 3);
            let is_free = !later.any(|&other| window[index].conflicts_with::<S>(window[other]));
            if is_free { &mut chosen } else { &mut passed_over }.push(index);
        }
        chosen.extend(passed_over);
        chosen.truncate(if tokens > MANY_TOKENS { BATCH_SIZE / 2 } else { BATCH_SIZE });
        chosen.sort_unstable();
        chosen.into_iter().map(|index| window[index]).collect()
    }

    /// The candidate's expected gain, or `None` if it should not be tested now.
    fn expected_gain<Edit>(
        &self,
        candidate: &Candidate<Edit>,
        tokens: usize,
        is_last_resort: bool,
    ) -> Option<f64> {
        let failures = self.failures.get(&candidate.id).copied().unwrap_or_default();
        let success_rate =
            self.pass_stats.get(candidate.pass).map_or(0.5, |stats| stats.success_rate);
        let expected_gain =
            candidate.gain * (success_rate + 0.02) * FAILURE_PENALTY.powi(failures.count);
        let has_failed_often =
            failures.count >= MAX_FAILURES && !(is_last_resort && tokens < failures.tokens);
        let is_deferred = (candidate.is_unlikely || has_failed_often)
            && failures.count > 0
            && tokens as f64 > failures.tokens as f64 * RETRY_SIZE_RATIO;
        (failures.latest != Some(self.generation) && !is_deferred).then_some(expected_gain)
    }

    pub fn record<S: Subject>(
        &mut self,
        subject: &S,
        batch: &[Candidate<S::Edit>],
        decisions: &[Decision],
    ) {
        for (candidate, &decision) in batch.iter().zip(decisions) {
            self.record_one(subject, candidate, decision);
        }
        self.generation += u64::from(decisions.contains(&Decision::Accepted));
    }

    pub fn start_new_generation(&mut self) {
        self.generation += 1;
    }

    fn record_one<S: Subject>(
        &mut self,
        subject: &S,
        candidate: &Candidate<S::Edit>,
        decision: Decision,
    ) {
        if decision == Decision::Skipped {
            return;
        }
        let stats = self.pass_stats.entry(candidate.pass).or_default();
        let failures = self.failures.entry(candidate.id).or_default();
        stats.candidates += 1;
        if failures.count == 0 {
            let success = f64::from(decision == Decision::Accepted);
            stats.success_rate =
                SUCCESS_RATE_DECAY * stats.success_rate + (1.0 - SUCCESS_RATE_DECAY) * success;
        }
        if decision == Decision::Accepted {
            let left =
                apply(subject, &[candidate]).map_or(subject.tokens(), |alone| alone.tokens());
            stats.successes += 1;
            stats.tokens_removed += subject.tokens().saturating_sub(left) as u64;
            self.failures.remove(&candidate.id);
        } else {
            *failures = Failures {
                count: failures.count + 1,
                latest: Some(self.generation),
                tokens: subject.tokens(),
            };
        }
    }
}
