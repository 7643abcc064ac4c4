//! Finds out whether a result depends on the schedule, by running under others.

use super::check::{Contest, Value};
use super::machine::{Machine, Schedule};
use crate::execution::{Image, Kind, Outcome};

/// Another schedule may poll for longer. One that takes more than this is given up.
const SLOWDOWN: u64 = 8;
const SPARE_STEPS: u64 = 1 << 24;
const WORTH_THREADS: u64 = 1 << 22;

/// What came of the other schedules.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Rescheduled {
    /// The final buffers, where they held other bytes.
    pub results: Vec<Vec<Image>>,
    /// One of them faulted, or was given up.
    pub lacks_an_end: bool,
}

enum Ending {
    Alike,
    Otherwise { buffers: Vec<Image>, has_read_otherwise: bool },
    Unfinished,
}

/// `first` gave `result`. Adds a finding if another schedule gives other bytes.
/// `None` if the time ran out.
pub fn compare(first: &mut Machine<Value>, result: &[Image]) -> Option<Rescheduled> {
    let Contest { volatile, atomic, early_read, polled } = first.checker.contest;
    // With nothing contested, every order that the program allows gives the same result.
    let Some(contested) = atomic.or(volatile) else { return Some(Rescheduled::default()) };
    let budget = first.steps.saturating_mul(SLOWDOWN).saturating_add(SPARE_STEPS);
    // Only volatile accesses tell `Forwards` from the first schedule.
    let forwards = volatile.map(|_| Schedule::Forwards);
    let first_reads = first.volatile_reads;
    let ending_of = |schedule, mut machine: Machine<u64>| {
        let Outcome::Finished { mut buffers, .. } = machine.run() else {
            return Ending::Unfinished;
        };
        for (other, own) in buffers.iter_mut().zip(result) {
            take_unwritten(other, own);
        }
        if buffers == result || (schedule == Schedule::Overtaking && !machine.has_signalled) {
            return Ending::Alike;
        }
        Ending::Otherwise { buffers, has_read_otherwise: machine.volatile_reads != first_reads }
    };
    let schedules = [Schedule::Backwards, Schedule::Interleaved].into_iter().chain(forwards);
    let run_under = |schedule| {
        let rival = first.rival(schedule, budget);
        move || ending_of(schedule, rival())
    };
    let runs = schedules.map(run_under);
    let endings: Vec<_> = if first.steps < WORTH_THREADS || rayon::current_num_threads() == 1 {
        runs.map(|run| run()).collect()
    } else {
        crate::process::on_own_threads(runs)
    };
    let (mut others, mut reads_differ) = (Rescheduled::default(), false);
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
    let report = &mut first.checker.report;
    match volatile {
        _ if others.results.is_empty() => {}
        Some(sites) if !polled && (atomic.is_none() || reads_differ) => {
            report.add(Kind::ScheduleDependent, sites, |_| {
                "the result depends on the order of volatile accesses that nothing orders".into()
            });
        }
        _ => report.add(Kind::AtomicOrder, contested, |_| {
            "the result depends on the order in which threads reach an atomic or a flag".into()
        }),
    }
    (!first.is_late()).then_some(others)
}

/// Makes `other` agree with `own` wherever that holds no defined value.
fn take_unwritten(other: &mut Image, own: &Image) {
    for range in &own.unwritten {
        std::sync::Arc::make_mut(&mut other.bytes)[range.clone()]
            .copy_from_slice(&own.bytes[range.clone()]);
    }
    other.unwritten.clone_from(&own.unwritten);
}
