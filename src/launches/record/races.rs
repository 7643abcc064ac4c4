//! Finds races between pieces of work that nothing orders, and between such work and the host.

use super::describe::{self, Declarations};
use super::device::Device;
use super::host_lines::HostLines;
use super::streams::{Stamp, Stream, Streams};
use super::work::{Access, Work};
use crate::emulator::interpreter::Use;
use crate::findings::{Finding, Kind};
use std::collections::VecDeque;
use std::ops::Range;

/// Past either limit, the oldest work is no longer held against later work.
const MOST_UNFINISHED: usize = 256;
const MOST_HELD_BYTES: usize = 256 << 20;

/// Numbered as in `kernels/recorder/work.h`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Manner {
    #[default]
    Asynchronous,
    /// Asked for by a call with no `Async` in its name, which need not wait for all that.
    Synchronous,
    /// A launch that may begin before the kernel before it has ended.
    Dependent,
}

/// What the program has said of the work that it asks for next.
#[derive(Default)]
pub struct Next {
    pub stream: Stream,
    pub manner: Manner,
    /// Later work in another stream may run beside it.
    pub may_overlap: bool,
    pub callers: Vec<u64>,
}

struct Unfinished {
    work: Work,
    stamp: Stamp,
    /// The first work of its stream that may still be running when it begins.
    overlaps_from: u64,
}

pub struct Races<'a> {
    pub streams: Streams,
    pub next: Next,
    /// All that the host has not waited for, the oldest first.
    unfinished: VecDeque<Unfinished>,
    /// Of each stream, the latest work that was dropped unfinished.
    dropped: Vec<Stamp>,
    /// Later work may have raced with what was dropped.
    pub has_forgotten: bool,
    pub lines: HostLines<'a>,
}

/// What a race is told with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub device: &'a Device<'a>,
    pub declarations: &'a Declarations,
}

/// Whether the order of the two could change what either reads, or what is left.
fn clash(first: Use, second: Use) -> bool {
    let changes = !second.is_silent || (!first.is_silent && !second.writes);
    changes && !(first.is_strong && second.is_strong)
}

impl<'a> Races<'a> {
    pub fn new(lines: HostLines<'a>) -> Self {
        let (streams, next, unfinished, dropped, has_forgotten) = Default::default();
        Self { streams, next, unfinished, dropped, has_forgotten, lines }
    }

    fn forget_finished(&mut self) {
        self.unfinished.retain(|it| !self.streams.host.covers(it.stamp));
        let mut held: usize = self.unfinished.iter().map(|it| it.work.held_bytes()).sum();
        while self.unfinished.len() > MOST_UNFINISHED
            || (held > MOST_HELD_BYTES && self.unfinished.len() > 1)
        {
            let Some(Unfinished { work, stamp, .. }) = self.unfinished.pop_front() else { break };
            held -= work.held_bytes();
            self.dropped.retain(|earlier| earlier.stream != stamp.stream);
            self.dropped.push(stamp);
        }
    }

    /// Puts `work` in the stream that `next` names, and gives its races with earlier work.
    pub fn add(&mut self, mut work: Work, context: Context) -> Vec<Finding> {
        self.forget_finished();
        work.callers.clone_from(&self.next.callers);
        let (device, outside) = (context.device, self.streams.outside(self.next.stream));
        let (stamp, before) = self.streams.enqueue(self.next.stream);
        let overlaps_from = self.overlaps_from(stamp, device);
        self.has_forgotten |= self.dropped.iter().any(|&dropped| !before.covers(dropped));
        let mut races = Vec::new();
        for Unfinished { work: earlier, stamp: theirs, .. } in &self.unfinished {
            let (kind, met) = if !before.covers(*theirs) {
                (Kind::StreamRace, earlier.meeting(&work, device, clash))
            } else if theirs.stream == stamp.stream
                && theirs.number >= overlaps_from
                && !outside.covers(*theirs)
            {
                // What a thread read before it let the next launch begin has been read.
                let is_early = |first: Use, second: Use| {
                    clash(first, second)
                        && !second.has_waited
                        && (first.writes || first.has_released)
                };
                (Kind::UnawaitedLaunch, earlier.meeting(&work, device, is_early))
            } else {
                continue;
            };
            let met = met.filter(|_| !signals(earlier, &work, device));
            races.extend(met.map(|met| self.finding(kind, [earlier, &work], met, context)));
        }
        self.unfinished.push_back(Unfinished { work, stamp, overlaps_from });
        races
    }

    fn overlaps_from(&self, stamp: Stamp, device: &Device) -> u64 {
        let is_the_last = |it: &&Unfinished| {
            it.stamp.stream == stamp.stream
                && it.stamp.number + 1 == stamp.number
                && it.work.plan.is_some()
        };
        match self
            .unfinished
            .iter()
            .find(is_the_last)
            .filter(|_| self.next.manner == Manner::Dependent)
        {
            Some(last)
                if last.overlaps_from < last.stamp.number
                    && last.work.footprint(device).releases_early =>
            {
                last.overlaps_from
            }
            Some(last) => last.stamp.number,
            None => stamp.number,
        }
    }

    /// All memory that unfinished work may use.
    pub fn in_use(&mut self) -> Vec<Range<u64>> {
        self.forget_finished();
        self.unfinished.iter().flat_map(|it| it.work.places.clone()).collect()
    }

    /// The host's own code is about to read or write the byte at `address`.
    pub fn touch(
        &mut self,
        (address, writes): (u64, bool),
        callers: Vec<u64>,
        context: Context,
    ) -> Vec<Finding> {
        self.forget_finished();
        let how = Use { writes, is_silent: !writes, ..Use::READ };
        let mut host = Work::plain("the host", [(address..address + 1, how)]);
        host.callers = callers;
        let mut races = Vec::new();
        for Unfinished { work, stamp, .. } in &self.unfinished {
            let Some(met) = work.meeting(&host, context.device, clash) else { continue };
            if met[0].how.is_strong {
                // The host polls a flag, and from then on knows how far the kernel has come.
                self.streams.await_stream(stamp.stream);
                return Vec::new();
            }
            races.push(self.finding(Kind::StreamRace, [work, &host], met, context));
        }
        races
    }

    fn finding(
        &self,
        kind: Kind,
        works: [&Work; 2],
        met: [Access; 2],
        context: Context,
    ) -> Finding {
        let named = works.iter().zip(&met).find_map(|(work, access)| {
            let (_, names) =
                describe::setup_and_names(work.plan.as_ref()?, context.declarations).ok()?;
            Some(format!("byte {} of `{}`", access.offset, names.get(access.buffer)?.as_ref()?))
        });
        let mut sites = Vec::new();
        for (work, access) in works.iter().zip(&met) {
            sites.extend(access.site.clone());
            if kind == Kind::StreamRace {
                let kernel = work.plan.as_ref().map(|plan| &plan.launches[0].entry[..]);
                sites.extend(self.lines.site(&work.callers, kernel));
            }
        }
        let [first, second] = [0, 1].map(|at| {
            format!("{} {}", works[at].name, if met[at].how.writes { "writes" } else { "reads" })
        });
        let lack = match kind {
            Kind::UnawaitedLaunch => "before it has waited for the kernel that it depends on",
            _ => "with no stream, event or wait to order them",
        };
        let memory = named.unwrap_or("some memory".into());
        Finding {
            kind,
            detail: format!("{first} {memory} and {second} it, {lack}"),
            sites,
            promise: None,
        }
    }
}

/// Whether `later` reads a flag that `earlier` sets after a fence. Kernels can order themselves so.
fn signals(earlier: &Work, later: &Work, device: &Device) -> bool {
    let is_a_flag = |first: Use, second: Use| first.writes && first.is_strong && second.is_strong;
    earlier.footprint(device).signals && earlier.meeting(later, device, is_a_flag).is_some()
}
