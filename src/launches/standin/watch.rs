//! Watches the host's accesses to pinned and managed memory that unfinished operations use.

use super::memory::{MemoryKind, is_on_device};
use super::operation::{StreamOperation, write};
use super::process::Process;
use crate::emulator::interpreter::Use;
use crate::launches::callers::Caller;
use crate::launches::channel::Command;
use anyhow::Result;
use rangemap::RangeMap;
use std::ops::Range;

/// The stand-in has space for this many ranges of pages.
pub const MAX_RANGES: usize = 1024;

impl Process<'_> {
    /// Tells the process which pages to protect, if they have changed.
    pub fn update_watched_pages(&mut self) -> Result<()> {
        if !self.memory.has_host_memory() {
            return Ok(());
        }
        let page = rustix::param::page_size() as u64;
        let (mut read, mut written) = (Vec::new(), Vec::new());
        for operation in self.races.unfinished() {
            for (list, ranges) in [(&mut read, &operation.used), (&mut written, &operation.written)]
            {
                list.extend(ranges.iter().filter(|range| !is_on_device(range.start)).cloned());
            }
        }
        let mut is_readable = RangeMap::new();
        for (ranges, readable) in [(read, true), (written, false)] {
            let mut previous = 0..0;
            for pages in ranges.iter().filter_map(|range| self.pages_around(range, page)) {
                if std::mem::replace(&mut previous, pages.clone()) != pages {
                    is_readable.insert(pages, readable);
                }
            }
        }
        self.races.has_unchecked_overlap |= is_readable.len() > MAX_RANGES;
        let ranges = is_readable.iter().take(MAX_RANGES);
        let watched =
            Vec::from_iter(ranges.map(|(it, &readable)| [it.start, it.end, readable.into()]));
        if watched != self.watched {
            self.memory.channel.send_command(Command::Watch, watched.len() as u64, 0)?;
            let bytes =
                Vec::from_iter(watched.as_flattened().iter().flat_map(|it| it.to_le_bytes()));
            self.memory.channel.send(&bytes)?;
            self.watched = watched;
        }
        Ok(())
    }

    /// The pages that hold `used` and can be protected.
    fn pages_around(&self, used: &Range<u64>, page: u64) -> Option<Range<u64>> {
        let allocation = self.memory.at(used.start)?;
        // Registered memory shares its first and last page with whatever lies beside it.
        let Range { start, end } = allocation.range;
        let last =
            if allocation.kind == MemoryKind::Registered { end / page * page } else { u64::MAX };
        let first = (used.start / page * page).max(start.next_multiple_of(page));
        Some(first..used.end.min(end).next_multiple_of(page).min(last)).filter(|it| !it.is_empty())
    }

    /// Checks an access that the host is about to make. Returns whether its page is a watched one.
    pub fn check_host_access(
        &mut self,
        range: Range<u64>,
        writes: bool,
        caller: &Caller,
    ) -> Result<bool> {
        // A vector load may begin in the unused end of the last page.
        let page_start = range.start - range.start % rustix::param::page_size() as u64;
        if matches!(self.memory.kind_at(page_start), MemoryKind::Pageable | MemoryKind::Device) {
            return Ok(false);
        }
        let how = if writes { write(false) } else { Use::READ };
        let host = StreamOperation::on_ranges("the host", caller, vec![(vec![range], how)]);
        if let Some(race) = self.races.host_access(&host, |_| true) {
            self.backend.report(race, caller, None)?;
        }
        Ok(true)
    }
}
