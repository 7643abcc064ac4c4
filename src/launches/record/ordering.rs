//! Tells the race detector which stream each operation is in and what waits for what, and works
//! out which pages of host memory must be watched until an operation finishes.

use super::memory::MemoryKind;
use super::operation::StreamOperation;
use super::races::{RaceContext, SubmissionMode};
use super::requests::{CallStack, SyncCall};
use super::runtime::Runtime;
use super::streams::Stream;
use crate::emulator::interpreter::Use;
use crate::findings::Finding;
use crate::launches::error::RecordingError;
use crate::launches::server::MALFORMED_REQUEST;
use anyhow::{Result, ensure};
use rangemap::RangeSet;

fn write(is_silent: bool) -> Use {
    Use { writes: true, is_silent, ..Use::READ }
}

impl Runtime<'_> {
    pub fn synchronise(&mut self, call: SyncCall, stream: Stream, event: u64) {
        let streams = &mut self.races.streams;
        match call {
            SyncCall::AwaitDevice => streams.await_device(),
            SyncCall::AwaitStream => streams.await_stream(stream),
            SyncCall::AwaitEvent => streams.await_event(event),
            SyncCall::RecordEvent => streams.record_event(stream, event),
            SyncCall::WaitForEvent => streams.wait_for_event(stream, event),
        }
    }

    /// Stops the recording at the first of `findings` that is not waived.
    fn stop_at_first(&self, mut findings: Vec<Finding>) -> Result<()> {
        findings.retain(|finding| !(self.is_waived)(finding));
        findings.truncate(1);
        ensure!(findings.is_empty(), RecordingError::HostErrors(findings));
        Ok(())
    }

    pub fn enqueue(&mut self, operation: StreamOperation) -> Result<()> {
        let context = RaceContext { device: &self.device, declarations: &self.declarations };
        let races = self.races.add(operation, context);
        self.stop_at_first(races)
    }

    /// Whether writing `bytes` at `to` would change nothing.
    fn holds(&mut self, to: u64, bytes: &[u8]) -> Result<bool> {
        let current = self.memory.load(to, bytes.len() as u64)?;
        Ok(current.unwritten.is_empty() && *current.bytes == bytes)
    }

    pub fn enqueue_copy(&mut self, to: u64, from: u64, size: u64) -> Result<()> {
        use MemoryKind::{Device, Managed, Pageable};
        let kinds @ [to_kind, from_kind] = [to, from].map(|at| self.memory.kind_at(at));
        // A copy has finished with pageable memory by the time its call returns.
        let mut uses = Vec::new();
        if from_kind != Pageable {
            uses.push((from..from.saturating_add(size), Use::READ));
        }
        if to_kind != Pageable {
            let bytes = self.memory.load(from, size)?.bytes;
            uses.push((to..to.saturating_add(size), write(self.holds(to, &bytes)?)));
        }
        self.enqueue(StreamOperation::on_ranges("a copy", uses))?;
        let is_host_to_host = kinds.iter().all(|kind| !matches!(kind, Device | Managed));
        let is_synchronous = self.races.submission.mode == SubmissionMode::Synchronous;
        self.await_stream_if(
            to_kind == Pageable || is_host_to_host || (is_synchronous && kinds != [Device; 2]),
        );
        Ok(())
    }

    pub fn enqueue_fill(&mut self, to: u64, bytes: &[u8]) -> Result<()> {
        let how = write(self.holds(to, bytes)?);
        self.enqueue(StreamOperation::on_ranges("a fill", [(to..to + bytes.len() as u64, how)]))?;
        self.await_stream_if(
            self.races.submission.mode == SubmissionMode::Synchronous
                && self.memory.kind_at(to) != MemoryKind::Device,
        );
        Ok(())
    }

    /// Only `cudaFreeAsync` can race: `cudaFree` has already waited for the device.
    pub fn enqueue_free(&mut self, start: u64) -> Result<()> {
        match self.memory.at(start).filter(|allocation| allocation.kind == MemoryKind::Device) {
            Some(allocation) if !self.races.ranges_in_use().is_empty() => {
                self.enqueue(StreamOperation::on_ranges(
                    "a `cudaFreeAsync`",
                    [(allocation.region.range.clone(), write(false))],
                ))
            }
            _ => Ok(()),
        }
    }

    fn await_stream_if(&mut self, waits: bool) {
        if waits {
            self.races.streams.await_stream(self.races.submission.stream);
        }
    }

    /// Writes to `list` the ranges of host pages that unfinished operations may use, and returns
    /// the number of ranges.
    pub fn list_watched_pages(&mut self, list: u64, capacity: u64, page_size: u64) -> Result<u64> {
        ensure!(page_size != 0, MALFORMED_REQUEST);
        let mut pages = RangeSet::new();
        for used in self.races.ranges_in_use() {
            let Some(allocation) =
                self.memory.at(used.start).filter(|it| it.kind != MemoryKind::Device)
            else {
                continue;
            };
            // Registered memory shares its first and last page with whatever lies beside it.
            let range = &allocation.region.range;
            let last = if allocation.kind == MemoryKind::Registered {
                range.end / page_size * page_size
            } else {
                u64::MAX
            };
            let start =
                (used.start / page_size * page_size).max(range.start.next_multiple_of(page_size));
            let end = used.end.min(range.end).next_multiple_of(page_size).min(last);
            if start < end {
                pages.insert(start..end);
            }
        }
        let ends = pages.iter().take(capacity as usize).flat_map(|range| [range.start, range.end]);
        let bytes: Vec<_> = ends.flat_map(u64::to_le_bytes).collect();
        self.memory.channel.write(list, &bytes)?;
        Ok(bytes.len() as u64 / 16)
    }

    /// Checks the access that caused a page fault. Returns whether we may have watched that page.
    pub fn check_host_access(
        &mut self,
        address: u64,
        writes: bool,
        callers: CallStack,
        page_size: u64,
    ) -> Result<bool> {
        // A vector load may begin in the unused end of the last page.
        let page_start = address - address.checked_rem(page_size).unwrap_or(0);
        if matches!(self.memory.kind_at(page_start), MemoryKind::Pageable | MemoryKind::Device) {
            return Ok(false);
        }
        let callers = callers.read(&mut self.memory.channel)?;
        let context = RaceContext { device: &self.device, declarations: &self.declarations };
        let races = self.races.host_access(address, writes, callers, context);
        self.stop_at_first(races).map(|()| true)
    }
}
