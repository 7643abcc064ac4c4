//! Decides which case runs next, for how long and on how many cores. It reads no clock and starts
//! no process.
//!
//! Under a deadline, every case first gets a short attempt. The unfinished cases then share the
//! remaining time, round-robin. An attempt resumes by replaying the earlier ones from the cache.

use std::collections::VecDeque;
use std::time::Duration;

/// A first attempt can be short, because a reduction makes most of its progress early.
const MAX_FIRST_ATTEMPT: Duration = Duration::from_secs(300);
/// A shorter attempt would end before the search begins.
const MIN_FIRST_ATTEMPT: Duration = Duration::from_secs(5);
/// Each case keeps CUDA contexts on its GPU, at half a gigabyte each.
const MAX_CASES_PER_GPU: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueuedCase {
    pub case: usize,
    /// How long the case's last attempt took, if it has had one.
    pub last_attempt: Option<Duration>,
}

/// The case to run next, and the resources that it gets.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub case: usize,
    pub threads: usize,
    pub time: Option<Duration>,
}

pub struct Scheduler {
    cores: usize,
    /// How many cases run at once.
    pub slots: usize,
    waiting: VecDeque<QueuedCase>,
}

impl Scheduler {
    pub fn new(cores: usize, gpus: usize, mut queue: Vec<QueuedCase>) -> Self {
        // At least two slots, so that one case that hangs does not stop the batch.
        let slots = (cores / 2).max(2).min(cores);
        let slots = if gpus == 0 { slots } else { slots.min(gpus * MAX_CASES_PER_GPU) };
        queue.sort_by_key(|queued| queued.last_attempt.is_some());
        Self { cores, slots, waiting: queue.into() }
    }

    pub fn push(&mut self, queued: QueuedCase) {
        self.waiting.push_back(queued);
    }

    /// `left` is the time until the deadline. Cases for which it is too short leave the queue.
    pub fn next(&mut self, running: usize, left: Option<Duration>) -> Option<Assignment> {
        loop {
            let unfinished = self.waiting.len() + running;
            let QueuedCase { case, last_attempt } = self.waiting.pop_front()?;
            let threads = self.cores.div_ceil(self.slots.min(unfinished));
            let Some(left) = left else { return Some(Assignment { case, threads, time: None }) };
            let fair_time = left.div_f64((unfinished as f64 / self.slots as f64).max(1.0));
            let time = match last_attempt {
                None if unfinished <= self.slots => left,
                None => (fair_time / 2).clamp(MIN_FIRST_ATTEMPT, MAX_FIRST_ATTEMPT).min(left),
                // The attempt would end before it had replayed the previous one.
                Some(last) if left < last / 2 => continue,
                Some(last) => fair_time.max(last / 2),
            };
            if !time.is_zero() {
                return Some(Assignment { case, threads, time: Some(time) });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn new_cases(count: usize) -> Vec<QueuedCase> {
        (0..count).map(|case| QueuedCase { case, last_attempt: None }).collect()
    }

    #[test]
    fn every_case_has_an_attempt_before_any_has_two_and_all_the_time_is_used() {
        let (mut scheduler, mut left) = (Scheduler::new(1, 0, new_cases(200)), 480 * MINUTE);
        let mut order = Vec::new();
        while let Some(Assignment { case, time, .. }) = scheduler.next(0, Some(left)) {
            order.push(case);
            left -= time.unwrap();
            scheduler.push(QueuedCase { case, last_attempt: time });
        }
        assert!(order[..400].iter().copied().eq((0..200).chain(0..200)));
        assert!(left < 2 * MINUTE);
    }

    #[test]
    fn after_a_restart_cases_that_have_had_no_attempt_come_first() {
        let mut queue = new_cases(2);
        queue[0].last_attempt = Some(MINUTE);
        assert_eq!(Scheduler::new(1, 0, queue).next(0, None).unwrap().case, 1);
    }

    #[test]
    fn few_cases_get_all_the_cores_and_all_the_time() {
        let assignment = Scheduler::new(16, 1, new_cases(2)).next(0, Some(60 * MINUTE));
        assert_eq!(assignment, Some(Assignment { case: 0, threads: 8, time: Some(60 * MINUTE) }));
        assert_eq!([0, 1, 8].map(|gpus| Scheduler::new(16, gpus, new_cases(99)).slots), [8, 4, 8]);
    }
}
