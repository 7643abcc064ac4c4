//! Runs several cases at once until all are done, time is up, or the batch is interrupted.

use super::attempt::{Attempt, AttemptOptions};
use super::fingerprint::{self, ToolkitCache};
use super::folder::{BatchFolder, Shard};
use super::manifest::BatchCase;
use super::progress::BatchProgress;
use super::record::{CaseRecord, CaseStatus};
use super::schedule::{Assignment, QueuedCase, Scheduler};
use crate::support::cancel::{self, TICK};
use crate::toolchain::executor;
use anyhow::Result;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// The maximum part of the time limit that is reserved for the cases' experiments and reports.
const MAX_RESERVED_TIME: Duration = Duration::from_secs(600);
/// A case is retried once in each run, to tell an invalid case from a transient failure.
const MAX_FAILURES: u32 = 2;

pub struct Runner<'a> {
    pub folder: &'a BatchFolder,
    pub cores: usize,
    pub time_limit: Option<Duration>,
    /// Command-line options for every case, which do not affect its result.
    pub resources: Vec<OsString>,
}

struct CaseState<'a> {
    case: &'a BatchCase,
    record: CaseRecord,
    /// The attempts of this run that ended for another reason than a time limit.
    failures: u32,
}

struct RunningCase {
    index: usize,
    attempt: Attempt,
}

impl CaseState<'_> {
    fn time_left(&self) -> Option<Duration> {
        self.case.time_limit.map(|limit| limit.saturating_sub(self.record.spent))
    }

    fn needs_attempt(&self) -> bool {
        !self.record.status.is_final()
            && self.failures < MAX_FAILURES
            && self.time_left() != Some(Duration::ZERO)
    }
}

impl Runner<'_> {
    pub fn run(&self, cases: &[BatchCase], shard: Shard) -> Result<()> {
        let started = Instant::now();
        let _lock = self.folder.lock(shard)?;
        let gpus = executor::cards().map_or(0, |gpus| gpus.len());
        let mut toolkits = ToolkitCache::default();
        let (mut states, mut queue) = (Vec::new(), Vec::new());
        for (index, case) in shard.select(cases).enumerate() {
            let record = self.load_record(case, &mut toolkits, gpus > 0)?;
            let state = CaseState { case, record, failures: 0 };
            if state.needs_attempt() {
                let last_attempt = state.record.status.ran_out_of_time().then_some(Duration::ZERO);
                queue.push(QueuedCase { case: index, last_attempt });
            }
            states.push(state);
        }
        let done = states.len() - queue.len();
        let mut scheduler = Scheduler::new(self.cores, gpus, queue);
        let progress = BatchProgress::new(states.len(), done, scheduler.slots);
        let mut slots: Vec<Option<RunningCase>> = (0..scheduler.slots).map(|_| None).collect();
        loop {
            let must_stop = cancel::check().is_err()
                || self.time_limit.is_some_and(|limit| started.elapsed() >= limit);
            for (slot, running) in slots.iter_mut().enumerate() {
                let Some(RunningCase { index, mut attempt }) = running.take() else { continue };
                let state = &mut states[index];
                let Some(exit) = attempt.poll(must_stop)? else {
                    progress.show_running(slot, &state.case.name, || attempt.last_log_line());
                    *running = Some(RunningCase { index, attempt });
                    continue;
                };
                let elapsed = attempt.finish(exit, state.case, &mut state.record);
                let has_time_limit = self.time_limit.or(state.case.time_limit).is_some();
                if !(has_time_limit && state.record.status.ran_out_of_time()) {
                    state.failures += 1;
                }
                self.folder.save(state.case, &state.record)?;
                progress.show_ended(slot, &state.case.name, &state.record, !state.needs_attempt());
                if state.needs_attempt() {
                    scheduler.push(QueuedCase { case: index, last_attempt: Some(elapsed) });
                }
            }
            while !must_stop
                && let Some(slot) = slots.iter().position(Option::is_none)
                && let Some(next) =
                    scheduler.next(slots.iter().flatten().count(), self.search_time_left(started))
            {
                let attempt = self.start_attempt(&states[next.case], &next, slot)?;
                slots[slot] = Some(RunningCase { index: next.case, attempt });
            }
            if slots.iter().all(Option::is_none) {
                return cancel::check();
            }
            std::thread::sleep(TICK);
        }
    }

    fn search_time_left(&self, started: Instant) -> Option<Duration> {
        let limit = self.time_limit?;
        let reserved = (limit / 10).min(MAX_RESERVED_TIME);
        Some((limit - reserved).saturating_sub(started.elapsed()))
    }

    /// Returns the record of an earlier run if it is still valid, or else saves a new one.
    fn load_record(
        &self,
        case: &BatchCase,
        toolkits: &mut ToolkitCache,
        has_gpu: bool,
    ) -> Result<CaseRecord> {
        let (input, toolkits) =
            (fingerprint::hash_input(case).to_string(), toolkits.versions(case));
        cancel::check()?;
        let is_valid = |record: &CaseRecord| {
            // A toolkit that this machine lacks does not count as a change of the case.
            let mut versions = record.toolkits.iter().zip(&toolkits);
            let may_show_now = record.status == CaseStatus::NotShown && has_gpu && !record.had_gpu;
            record.input == input
                && versions.all(|(then, now)| now.is_none() || now == then)
                && !may_show_now
        };
        match self.folder.record(case) {
            // The time spent on failed attempts does not count towards the case's limit.
            Some(record) if is_valid(&record) && record.status == CaseStatus::Failed => {
                return Ok(CaseRecord { spent: Duration::ZERO, ..record });
            }
            Some(record) if is_valid(&record) => return Ok(record),
            Some(_) => self.folder.archive_results(case)?,
            None => {}
        }
        let record = CaseRecord { input, toolkits, had_gpu: has_gpu, ..CaseRecord::default() };
        self.folder.save(case, &record).map(|()| record)
    }

    fn start_attempt(&self, state: &CaseState, next: &Assignment, slot: usize) -> Result<Attempt> {
        let options = AttemptOptions {
            threads: next.threads,
            slot,
            time_limit: next.time.into_iter().chain(state.time_left()).min(),
            needs_gpu: state.record.had_gpu,
            resources: &self.resources,
        };
        Attempt::start(state.case, self.folder, &options)
    }
}
