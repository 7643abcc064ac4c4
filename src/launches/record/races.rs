//! Finds races between stream operations that nothing orders, and between them and the host.

use super::device::Device;
use super::host_lines::HostLines;
use super::operation::{RacingAccess, StreamOperation};
use super::streams::{Epoch, Stream, Streams};
use crate::emulator::interpreter::Use;
use crate::findings::{Finding, Kind};
use crate::launches::describe::{self, Declarations};
use serde::Deserialize;
use std::collections::VecDeque;
use std::ops::Range;

/// Past either limit, the oldest operations are dropped, and no longer checked against later ones.
const MAX_UNFINISHED: usize = 256;
const MAX_UNFINISHED_BYTES: usize = 256 << 20;

/// Numbered as in `kernels/recorder/ordering.h`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum SubmissionMode {
    #[default]
    Asynchronous,
    /// Submitted by a call with no `Async` in its name. Such a call does not always block the host.
    Synchronous,
    /// A programmatic dependent launch, which may begin before the previous kernel has ended.
    Dependent,
}

/// How the program submits its next operation.
#[derive(Default)]
pub struct Submission {
    pub stream: Stream,
    pub mode: SubmissionMode,
    /// Later operations in another stream may run concurrently with this one.
    pub may_overlap: bool,
    pub callers: Vec<u64>,
}

struct UnfinishedOperation {
    operation: StreamOperation,
    epoch: Epoch,
    /// The number of the first operation in the same stream that may still run when this one
    /// begins.
    overlaps_from: u64,
}

pub struct RaceDetector<'a> {
    pub streams: Streams,
    pub submission: Submission,
    /// The operations that the host has not waited for, the oldest first.
    unfinished: VecDeque<UnfinishedOperation>,
    /// For each stream, the latest operation that was dropped while unfinished.
    dropped: Vec<Epoch>,
    /// An operation was not ordered after a dropped one, so a race may have been missed.
    pub has_dropped_unordered: bool,
    pub lines: HostLines<'a>,
}

/// What is needed to compute footprints and to name buffers in a finding.
#[derive(Clone, Copy)]
pub struct RaceContext<'a> {
    pub device: &'a Device<'a>,
    pub declarations: &'a Declarations,
}

/// Whether the order of two accesses to a byte could change what either reads, or its final value.
fn conflicts(first: Use, second: Use) -> bool {
    let changes = !second.is_silent || (!first.is_silent && !second.writes);
    changes && !(first.is_strong && second.is_strong)
}

impl<'a> RaceDetector<'a> {
    pub fn new(lines: HostLines<'a>) -> Self {
        let (streams, submission, unfinished, dropped, has_dropped_unordered) = Default::default();
        Self { streams, submission, unfinished, dropped, has_dropped_unordered, lines }
    }

    fn forget_finished(&mut self) {
        self.unfinished.retain(|it| !self.streams.host.covers(it.epoch));
        let mut bytes: usize = self.unfinished.iter().map(|it| it.operation.buffer_bytes()).sum();
        while self.unfinished.len() > MAX_UNFINISHED
            || (bytes > MAX_UNFINISHED_BYTES && self.unfinished.len() > 1)
        {
            let Some(UnfinishedOperation { operation, epoch, .. }) = self.unfinished.pop_front()
            else {
                break;
            };
            bytes -= operation.buffer_bytes();
            self.dropped.retain(|earlier| earlier.stream != epoch.stream);
            self.dropped.push(epoch);
        }
    }

    /// Adds `operation` to the stream of `submission`, and returns its races with earlier
    /// operations.
    pub fn add(&mut self, mut operation: StreamOperation, context: RaceContext) -> Vec<Finding> {
        self.forget_finished();
        operation.callers.clone_from(&self.submission.callers);
        let (device, ordered_by_others) =
            (context.device, self.streams.ordered_by_others(self.submission.stream));
        let (epoch, before) = self.streams.enqueue(self.submission.stream);
        let overlaps_from = self.overlaps_from(epoch, device);
        self.has_dropped_unordered |= self.dropped.iter().any(|&dropped| !before.covers(dropped));
        let mut races = Vec::new();
        for UnfinishedOperation { operation: earlier, epoch: earlier_epoch, .. } in &self.unfinished
        {
            let (kind, accesses) = if !before.covers(*earlier_epoch) {
                (Kind::StreamRace, earlier.find_conflict(&operation, device, conflicts))
            } else if earlier_epoch.stream == epoch.stream
                && earlier_epoch.number >= overlaps_from
                && !ordered_by_others.covers(*earlier_epoch)
            {
                // A read is complete if the thread made it before it let the dependent launch
                // begin.
                let is_early = |first: Use, second: Use| {
                    conflicts(first, second)
                        && !second.has_waited
                        && (first.writes || first.has_released)
                };
                (Kind::UnawaitedLaunch, earlier.find_conflict(&operation, device, is_early))
            } else {
                continue;
            };
            let accesses = accesses.filter(|_| !is_ordered_by_flag(earlier, &operation, device));
            races.extend(
                accesses
                    .map(|accesses| self.finding(kind, [earlier, &operation], accesses, context)),
            );
        }
        self.unfinished.push_back(UnfinishedOperation { operation, epoch, overlaps_from });
        races
    }

    fn overlaps_from(&self, epoch: Epoch, device: &Device) -> u64 {
        let is_the_last = |it: &&UnfinishedOperation| {
            it.epoch.stream == epoch.stream
                && it.epoch.number + 1 == epoch.number
                && it.operation.plan.is_some()
        };
        match self
            .unfinished
            .iter()
            .find(is_the_last)
            .filter(|_| self.submission.mode == SubmissionMode::Dependent)
        {
            Some(last)
                if last.overlaps_from < last.epoch.number
                    && last.operation.footprint(device).releases_early =>
            {
                last.overlaps_from
            }
            Some(last) => last.epoch.number,
            None => epoch.number,
        }
    }

    /// The memory that unfinished operations may use.
    pub fn ranges_in_use(&mut self) -> Vec<Range<u64>> {
        self.forget_finished();
        self.unfinished.iter().flat_map(|it| it.operation.ranges.clone()).collect()
    }

    /// Returns the races of the host's own code, which is about to access the byte at `address`.
    pub fn host_access(
        &mut self,
        address: u64,
        writes: bool,
        callers: Vec<u64>,
        context: RaceContext,
    ) -> Vec<Finding> {
        self.forget_finished();
        let how = Use { writes, is_silent: !writes, ..Use::READ };
        let mut host = StreamOperation::on_ranges("the host", [(address..address + 1, how)]);
        host.callers = callers;
        let mut races = Vec::new();
        for UnfinishedOperation { operation, epoch, .. } in &self.unfinished {
            let Some(accesses) = operation.find_conflict(&host, context.device, conflicts) else {
                continue;
            };
            if accesses[0].how.is_strong {
                // The host polls a flag that the kernel sets, which counts as waiting for the
                // stream.
                self.streams.await_stream(epoch.stream);
                return Vec::new();
            }
            races.push(self.finding(Kind::StreamRace, [operation, &host], accesses, context));
        }
        races
    }

    fn finding(
        &self,
        kind: Kind,
        operations: [&StreamOperation; 2],
        accesses: [RacingAccess; 2],
        context: RaceContext,
    ) -> Finding {
        let named = operations.iter().zip(&accesses).find_map(|(operation, access)| {
            let (_, names) =
                describe::setup_and_names(operation.plan.as_ref()?, context.declarations).ok()?;
            Some(format!("byte {} of `{}`", access.offset, names.get(access.buffer)?.as_ref()?))
        });
        let mut sites = Vec::new();
        for (operation, access) in operations.iter().zip(&accesses) {
            sites.extend(access.site.clone());
            if kind == Kind::StreamRace {
                let kernel = operation.plan.as_ref().map(|plan| &plan.launches[0].entry[..]);
                sites.extend(self.lines.site(&operation.callers, kernel));
            }
        }
        let [first, second] = [0, 1].map(|at| {
            format!(
                "{} {}",
                operations[at].name,
                if accesses[at].how.writes { "writes" } else { "reads" }
            )
        });
        let reason = match kind {
            Kind::UnawaitedLaunch => "before it has waited for the kernel that it depends on",
            _ => "with no stream, event or wait to order them",
        };
        let memory = named.unwrap_or("some memory".into());
        Finding {
            kind,
            detail: format!("{first} {memory} and {second} it, {reason}"),
            sites,
            restrict_id: None,
        }
    }
}

/// Whether `later` reads a flag that `earlier` sets after a fence, which orders the two kernels.
fn is_ordered_by_flag(earlier: &StreamOperation, later: &StreamOperation, device: &Device) -> bool {
    let is_a_flag = |first: Use, second: Use| first.writes && first.is_strong && second.is_strong;
    earlier.footprint(device).signals && earlier.find_conflict(later, device, is_a_flag).is_some()
}
