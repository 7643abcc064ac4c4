//! Finds the recorded launches of one process that may overlap.

use super::recorded::{Overlap, RecordedLaunch};
use crate::launches::streams::{Epoch, Stream, Streams, VectorClock};
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

/// Past either limit, the oldest launches are dropped, and no longer compared with later ones.
const MAX_UNFINISHED: usize = 1024;
const MAX_UNFINISHED_BYTES: usize = 512 << 20;
/// How many dependent launches in a row are taken to run at once.
const MAX_CHAIN: usize = 4;

/// An operation's place among those of its process, or a node's within its graph.
#[derive(Clone)]
pub struct Place {
    pub epoch: Epoch,
    /// What has ended before it begins, unless it is a dependent launch.
    pub before: VectorClock,
    /// The operation that it may overlap, if it is a dependent launch.
    pub primary: Option<Epoch>,
}

/// A launch's place, or else that of its graph's launch and that of its node.
#[derive(Clone)]
pub struct Position {
    pub in_process: Place,
    pub in_graph: Option<Place>,
}

struct Unfinished {
    launch: Arc<RecordedLaunch>,
    position: Position,
}

#[derive(Default)]
pub struct Order {
    pub streams: Streams,
    /// The recorded launches that the host has not waited for, the oldest first.
    unfinished: VecDeque<Unfinished>,
    /// For each stream, its latest launch that was dropped while unfinished.
    dropped: HashMap<Stream, Epoch>,
    /// The numbers of the launches of each overlap so far.
    found: HashSet<([usize; 2], bool)>,
    pub has_unchecked_overlap: bool,
}

impl Place {
    /// Adds an operation to `stream`.
    pub fn next(streams: &mut Streams, stream: Stream, is_dependent: bool) -> Self {
        let (epoch, before) = streams.enqueue(stream);
        let primary = is_dependent.then(|| Epoch { stream, number: epoch.number - 1 });
        Self { epoch, before, primary }
    }
}

impl Position {
    /// The places that decide the order of the two.
    fn places<'a>(&'a self, other: &'a Self) -> [&'a Place; 2] {
        match self.in_graph.as_ref().zip(other.in_graph.as_ref()) {
            Some(nodes) if self.in_process.epoch == other.in_process.epoch => nodes.into(),
            _ => [&self.in_process, &other.in_process],
        }
    }

    fn is_unordered_with(&self, other: &Self) -> bool {
        let [own, theirs] = self.places(other);
        !own.before.covers(theirs.epoch) && !theirs.before.covers(own.epoch)
    }

    fn is_primary_of(&self, later: &Self) -> bool {
        let [own, theirs] = self.places(later);
        self.in_graph.is_some() == later.in_graph.is_some() && theirs.primary == Some(own.epoch)
    }
}

impl Order {
    /// The driver has ordered whatever used these addresses before.
    pub fn forget(&mut self, reused: Range<u64>) {
        let overlaps = |it: &Range<u64>| it.start < reused.end && reused.start < it.end;
        self.unfinished.retain(|it| !it.launch.placed.ranges.iter().any(overlaps));
    }

    /// Adds a copy or a fill, which is not compared with the launches that it may overlap.
    pub fn add_other_work(&mut self, stream: Stream) {
        let (_, before) = self.streams.enqueue(stream);
        let mut unfinished = self.unfinished.iter().map(|it| it.position.in_process.epoch);
        self.has_unchecked_overlap |= unfinished.any(|epoch| !before.covers(epoch));
    }

    /// Returns the new overlaps of `launch` with earlier launches.
    pub fn add(&mut self, launch: Arc<RecordedLaunch>, position: Position) -> Vec<Overlap> {
        self.unfinished.retain(|it| !self.streams.host.covers(it.position.in_process.epoch));
        let before = &position.in_process.before;
        self.has_unchecked_overlap |= self.dropped.values().any(|&it| !before.covers(it));
        let overlap =
            |earlier: &Unfinished, is_dependent, between: &[Arc<RecordedLaunch>]| Overlap {
                launches: [earlier.launch.clone(), launch.clone()],
                is_dependent,
                between: between.to_vec(),
            };
        let unordered =
            self.unfinished.iter().filter(|it| it.position.is_unordered_with(&position));
        let mut overlaps = Vec::from_iter(unordered.map(|earlier| overlap(earlier, false, &[])));
        let (mut between, mut later) = (Vec::new(), &position);
        while between.len() < MAX_CHAIN
            && let Some(primary) =
                self.unfinished.iter().rfind(|it| it.position.is_primary_of(later))
        {
            overlaps.push(overlap(primary, true, &between));
            between.push(primary.launch.clone());
            later = &primary.position;
        }
        overlaps.retain(|Overlap { launches: [first, second], is_dependent, .. }| {
            first.placed.shares_memory_with(&second.placed)
                && self.found.insert(([first.number, second.number], *is_dependent))
        });

        self.unfinished.push_back(Unfinished { launch, position });
        let mut bytes: usize = self.unfinished.iter().map(|it| it.launch.bytes()).sum();
        while (self.unfinished.len() > MAX_UNFINISHED || bytes > MAX_UNFINISHED_BYTES)
            && self.unfinished.len() > 1
            && let Some(Unfinished { launch, position }) = self.unfinished.pop_front()
        {
            bytes -= launch.bytes();
            self.dropped.insert(position.in_process.epoch.stream, position.in_process.epoch);
        }
        overlaps
    }
}
