//! Who runs next, for how long and on how many cores. It reads no clock and starts nothing.
//!
//! Under a deadline every case first gets a short attempt. Those that need more then share what is
//! left, round after round. An attempt goes on where the last one stopped, through the cache.

use std::collections::VecDeque;
use std::time::Duration;

/// Most of a reduction comes early.
const LONGEST_FIRST_TURN: Duration = Duration::from_secs(300);
/// Less than this is spent before the search begins.
const SHORTEST_FIRST_TURN: Duration = Duration::from_secs(5);
/// Each case keeps contexts on its card, at half a gigabyte each.
const CASES_PER_CARD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket {
    pub case: usize,
    /// How long its last attempt took, if it has had one.
    pub last_attempt: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct Grant {
    pub case: usize,
    pub threads: usize,
    pub time: Option<Duration>,
}

pub struct Schedule {
    cores: usize,
    /// How many cases run at once.
    pub seats: usize,
    waiting: VecDeque<Ticket>,
}

impl Schedule {
    pub fn new(cores: usize, cards: usize, mut tickets: Vec<Ticket>) -> Self {
        // Two at least, so that one case that hangs does not stop the batch.
        let seats = (cores / 2).max(2).min(cores);
        let seats = if cards == 0 { seats } else { seats.min(cards * CASES_PER_CARD) };
        tickets.sort_by_key(|ticket| ticket.last_attempt.is_some());
        Self { cores, seats, waiting: tickets.into() }
    }

    pub fn push(&mut self, ticket: Ticket) {
        self.waiting.push_back(ticket);
    }

    /// `left` is the time until the deadline. A case that it is too short for is dropped.
    pub fn next(&mut self, running: usize, left: Option<Duration>) -> Option<Grant> {
        loop {
            let unfinished = self.waiting.len() + running;
            let Ticket { case, last_attempt } = self.waiting.pop_front()?;
            let threads = self.cores.div_ceil(self.seats.min(unfinished));
            let Some(left) = left else { return Some(Grant { case, threads, time: None }) };
            let share = left.div_f64((unfinished as f64 / self.seats as f64).max(1.0));
            let time = match last_attempt {
                None if unfinished <= self.seats => left,
                None => (share / 2).clamp(SHORTEST_FIRST_TURN, LONGEST_FIRST_TURN).min(left),
                // It would end before it had caught up with itself.
                Some(last) if left < last / 2 => continue,
                Some(last) => share.max(last / 2),
            };
            if !time.is_zero() {
                return Some(Grant { case, threads, time: Some(time) });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn fresh(count: usize) -> Vec<Ticket> {
        (0..count).map(|case| Ticket { case, last_attempt: None }).collect()
    }

    #[test]
    fn every_case_has_an_attempt_before_any_has_two_and_the_night_is_used() {
        let (mut schedule, mut left) = (Schedule::new(1, 0, fresh(200)), 480 * MINUTE);
        let mut order = Vec::new();
        while let Some(Grant { case, time, .. }) = schedule.next(0, Some(left)) {
            order.push(case);
            left -= time.unwrap();
            schedule.push(Ticket { case, last_attempt: time });
        }
        assert!(order[..400].iter().copied().eq((0..200).chain(0..200)));
        assert!(left < 2 * MINUTE);
    }

    #[test]
    fn after_a_restart_those_that_have_had_no_attempt_come_first() {
        let mut tickets = fresh(2);
        tickets[0].last_attempt = Some(MINUTE);
        assert_eq!(Schedule::new(1, 0, tickets).next(0, None).unwrap().case, 1);
    }

    #[test]
    fn few_cases_get_all_the_cores_and_all_the_time() {
        let grant = Schedule::new(16, 1, fresh(2)).next(0, Some(60 * MINUTE));
        assert_eq!(grant, Some(Grant { case: 0, threads: 8, time: Some(60 * MINUTE) }));
        assert_eq!([0, 1, 8].map(|cards| Schedule::new(16, cards, fresh(99)).seats), [8, 4, 8]);
    }
}
