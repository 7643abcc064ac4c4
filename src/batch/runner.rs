//! Keeps the seats filled with cases until all are done, time is up, or it is interrupted.

use super::attempt::{Attempt, Terms};
use super::display::Display;
use super::record::{Record, Status};
use super::schedule::{Grant, Schedule, Ticket};
use super::{Entry, Folder, Shard, stamp};
use crate::support::cancel::{self, TICK};
use crate::toolchain::executor;
use anyhow::Result;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// The most that is kept back from the searches, for their experiments and reports.
const LONGEST_WIND_DOWN: Duration = Duration::from_secs(600);
/// In one run. The second tells a broken case from a moment's trouble.
const MOST_MISHAPS: u32 = 2;

pub struct Runner<'a> {
    pub folder: &'a Folder,
    pub cores: usize,
    pub time_limit: Option<Duration>,
    /// Options for every case, of those that do not bear on its result.
    pub resources: Vec<OsString>,
}

struct Case<'a> {
    entry: &'a Entry,
    record: Record,
    mishaps: u32,
}

impl Case<'_> {
    fn time_left(&self) -> Option<Duration> {
        self.entry.time_limit.map(|limit| limit.saturating_sub(self.record.spent))
    }

    fn wants_an_attempt(&self) -> bool {
        !self.record.status.is_final()
            && self.mishaps < MOST_MISHAPS
            && self.time_left() != Some(Duration::ZERO)
    }
}

impl Runner<'_> {
    pub fn run(&self, entries: &[Entry], shard: Shard) -> Result<()> {
        let began = Instant::now();
        let _lock = self.folder.lock(shard)?;
        let cards = executor::cards().map_or(0, |cards| cards.len());
        let mut toolkits = stamp::Toolkits::default();
        let recall = |entry| {
            Ok(Case { entry, record: self.recall(entry, &mut toolkits, cards > 0)?, mishaps: 0 })
        };
        let mut cases: Vec<_> = shard.of(entries).map(recall).collect::<Result<_>>()?;
        let tickets = cases.iter().enumerate().filter(|(_, case)| case.wants_an_attempt());
        let ticket = |(index, case): (usize, &Case)| {
            let has_had_one = matches!(case.record.status, Status::Partial | Status::TimedOut);
            Ticket { case: index, last_attempt: has_had_one.then_some(Duration::ZERO) }
        };
        let tickets: Vec<_> = tickets.map(ticket).collect();
        let (done, mut schedule) =
            (cases.len() - tickets.len(), Schedule::new(self.cores, cards, tickets));
        let display = Display::new(cases.len(), done, schedule.seats);
        let mut seats: Vec<Option<(usize, Attempt)>> = (0..schedule.seats).map(|_| None).collect();
        loop {
            let must_stop = cancel::check().is_err()
                || self.time_limit.is_some_and(|limit| began.elapsed() >= limit);
            for (seat, sitter) in seats.iter_mut().enumerate() {
                let Some((index, mut attempt)) = sitter.take() else { continue };
                let case = &mut cases[index];
                let Some(ended) = attempt.poll(must_stop)? else {
                    display.running(seat, &case.entry.name, || attempt.last_words());
                    *sitter = Some((index, attempt));
                    continue;
                };
                let took = attempt.settle(ended, case.entry, &mut case.record);
                let is_timed = self.time_limit.or(case.entry.time_limit).is_some();
                let ran_out = matches!(case.record.status, Status::Partial | Status::TimedOut);
                case.mishaps += u32::from(!(is_timed && ran_out));
                self.folder.save(case.entry, &case.record)?;
                display.ended(seat, &case.entry.name, &case.record, !case.wants_an_attempt());
                if case.wants_an_attempt() {
                    schedule.push(Ticket { case: index, last_attempt: Some(took) });
                }
            }
            while let Some(seat) = seats.iter().position(Option::is_none).filter(|_| !must_stop)
                && let Some(grant) = schedule.next(seats.iter().flatten().count(), self.left(began))
            {
                seats[seat] = Some((grant.case, self.begin(&cases[grant.case], &grant, seat)?));
            }
            if seats.iter().all(Option::is_none) {
                return cancel::check();
            }
            std::thread::sleep(TICK);
        }
    }

    /// The time that is left for searching.
    fn left(&self, began: Instant) -> Option<Duration> {
        let searching = |limit: Duration| limit - (limit / 10).min(LONGEST_WIND_DOWN);
        self.time_limit.map(|limit| searching(limit).saturating_sub(began.elapsed()))
    }

    /// The record of an earlier run, if it still holds, or else a new one.
    fn recall(
        &self,
        entry: &Entry,
        toolkits: &mut stamp::Toolkits,
        has_gpu: bool,
    ) -> Result<Record> {
        let (input, toolkits) = (stamp::of_input(entry).to_string(), toolkits.of(entry));
        cancel::check()?;
        let earlier = self.folder.record(entry);
        let holds = |record: &Record| {
            // A toolkit that is missing on this machine is its trouble, and no change of the case.
            let mut pairs = record.toolkits.iter().zip(&toolkits);
            let may_show_now = record.status == Status::NotShown && has_gpu && !record.had_gpu;
            record.input == input
                && pairs.all(|(then, now)| now.is_none() || now == then)
                && !may_show_now
        };
        match earlier {
            // The time that trouble took is not held against the case.
            Some(record) if holds(&record) && record.status == Status::Failed => {
                return Ok(Record { spent: Duration::ZERO, ..record });
            }
            Some(record) if holds(&record) => return Ok(record),
            Some(_) => self.folder.forget(entry)?,
            None => {}
        }
        let record = Record { input, toolkits, had_gpu: has_gpu, ..Record::default() };
        self.folder.save(entry, &record).map(|()| record)
    }

    fn begin(&self, case: &Case, grant: &Grant, seat: usize) -> Result<Attempt> {
        let terms = Terms {
            threads: grant.threads,
            seat,
            time: grant.time.into_iter().chain(case.time_left()).min(),
            needs_gpu: case.record.had_gpu,
            resources: &self.resources,
        };
        Attempt::begin(case.entry, self.folder, &terms)
    }
}
