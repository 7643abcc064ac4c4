//! Finds out whether a result depends on the thread schedule, by running the plan again under other
//! schedules.

use super::check::{Checker, Contention, Value};
use super::machine::{Contents, ExecResult, Machine, Region, Schedule, Word};
use super::program::SiteId;
use super::results::Rescheduled;
use crate::findings::Kind;
use crate::ptx::launch::Image;
use crate::support::process;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Another schedule may poll for longer. A run that is slower by more than this factor is
/// abandoned.
const MAX_SLOWDOWN: u64 = 8;

const SPARE_STEPS: u64 = 1 << 24;

const MIN_STEPS_FOR_THREADS: u64 = 1 << 22;

/// A run of up to this many steps is checked under a second schedule too.
const MAX_RECHECKED_STEPS: u64 = 1 << 24;

enum RunComparison {
    Same,
    Different { buffers: Vec<Image>, has_different_reads: bool },
    Unfinished,
}

/// An unchecked run under another schedule.
pub struct OtherRun {
    schedule: Schedule,
    /// The size and final contents of each global object, or `None` if the run did not finish.
    globals: Option<Vec<(usize, Contents<u64>)>>,
    steps: u64,
    volatile_reads: u64,
    has_signalled: bool,
}

impl OtherRun {
    fn run(schedule: Schedule, mut machine: Machine<u64>) -> Self {
        let has_finished = machine.execute(&mut |_, _| {}).is_ok();
        let Machine { globals, steps, volatile_reads, has_signalled, .. } = machine;
        Self {
            schedule,
            globals: has_finished
                .then(|| globals.into_iter().map(|it| (it.size, it.contents)).collect()),
            steps,
            volatile_reads,
            has_signalled,
        }
    }

    /// Whether a run with this budget would end as this one did.
    fn can_replace(&self, schedule: Schedule, budget: u64) -> bool {
        self.schedule == schedule && self.globals.is_some() && self.steps <= budget
    }

    fn compare_with(self, first: &Machine<Value>) -> RunComparison {
        let Some(globals) = self.globals else { return RunComparison::Unfinished };
        let globals = Vec::from_iter(
            globals.into_iter().map(|(size, contents)| Region::holding(size, contents)),
        );
        let mut pairs = first.globals.iter().zip(&globals).take(first.buffer_ranges.len());
        if pairs.all(|(own, other)| own.agrees_with(other))
            || (self.schedule == Schedule::Overtaking && !self.has_signalled)
        {
            return RunComparison::Same;
        }
        let mut buffers = images(&globals, first);
        for (other, own) in buffers.iter_mut().zip(images(&first.globals, first)) {
            copy_unwritten(other, &own);
        }
        let has_different_reads = self.volatile_reads != first.volatile_reads;
        RunComparison::Different { buffers, has_different_reads }
    }
}

/// The contents of the plan's buffers.
fn images<W: Word>(globals: &[Region<W>], first: &Machine<Value>) -> Vec<Image> {
    let ranges = &first.buffer_ranges;
    globals[..ranges.len()].iter().map(|region| region.image(ranges, |_| {})).collect()
}

pub fn budget_after(steps: u64) -> u64 {
    steps.saturating_mul(MAX_SLOWDOWN).saturating_add(SPARE_STEPS)
}

/// Returns the other schedules that are worth running, given the contention that `first` has seen
/// so far.
fn schedules_to_try(first: &Machine<Value>) -> Vec<Schedule> {
    match first.checker.contention {
        _ if first.checker.report.has_race() => Vec::new(),
        Contention { volatile: Some(_), .. }
            if first.has_signalled && first.steps <= MAX_RECHECKED_STEPS =>
        {
            vec![
                Schedule::Backwards,
                Schedule::Interleaved,
                Schedule::Forwards,
                Schedule::Overtaking,
            ]
        }
        // `Forwards` differs from the first schedule only in volatile accesses.
        Contention { volatile: Some(_), .. } => {
            vec![Schedule::Backwards, Schedule::Interleaved, Schedule::Forwards]
        }
        Contention { atomic: Some(_), .. } => vec![Schedule::Backwards, Schedule::Interleaved],
        // With no contention, every order that the program allows gives the same result.
        _ => Vec::new(),
    }
}

/// Runs `first`. If it leaves other cores idle, the other schedules start on them early.
pub fn run_with_other_schedules(first: &mut Machine<Value>) -> (ExecResult<()>, Vec<OtherRun>) {
    let abort_flag = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut running = Vec::new();
        let ended = first.execute(&mut |first, steps| {
            if running.is_empty() && rayon::current_num_threads() > 1 {
                running.extend(schedules_to_try(first).into_iter().map(|schedule| {
                    let other_run = first.machine_with_schedule(schedule, budget_after(steps));
                    process::begin(scope, move || {
                        OtherRun::run(schedule, other_run().with_abort_flag(abort_flag))
                    })
                }));
            }
        });
        abort_flag.store(ended.is_err() || schedules_to_try(first).is_empty(), Relaxed);
        (ended, running.into_iter().map(|wait| wait()).collect())
    })
}

/// Repeats the checked run where `first` was inconclusive, and adds the races found to `first`.
/// Returns false if one of these runs did not finish.
fn check_again(first: &mut Machine<Value>) -> bool {
    let suspects = std::mem::take(&mut first.checker.suspect_pages);
    let mut has_ended = true;
    for schedule in [Schedule::Lockstep, Schedule::Backwards, Schedule::Interleaved] {
        let is_needed = match schedule {
            Schedule::Interleaved => first.checker.publications.has_suspects(),
            _ if first.checker.report.has_race() => false,
            Schedule::Lockstep => !suspects.is_empty(),
            // The order in which threads take a lock decides which fences are needed.
            _ => {
                (first.checker.contention.has_acquired || !schedules_to_try(first).is_empty())
                    && first.steps <= MAX_RECHECKED_STEPS
            }
        };
        if is_needed {
            let mut again: Machine<Value> =
                first.machine_with_schedule(schedule, budget_after(first.steps))();
            again.checker.watched_pages = suspects.clone();
            has_ended &= again.execute(&mut |_, _| {}).is_ok();
            first.checker.merge_races(again.checker.into_results());
        }
    }
    first.checker.report_publications();
    has_ended
}

/// Adds a finding if another schedule's result differs from that of `first`.
/// Returns `None` if the time ran out.
pub fn compare(first: &mut Machine<Value>, mut early: Vec<OtherRun>) -> Option<Rescheduled> {
    let Contention { volatile, atomic, early_read, polled, .. } = first.checker.contention;
    let mut others =
        Rescheduled { has_unfinished_run: !check_again(first), ..Rescheduled::default() };
    let schedules = schedules_to_try(first);
    let Some(contended) = atomic.or(volatile).filter(|_| !schedules.is_empty()) else {
        return (!others.has_unfinished_run || !first.should_stop()).then_some(others);
    };
    let budget = budget_after(first.steps);
    let mut run_under = |schedule| {
        let known = early.extract_if(.., |it| it.can_replace(schedule, budget)).next();
        let machine = first.machine_with_schedule(schedule, budget);
        move || known.unwrap_or_else(|| OtherRun::run(schedule, machine()))
    };
    let runs = schedules.into_iter().map(&mut run_under);
    let runs: Vec<_> = if first.steps < MIN_STEPS_FOR_THREADS || rayon::current_num_threads() == 1 {
        runs.map(|run| run()).collect()
    } else {
        process::on_own_threads(runs)
    };
    let mut reads_differ = false;
    for run in runs {
        match run.compare_with(first) {
            RunComparison::Same => {}
            RunComparison::Different { buffers, has_different_reads } => {
                reads_differ |= has_different_reads;
                if !others.results.contains(&buffers) {
                    others.results.push(buffers);
                }
            }
            RunComparison::Unfinished => others.has_unfinished_run = true,
        }
    }
    // The order of the atomics makes no difference, so any change under this schedule comes from a
    // read that happens too early.
    if let Some(sites) = early_read.filter(|_| others.results.is_empty() && !polled) {
        match run_under(Schedule::Overtaking)().compare_with(first) {
            RunComparison::Different { buffers, has_different_reads: true } => {
                first.checker.report.add(Kind::ScheduleDependent, sites, |_| {
                    "a block signals that it is done before all of its threads are, so another can read \
                     a total before they have added to it; a barrier is missing before the signal"
                        .into()
                });
                return Some(Rescheduled { results: vec![buffers], ..others });
            }
            RunComparison::Unfinished => others.has_unfinished_run = true,
            _ => {}
        }
    }
    if !others.results.is_empty() {
        let result = images(&first.globals, first);
        match responsible_accesses(&first.checker, &result, &others.results, reads_differ) {
            Some(sites) => first.checker.report.add(Kind::ScheduleDependent, sites, |_| {
                "the result depends on the order of a volatile or plain access and another, which nothing orders".into()
            }),
            None => first.checker.report.add(Kind::AtomicOrder, contended, |_| {
                "the result depends on the order in which threads reach an atomic or a flag".into()
            }),
        }
    }
    (!first.should_stop()).then_some(others)
}

/// Returns the two accesses that cause the differing results in `others`, unless a correct
/// protocol, such as tickets or a lock, may explain them.
fn responsible_accesses(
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
    let Contention {
        volatile, atomic, mixed_with_atomic, has_order_sensitive_atomic, polled, ..
    } = checker.contention;
    let unsound = volatile
        .filter(|_| atomic.is_none() || reads_differ)
        .or(mixed_with_atomic.filter(|_| !has_order_sensitive_atomic));
    unsound.filter(|_| !polled).or(overwritten.map(|(_, &(_, sites))| sites))
}

/// Copies the undefined bytes of `own` into `other`, so that a comparison ignores them.
fn copy_unwritten(other: &mut Image, own: &Image) {
    for range in &own.unwritten {
        std::sync::Arc::make_mut(&mut other.bytes)[range.clone()]
            .copy_from_slice(&own.bytes[range.clone()]);
    }
    other.unwritten.clone_from(&own.unwritten);
}
