//! Finds out whether a result depends on the thread schedule, by running the plan again under other schedules.

use super::check::{Checker, Contest, Value};
use super::machine::{Machine, Schedule};
use super::program::SiteId;
use super::results::Rescheduled;
use crate::findings::Kind;
use crate::ptx::launch::{Image, Outcome};
use crate::support::process;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Another schedule may poll for longer. One that takes more than this is given up.
const SLOWDOWN: u64 = 8;

const SPARE_STEPS: u64 = 1 << 24;

const WORTH_THREADS: u64 = 1 << 22;

/// A run of up to this many steps is checked under a second schedule too.
const SHORT_RUN: u64 = 1 << 24;

enum Ending {
    Alike,
    Otherwise { buffers: Vec<Image>, has_read_otherwise: bool },
    Unfinished,
}

/// An unchecked run under another schedule.
pub struct Rival {
    schedule: Schedule,
    outcome: Outcome,
    steps: u64,
    volatile_reads: u64,
    has_signalled: bool,
}

impl Rival {
    fn run(schedule: Schedule, mut machine: Machine<u64>) -> Self {
        let outcome = machine.run();
        let Machine { steps, volatile_reads, has_signalled, .. } = machine;
        Self { schedule, outcome, steps, volatile_reads, has_signalled }
    }

    /// Whether a run with this budget would end as this one did.
    fn stands_for(&self, schedule: Schedule, budget: u64) -> bool {
        let has_finished = matches!(self.outcome, Outcome::Finished { .. });
        self.schedule == schedule && has_finished && self.steps <= budget
    }
}

fn budget_after(steps: u64) -> u64 {
    steps.saturating_mul(SLOWDOWN).saturating_add(SPARE_STEPS)
}

/// Those that what `first` has seen so far calls for.
fn needed_by(first: &Machine<Value>) -> Vec<Schedule> {
    match first.checker.contest {
        _ if first.checker.report.has_race() => Vec::new(),
        Contest { volatile: Some(_), .. } if first.has_signalled && first.steps <= SHORT_RUN => {
            vec![
                Schedule::Backwards,
                Schedule::Interleaved,
                Schedule::Forwards,
                Schedule::Overtaking,
            ]
        }
        // Only volatile accesses tell `Forwards` from the first schedule.
        Contest { volatile: Some(_), .. } => {
            vec![Schedule::Backwards, Schedule::Interleaved, Schedule::Forwards]
        }
        Contest { atomic: Some(_), .. } => vec![Schedule::Backwards, Schedule::Interleaved],
        // With nothing contested, every order that the program allows gives the same result.
        _ => Vec::new(),
    }
}

/// Runs `first`. While its blocks leave the other cores idle, its rivals run there.
pub fn run_with_early_rivals(first: &mut Machine<Value>) -> (Outcome, Vec<Rival>) {
    let called_off = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut running = Vec::new();
        let outcome = first.run_telling(&mut |first, steps| {
            if running.is_empty() && rayon::current_num_threads() > 1 {
                running.extend(needed_by(first).into_iter().map(|schedule| {
                    let rival = first.rival(schedule, budget_after(steps));
                    process::begin(scope, move || Rival::run(schedule, rival().unless(called_off)))
                }));
            }
        });
        let has_finished = matches!(outcome, Outcome::Finished { .. });
        called_off.store(!has_finished || needed_by(first).is_empty(), Relaxed);
        (outcome, running.into_iter().map(|wait| wait()).collect())
    })
}

/// Checks again what `first` has left open, and gives it the races found. False if such a run did not end.
fn check_again(first: &mut Machine<Value>) -> bool {
    let suspects = std::mem::take(&mut first.checker.suspect_pages);
    let mut has_ended = true;
    for schedule in [Schedule::Lockstep, Schedule::Backwards, Schedule::Interleaved] {
        let is_needed = match schedule {
            Schedule::Interleaved => first.checker.handovers.has_suspects(),
            _ if first.checker.report.has_race() => false,
            Schedule::Lockstep => !suspects.is_empty(),
            // Who takes a lock first decides whose fences are needed.
            _ => !needed_by(first).is_empty() && first.steps <= SHORT_RUN,
        };
        if is_needed {
            let mut again: Machine<Value> = first.rival(schedule, budget_after(first.steps))();
            again.checker.watched_pages = suspects.clone();
            has_ended &= matches!(again.run(), Outcome::Finished { .. });
            first.checker.take_races(again.checker.harvest());
        }
    }
    first.checker.report_handovers();
    has_ended
}

/// `first` gave `result`. Adds a finding if another schedule gives other bytes.
/// `None` if the time ran out.
pub fn compare(
    first: &mut Machine<Value>,
    result: &[Image],
    mut early: Vec<Rival>,
) -> Option<Rescheduled> {
    let Contest { volatile, atomic, early_read, polled, .. } = first.checker.contest;
    let mut others = Rescheduled { lacks_an_end: !check_again(first), ..Rescheduled::default() };
    let schedules = needed_by(first);
    let Some(contested) = atomic.or(volatile).filter(|_| !schedules.is_empty()) else {
        return (!others.lacks_an_end || !first.is_late()).then_some(others);
    };
    let (budget, first_reads) = (budget_after(first.steps), first.volatile_reads);
    let ending_of = |rival: Rival| {
        let Outcome::Finished { mut buffers, .. } = rival.outcome else {
            return Ending::Unfinished;
        };
        for (other, own) in buffers.iter_mut().zip(result) {
            take_unwritten(other, own);
        }
        if buffers == result || (rival.schedule == Schedule::Overtaking && !rival.has_signalled) {
            return Ending::Alike;
        }
        Ending::Otherwise { buffers, has_read_otherwise: rival.volatile_reads != first_reads }
    };
    let mut run_under = |schedule| {
        let known = early.extract_if(.., |it| it.stands_for(schedule, budget)).next();
        let machine = first.rival(schedule, budget);
        move || ending_of(known.unwrap_or_else(|| Rival::run(schedule, machine())))
    };
    let runs = schedules.into_iter().map(&mut run_under);
    let endings: Vec<_> = if first.steps < WORTH_THREADS || rayon::current_num_threads() == 1 {
        runs.map(|run| run()).collect()
    } else {
        process::on_own_threads(runs)
    };
    let mut reads_differ = false;
    for ending in endings {
        match ending {
            Ending::Alike => {}
            Ending::Otherwise { buffers, has_read_otherwise } => {
                reads_differ |= has_read_otherwise;
                if !others.results.contains(&buffers) {
                    others.results.push(buffers);
                }
            }
            Ending::Unfinished => others.lacks_an_end = true,
        }
    }
    // The order of the atomics is all one, so what this changes is a read that came too early.
    if let Some(sites) = early_read.filter(|_| others.results.is_empty() && !polled) {
        match run_under(Schedule::Overtaking)() {
            Ending::Otherwise { buffers, has_read_otherwise: true } => {
                first.checker.report.add(Kind::ScheduleDependent, sites, |_| {
                    "a block signals that it is done before all of its threads are, so another can read \
                     a total before they have added to it; a barrier is missing before the signal"
                        .into()
                });
                return Some(Rescheduled { results: vec![buffers], ..others });
            }
            Ending::Unfinished => others.lacks_an_end = true,
            _ => {}
        }
    }
    if !others.results.is_empty() {
        match culprits(&first.checker, result, &others.results, reads_differ) {
            Some(sites) => first.checker.report.add(Kind::ScheduleDependent, sites, |_| {
                "the result depends on the order of a volatile or plain access and another, which nothing orders".into()
            }),
            None => first.checker.report.add(Kind::AtomicOrder, contested, |_| {
                "the result depends on the order in which threads reach an atomic or a flag".into()
            }),
        }
    }
    (!first.is_late()).then_some(others)
}

/// The two accesses that are to blame for the `others` results, unless those may come from a sound
/// protocol, such as tickets or a lock.
fn culprits(
    checker: &Checker,
    result: &[Image],
    others: &[Vec<Image>],
    reads_differ: bool,
) -> Option<[SiteId; 2]> {
    let overwritten = checker.overwrites.iter().find(|&(&(buffer, offset), &(size, _))| {
        let bytes =
            |images: &[Image]| Some(images.get(buffer)?.bytes.get(offset..offset + size)?.to_vec());
        others.iter().any(|other| bytes(other) != bytes(result))
    });
    let Contest { volatile, atomic, beside_atomic, has_tickets, polled, .. } = checker.contest;
    let unsound = volatile
        .filter(|_| atomic.is_none() || reads_differ)
        .or(beside_atomic.filter(|_| !has_tickets));
    unsound.filter(|_| !polled).or(overwritten.map(|(_, &(_, sites))| sites))
}

/// Makes `other` agree with `own` wherever that holds no defined value.
fn take_unwritten(other: &mut Image, own: &Image) {
    for range in &own.unwritten {
        std::sync::Arc::make_mut(&mut other.bytes)[range.clone()]
            .copy_from_slice(&own.bytes[range.clone()]);
    }
    other.unwritten.clone_from(&own.unwritten);
}
