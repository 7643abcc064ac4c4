//! The stand-in runtime's requests about order: which stream work goes into, what waits for what,
//! and which of the host's memory must be watched meanwhile.

use super::channel::{Breakoff, Request};
use super::memory::Home;
use super::races::{Context, Manner, Next};
use super::runtime::Runtime;
use super::streams::Stream;
use super::work::Work;
use crate::emulator::interpreter::Use;
use crate::findings::Finding;
use anyhow::{Result, bail, ensure};
use rangemap::RangeSet;

// Steps, numbered as in `kernels/recorder/work.h`.
const AWAIT_DEVICE: u64 = 0;
const AWAIT_STREAM: u64 = 1;
const AWAIT_EVENT: u64 = 2;
const RECORD_EVENT: u64 = 3;
const WAIT_FOR_EVENT: u64 = 4;

pub const MOST_CALLERS: u64 = 64;

fn stream(handle: u64, is_non_blocking: u64) -> Stream {
    Stream { handle, is_non_blocking: is_non_blocking != 0 }
}

fn write(is_silent: bool) -> Use {
    Use { writes: true, is_silent, ..Use::READ }
}

impl Runtime<'_> {
    pub fn announce(&mut self, request: Request) -> Result<()> {
        let [_, handle, is_non_blocking, manner, callers, count, has_non_blocking, ..] = request;
        let manners = [Manner::Synchronous, Manner::Dependent];
        self.races.next = Next {
            stream: stream(handle, is_non_blocking),
            manner: manners.into_iter().find(|it| *it as u64 == manner).unwrap_or_default(),
            may_overlap: handle != 0 || has_non_blocking != 0,
            callers: self.memory.channel.read_words(callers, count.min(MOST_CALLERS))?,
        };
        Ok(())
    }

    pub fn order(&mut self, request: Request) -> Result<()> {
        let [_, step, handle, is_non_blocking, event, ..] = request;
        let (streams, stream) = (&mut self.races.streams, stream(handle, is_non_blocking));
        match step {
            AWAIT_DEVICE => streams.await_device(),
            AWAIT_STREAM => streams.await_stream(stream),
            AWAIT_EVENT => streams.await_event(event),
            RECORD_EVENT => streams.record_event(stream, event),
            WAIT_FOR_EVENT => streams.wait_for_event(stream, event),
            _ => bail!("the program wrote to the recorder's channel"),
        }
        Ok(())
    }

    fn require_none(&self, mut findings: Vec<Finding>) -> Result<()> {
        findings.retain(|finding| !(self.is_waived)(finding));
        findings.truncate(1);
        ensure!(findings.is_empty(), Breakoff::Faults(findings));
        Ok(())
    }

    pub fn enqueue(&mut self, work: Work) -> Result<()> {
        let context = Context { device: &self.device, declarations: &self.declarations };
        let races = self.races.add(work, context);
        self.require_none(races)
    }

    /// `None` for pageable memory, which a copy is done with when its call returns.
    fn home(&self, address: u64) -> Option<Home> {
        self.memory.at(address).map(|allocation| allocation.home)
    }

    fn holds(&mut self, to: u64, bytes: &[u8]) -> Result<bool> {
        let held = self.memory.load(to, bytes.len() as u64)?;
        Ok(held.unwritten.is_empty() && *held.bytes == bytes)
    }

    pub fn enqueue_copy(&mut self, to: u64, from: u64, size: u64) -> Result<()> {
        let homes = [self.home(to), self.home(from)];
        let mut uses =
            Vec::from_iter(homes[1].map(|_| (from..from.saturating_add(size), Use::READ)));
        if homes[0].is_some() {
            let bytes = self.memory.load(from, size)?.bytes;
            uses.push((to..to.saturating_add(size), write(self.holds(to, &bytes)?)));
        }
        self.enqueue(Work::plain("a copy", uses))?;
        let is_on_host = |home: &Option<Home>| !matches!(home, Some(Home::Device | Home::Managed));
        let waits = homes[0].is_none()
            || homes.iter().all(is_on_host)
            || (self.races.next.manner == Manner::Synchronous && homes != [Some(Home::Device); 2]);
        self.await_if(waits);
        Ok(())
    }

    pub fn enqueue_fill(&mut self, to: u64, bytes: &[u8]) -> Result<()> {
        let how = write(self.holds(to, bytes)?);
        self.enqueue(Work::plain("a fill", [(to..to + bytes.len() as u64, how)]))?;
        self.await_if(
            self.races.next.manner == Manner::Synchronous && self.home(to) != Some(Home::Device),
        );
        Ok(())
    }

    /// A plain `cudaFree` has waited for the device, and so finds nothing to race with.
    pub fn enqueue_release(&mut self, start: u64) -> Result<()> {
        match self.memory.at(start).filter(|held| held.home == Home::Device) {
            Some(held) if !self.races.in_use().is_empty() => self.enqueue(Work::plain(
                "a `cudaFreeAsync`",
                [(held.block.place.clone(), write(false))],
            )),
            _ => Ok(()),
        }
    }

    fn await_if(&mut self, waits: bool) {
        if waits {
            self.races.streams.await_stream(self.races.next.stream);
        }
    }

    /// Writes the pages of the host's memory that unfinished work may use, and gives their count.
    pub fn list_watched(&mut self, list: u64, room: u64, page: u64) -> Result<u64> {
        ensure!(page != 0, "the program wrote to the recorder's channel");
        let mut pages = RangeSet::new();
        for used in self.races.in_use() {
            let Some(held) = self.memory.at(used.start).filter(|it| it.home != Home::Device) else {
                continue;
            };
            // Registered memory shares its first and last page with whatever lies beside it.
            let place = &held.block.place;
            let last =
                if held.home == Home::Registered { place.end / page * page } else { u64::MAX };
            let start = (used.start / page * page).max(place.start.next_multiple_of(page));
            let end = used.end.min(place.end).next_multiple_of(page).min(last);
            if start < end {
                pages.insert(start..end);
            }
        }
        let ends = pages.iter().take(room as usize).flat_map(|range| [range.start, range.end]);
        let bytes: Vec<_> = ends.flat_map(u64::to_le_bytes).collect();
        self.memory.channel.write(list, &bytes)?;
        Ok(bytes.len() as u64 / 16)
    }

    /// Whether the host's fault was on a page that we may have watched.
    pub fn touch(&mut self, request: Request) -> Result<bool> {
        let [_, address, writes, callers, count, page, ..] = request;
        // A vector load may begin in the unused end of the last page.
        let first_of_page = address - address.checked_rem(page).unwrap_or(0);
        if self.home(first_of_page).is_none_or(|home| home == Home::Device) {
            return Ok(false);
        }
        let callers = self.memory.channel.read_words(callers, count.min(MOST_CALLERS))?;
        let context = Context { device: &self.device, declarations: &self.declarations };
        let races = self.races.touch((address, writes != 0), callers, context);
        self.require_none(races).map(|()| true)
    }
}
