//! Finds races between stream operations that nothing orders, and between them and the host.

use super::backend::{Backend, RacingLaunch};
use super::operation::StreamOperation;
use crate::emulator::interpreter::launch_races::{self, RacingAccess, conflicts};
use crate::findings::{Finding, Kind};
use crate::launches::streams::{Epoch, Stream, Streams};
use crate::support::cache::Key;
use indexmap::IndexMap;
use std::collections::{HashSet, VecDeque};

/// Past either limit, a stream's oldest operations are dropped, and no longer checked against later ones.
const MAX_UNFINISHED: usize = 1024;
const MAX_UNFINISHED_BYTES: usize = 256 << 20;

struct UnfinishedOperation {
    operation: StreamOperation,
    epoch: Epoch,
    /// The number of the first operation in the same stream that may still run when this one
    /// begins.
    overlaps_from: u64,
    bytes: usize,
}

/// The operations of one stream that the host has not waited for.
#[derive(Default)]
struct Queue {
    /// The oldest first.
    operations: VecDeque<UnfinishedOperation>,
    bytes: usize,
    /// The latest operation that was dropped while unfinished.
    dropped: Option<Epoch>,
}

pub struct RaceDetector<'a> {
    backend: &'a dyn Backend,
    pub streams: Streams,
    queues: IndexMap<Stream, Queue>,
    /// The call stacks of the pairs that have been reported.
    reported: HashSet<[Key; 2]>,
    /// A race may have been missed, because an operation was dropped or has no footprint.
    pub has_unchecked_overlap: bool,
}

impl Queue {
    fn pop_oldest(&mut self) -> Option<Epoch> {
        let oldest = self.operations.pop_front()?;
        self.bytes -= oldest.bytes;
        Some(oldest.epoch)
    }
}

impl<'a> RaceDetector<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        let (streams, queues, reported, has_unchecked_overlap) = Default::default();
        Self { backend, streams, queues, reported, has_unchecked_overlap }
    }

    fn forget_finished(&mut self) {
        let host = &self.streams.host;
        self.queues.retain(|_, queue| {
            while queue.operations.front().is_some_and(|oldest| host.covers(oldest.epoch)) {
                queue.pop_oldest();
            }
            !queue.operations.is_empty()
        });
    }

    /// The operations that the host has not waited for.
    pub fn unfinished(&mut self) -> impl Iterator<Item = &StreamOperation> {
        self.forget_finished();
        self.queues.values().flat_map(|queue| &queue.operations).map(|it| &it.operation)
    }

    /// Adds `operation` to `stream`, and returns its first new race with an earlier operation. A
    /// dependent launch may overlap the kernel before it. If both are launches, it returns those too.
    pub fn add(
        &mut self,
        stream: Stream,
        operation: StreamOperation,
        is_dependent: bool,
    ) -> Option<(Finding, Option<[RacingLaunch; 2]>)> {
        self.forget_finished();
        let ordered_by_others = is_dependent.then(|| self.streams.ordered_by_others(stream));
        let (epoch, before) = self.streams.enqueue(stream);
        let overlaps_from = if is_dependent { self.overlaps_from(epoch) } else { epoch.number };
        let mut suspects = Vec::new();
        for queue in self.queues.values() {
            self.has_unchecked_overlap |= queue.dropped.is_some_and(|it| !before.covers(it));
            let kind_of = |earlier: Epoch| {
                let overlaps = earlier.stream == stream
                    && earlier.number >= overlaps_from
                    && ordered_by_others.as_ref().is_some_and(|it| !it.covers(earlier));
                match before.covers(earlier) {
                    false => Some(Kind::StreamRace),
                    true => overlaps.then_some(Kind::UnawaitedLaunch),
                }
            };
            let unordered = queue
                .operations
                .iter()
                .rev()
                .map_while(|it| Some((kind_of(it.epoch)?, &it.operation)));
            suspects.extend(unordered.filter(|(_, earlier)| earlier.may_conflict_with(&operation)));
        }
        let mut race = None;
        for (kind, earlier) in suspects.into_iter().rev() {
            let pair = [earlier, &operation].map(|it| it.caller.stack());
            if self.reported.contains(&pair) {
                continue;
            }
            let footprints = earlier.placed().zip(operation.placed());
            self.has_unchecked_overlap |= footprints.is_none();
            if let Some(accesses) =
                footprints.and_then(|(first, later)| first.find_race(later, kind))
            {
                let launches = earlier.as_racing_launch().zip(operation.as_racing_launch());
                race = Some((
                    self.finding(kind, [earlier, &operation], accesses),
                    launches.map(Into::into),
                ));
                self.reported.insert(pair);
                break;
            }
        }
        self.push(UnfinishedOperation {
            bytes: operation.record().map_or(0, |it| it.bytes()),
            operation,
            epoch,
            overlaps_from,
        });
        race
    }

    fn push(&mut self, operation: UnfinishedOperation) {
        let queue = self.queues.entry(operation.epoch.stream).or_default();
        queue.bytes += operation.bytes;
        queue.operations.push_back(operation);
        while queue.operations.len() > MAX_UNFINISHED
            || (queue.bytes > MAX_UNFINISHED_BYTES && queue.operations.len() > 1)
        {
            queue.dropped = queue.pop_oldest();
        }
    }

    fn overlaps_from(&self, epoch: Epoch) -> u64 {
        let last = self.queues.get(&epoch.stream).and_then(|queue| queue.operations.back());
        match last
            .filter(|it| it.epoch.number + 1 == epoch.number && it.operation.record().is_some())
        {
            Some(last)
                if last.overlaps_from < last.epoch.number
                    && last.operation.footprint().is_some_and(|it| it.releases_early) =>
            {
                last.overlaps_from
            }
            Some(last) => last.epoch.number,
            None => epoch.number,
        }
    }

    /// Returns the first new race of an access that the host is about to make. Only operations that
    /// `counts` accepts are considered.
    pub fn host_access(
        &mut self,
        host: &StreamOperation,
        counts: impl Fn(&StreamOperation) -> bool,
    ) -> Option<Finding> {
        self.forget_finished();
        let mut race = None;
        for UnfinishedOperation { operation, epoch, .. } in
            self.queues.values().flat_map(|it| &it.operations)
        {
            if !operation.may_conflict_with(host) || !counts(operation) {
                continue;
            }
            self.has_unchecked_overlap |= operation.footprint().is_none();
            let footprints = operation.placed().zip(host.placed());
            let Some(accesses) =
                footprints.and_then(|(own, host)| own.find_conflict(host, conflicts))
            else {
                continue;
            };
            if accesses[0].how.is_strong {
                // The host polls a flag that the kernel sets, which counts as waiting for the stream.
                self.streams.await_stream(epoch.stream);
                return None;
            }
            race.get_or_insert((operation, accesses));
        }
        let (operation, accesses) = race?;
        let is_new = self.reported.insert([operation, host].map(|it| it.caller.stack()));
        is_new.then(|| self.finding(Kind::StreamRace, [operation, host], accesses))
    }

    fn finding(
        &self,
        kind: Kind,
        operations: [&StreamOperation; 2],
        accesses: [RacingAccess; 2],
    ) -> Finding {
        let named = operations.iter().zip(&accesses).find_map(|(operation, access)| {
            let record = operation.record()?;
            let name = self.backend.buffer_name(record.source, &record.plan(), access.buffer)?;
            Some(access.byte_of(&name))
        });
        let mut sites = Vec::new();
        for (operation, access) in operations.iter().zip(&accesses) {
            let record = operation.record();
            let on_device = record.zip(access.site.clone());
            sites.extend(on_device.map(|(record, site)| self.backend.locate(record.source, site)));
            if kind == Kind::StreamRace {
                sites.extend(
                    self.backend.host_lines().site(&operation.caller, record.map(|it| it.kernel())),
                );
            }
        }
        let (names, memory) =
            (operations.map(|it| &it.name[..]), named.unwrap_or("some memory".into()));
        let detail = launch_races::describe(kind, names, &accesses, &memory);
        Finding { kind, detail, sites, restrict_id: None }
    }
}
