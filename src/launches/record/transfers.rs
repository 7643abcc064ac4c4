//! Handles a recorded program's allocations, frees, copies and fills.
//!
//! We carry out a copy or a fill that involves device memory, and reply with `MemoryKind::Device`.
//! After any other reply the stand-in does the operation itself, in the host's memory.

use super::memory::MemoryKind;
use super::rejections::{CallKind, Rejection};
use super::requests::CopyRequest;
use super::runtime::{INVALID_VALUE, OUT_OF_MEMORY, Runtime};
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::Reply;
use crate::ptx::names;
use crate::shrink::case::launch_file::MAX_MEMORY;
use crate::support::process;
use anyhow::{Result, bail};
use bytesize::ByteSize;

/// No GPU has this much memory, so an allocation of this size fails on all of them.
const LARGER_THAN_ANY_GPU: u64 = 1 << 39;

impl Runtime<'_> {
    /// An allocation that only our own limits forbid stops the recording. If it just failed, the
    /// program would take a path that it does not take on a GPU.
    pub fn allocate(&mut self, size: u64) -> Result<Reply> {
        if size >= LARGER_THAN_ANY_GPU {
            return Ok(Reply::error(OUT_OF_MEMORY));
        }
        if let Some(lack) = process::lack_of_memory_for(size) {
            bail!(NotCovered(format!("an allocation of {}, {lack}", ByteSize(size))));
        }
        let Some(region) = self.memory.allocate(size, None) else {
            bail!(NotCovered(format!("more than {} GiB of device memory", MAX_MEMORY >> 30)));
        };
        Ok(Reply::value(region.range.start))
    }

    pub fn free(&mut self, start: u64, kind: MemoryKind) -> Result<Reply> {
        if let Some(why) = self.memory.free_error(start, kind) {
            return Ok(self.reject(CallKind::Free, why.into()));
        }
        self.enqueue_free(start)?;
        Ok(Reply::value(self.memory.free(start).map_or(0, |kind| kind as u64)))
    }

    pub fn fill(&mut self, to: u64, value: u8, size: u64) -> Result<Reply> {
        if let Some(location) = self.memory.range_error(to, size, true) {
            return Ok(self.reject(CallKind::Fill, format!("of {size} bytes at {location}")));
        }
        let bytes = vec![value; size as usize];
        self.enqueue_fill(to, &bytes)?;
        if !self.memory.is_on_device(to) {
            return Ok(Reply::OK);
        }
        self.memory.store(to, &bytes, &[])?;
        Ok(Reply::value(MemoryKind::Device as u64))
    }

    pub fn copy(&mut self, request: CopyRequest) -> Result<Reply> {
        let CopyRequest { to, from, size, to_device, from_device } = request;
        for (direction, address, expects_device) in
            [("to", to, to_device), ("from", from, from_device)]
        {
            if let Some(location) = self.memory.range_error(address, size, expects_device) {
                let why = format!("of {size} bytes {direction} {location}");
                return Ok(self.reject(CallKind::Copy, why));
            }
        }
        self.enqueue_copy(to, from, size)?;
        let memory = &mut self.memory;
        if !memory.is_on_device(to) && !memory.is_on_device(from) {
            return Ok(Reply::OK);
        }
        if let Some(variable) = memory.at(from).and_then(|source| source.region.symbol.as_ref())
            && self.device.usage.holds_function_address(variable)
        {
            let name = names::readable(variable);
            bail!(NotCovered(format!("copying the address of a device function, from `{name}`")));
        }
        let image = memory.load(from, size)?;
        memory.store(to, &image.bytes, &image.unwritten)?;
        Ok(Reply::value(MemoryKind::Device as u64))
    }

    /// Fails the call that the program has just submitted. The reply's value is the rejection's index.
    fn reject(&mut self, call: CallKind, why: String) -> Reply {
        let callers = self.races.submission.callers.clone();
        let index = self.rejections.add(callers, Rejection::new(call, why));
        Reply { status: INVALID_VALUE, value: index }
    }
}
