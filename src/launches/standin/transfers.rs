//! Handles a process's allocations, frees, copies and fills.

use super::device::Device;
use super::memory::{MemoryKind, Origin, is_on_device};
use super::operation::{StreamOperation, write};
use super::process::{Process, Submission};
use super::rejections::CallKind;
use super::requests::{ALREADY_REGISTERED, NOT_REGISTERED, OUT_OF_MEMORY, Pitched};
use crate::emulator::interpreter::Use;
use crate::launches::callers::Caller;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::Reply;
use crate::ptx::launch::Image;
use crate::ptx::launch::effects::ranges_within;
use crate::ptx::names;
use crate::support::process;
use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use std::ops::Range;

/// No GPU has this much memory, so an allocation of this size fails on all of them.
const LARGER_THAN_ANY_GPU: u64 = 1 << 39;
const STREAM_ORDERED_ALLOCATION: &str = "a stream-ordered allocation";

impl Pitched {
    /// The bytes from the box's first to its last.
    fn size(self, [width, height, depth]: [u64; 3]) -> u64 {
        let slices = depth.saturating_sub(1).saturating_mul(self.slice_pitch);
        slices
            .saturating_add(height.saturating_sub(1).saturating_mul(self.row_pitch))
            .saturating_add(width)
    }

    fn rows(self, [width, height, depth]: [u64; 3]) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..depth).flat_map(move |z| {
            (0..height).map(move |y| self.address + z * self.slice_pitch + y * self.row_pitch)
        });
        starts.map(move |start| start..start + width)
    }
}

/// The extent as a single row, if no side of the operation has gaps between its rows.
fn merged_rows(extent: [u64; 3], sides: &[Pitched]) -> [u64; 3] {
    let bytes = extent.into_iter().fold(1, u64::saturating_mul);
    if sides.iter().all(|side| side.size(extent) == bytes) { [bytes, 1, 1] } else { extent }
}

impl Process<'_> {
    /// Returns false if every GPU lacks the memory. An allocation that only our own limits forbid
    /// stops the process. If it just failed, the program would take a path that it does not on a GPU.
    pub fn has_space_for(&self, size: u64) -> Result<bool> {
        if size >= LARGER_THAN_ANY_GPU {
            return Ok(false);
        }
        if let Some(lack) = process::lack_of_memory_for(size) {
            bail!(NotCovered(format!("an allocation of {}, {lack}", ByteSize(size))));
        }
        ensure!(
            self.memory.device_bytes + size <= Device::MEMORY_BYTES,
            NotCovered(format!("more than {} GiB of device memory", Device::MEMORY_BYTES >> 30))
        );
        Ok(true)
    }

    pub fn allocate(&mut self, size: u64, origin: Origin) -> Result<Reply> {
        if !self.has_space_for(size)? {
            return Ok(Reply::error(OUT_OF_MEMORY));
        }
        let start = self.memory.new_address(size);
        self.memory.add(start..start + size, MemoryKind::Device, origin);
        Ok(Reply::value(start))
    }

    /// No other stream may use the memory until it is ordered after this operation.
    pub fn allocate_in_stream(
        &mut self,
        range: Range<u64>,
        submission: Submission,
    ) -> Result<Reply> {
        self.memory.add(range.clone(), MemoryKind::Device, Origin::StreamOrdered);
        let uses = vec![(vec![range.clone()], write(false))];
        let operation =
            StreamOperation::on_ranges(STREAM_ORDERED_ALLOCATION, submission.caller, uses);
        self.enqueue(submission.stream, operation, false)?;
        Ok(Reply::value(range.start))
    }

    pub fn map_host_memory(&mut self, range: Range<u64>, kind: MemoryKind) -> Reply {
        if kind == MemoryKind::Registered && self.memory.overlaps(&range) {
            return Reply::error(ALREADY_REGISTERED);
        }
        self.memory.add(range, kind, Origin::Plain);
        Reply::OK
    }

    /// A call that frees waits for the device, unless the memory is stream-ordered.
    pub fn free(&mut self, start: u64, kind: MemoryKind, caller: &Caller) -> Result<Reply> {
        if let Some(why) = self.memory.free_error(start, kind) {
            let rejected = self.reject(caller, CallKind::Free, why.into());
            let is_not_registered =
                kind == MemoryKind::Registered && self.memory.at(start).is_none();
            return Ok(if is_not_registered {
                Reply { status: NOT_REGISTERED, ..rejected }
            } else {
                rejected
            });
        }
        match self.memory.at(start).filter(|it| it.origin == Origin::StreamOrdered) {
            Some(allocation) => {
                let uses = vec![(vec![allocation.range.clone()], write(false))];
                let free = StreamOperation::on_ranges("a `cudaFree`", caller, uses);
                let race = self.races.host_access(&free, |it| it.name != STREAM_ORDERED_ALLOCATION);
                race.map_or(Ok(()), |race| self.backend.report(race, caller, None))?;
            }
            None => self.await_device()?,
        }
        Ok(Reply::value(self.memory.free(start).map_or(0, |kind| kind as u64)))
    }

    pub fn free_in_stream(&mut self, start: u64, submission: Submission) -> Result<Reply> {
        if let Some(why) = self.memory.free_error(start, MemoryKind::Device) {
            return Ok(self.reject(submission.caller, CallKind::Free, why.into()));
        }
        let uses = self.memory.at(start).map(|it| (vec![it.range.clone()], write(false)));
        let free = StreamOperation::on_ranges(
            "a `cudaFreeAsync`",
            submission.caller,
            Vec::from_iter(uses),
        );
        self.enqueue(submission.stream, free, false)?;
        self.memory.free(start);
        Ok(Reply::OK)
    }

    /// `element` is the bytes that are repeated.
    pub fn fill(
        &mut self,
        to: Pitched,
        extent: [u64; 3],
        element: &[u8],
        submission: Submission,
    ) -> Result<Reply> {
        let size = to.size(extent);
        if let Some(location) = self.memory.range_error(to.address, size, true) {
            return Ok(self.reject(
                submission.caller,
                CallKind::Fill,
                format!("of {size} bytes at {location}"),
            ));
        }
        let extent = merged_rows(extent, &[to]);
        let (row, mut is_silent) =
            (element.repeat(extent[0] as usize / element.len().max(1)), true);
        for Range { start, .. } in to.rows(extent) {
            is_silent = is_silent && self.memory.holds(start, &row)?;
            self.store(start, &row, &[])?;
        }
        let uses = vec![(to.rows(extent).collect(), write(is_silent))];
        self.enqueue(
            submission.stream,
            StreamOperation::on_ranges("a fill", submission.caller, uses),
            false,
        )?;
        if submission.is_synchronous && !is_on_device(to.address) {
            self.await_stream(submission.stream)?;
        }
        Ok(Reply::OK)
    }

    pub fn copy(
        &mut self,
        [to, from]: [Pitched; 2],
        extent: [u64; 3],
        submission: Submission,
    ) -> Result<Reply> {
        for (direction, side) in [("to", to), ("from", from)] {
            let size = side.size(extent);
            if let Some(location) = self.memory.range_error(side.address, size, side.is_on_device) {
                let why = format!("of {size} bytes {direction} {location}");
                return Ok(self.reject(submission.caller, CallKind::Copy, why));
            }
        }
        if let Some(variable) = self.modules.table_of_functions_at(&self.memory, from.address) {
            let name = names::readable(variable);
            bail!(NotCovered(format!("copying the address of a device function, from `{name}`")));
        }
        use MemoryKind::{Device, Managed, Pageable};
        let kinds @ [to_kind, from_kind] = [to, from].map(|side| self.memory.kind_at(side.address));
        let extent = merged_rows(extent, &[to, from]);
        let Image { bytes, unwritten, .. } = self.memory.load(from.address, from.size(extent))?;
        let mut is_silent = to_kind != Pageable;
        for (target, source) in to.rows(extent).zip(from.rows(extent)) {
            let span = (source.start - from.address) as usize..(source.end - from.address) as usize;
            let holes = ranges_within(&unwritten, span.clone())
                .map(|it| it.start - span.start..it.end - span.start);
            is_silent = is_silent && self.memory.holds(target.start, &bytes[span.clone()])?;
            self.store(target.start, &bytes[span.clone()], &Vec::from_iter(holes))?;
        }
        // A copy has finished with pageable memory by the time its call returns.
        let sides = [(from, from_kind, Use::READ), (to, to_kind, write(is_silent))];
        let uses = sides
            .into_iter()
            .filter(|it| it.1 != Pageable)
            .map(|(side, _, how)| (side.rows(extent).collect(), how));
        self.enqueue(
            submission.stream,
            StreamOperation::on_ranges("a copy", submission.caller, uses.collect()),
            false,
        )?;
        let is_host_to_host = kinds.iter().all(|kind| !matches!(kind, Device | Managed));
        if to_kind == Pageable
            || is_host_to_host
            || (submission.is_synchronous && kinds != [Device; 2])
        {
            self.await_stream(submission.stream)?;
        }
        Ok(Reply::OK)
    }
}
