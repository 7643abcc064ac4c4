//! The happens-before order of stream operations, as vector clocks. CUDA orders the operations of
//! one stream, the legacy default stream with each blocking stream, and whatever waits for an
//! event, a stream or the device.

use std::collections::HashMap;

/// For each stream's handle, how many of its operations are known to be complete.
#[derive(Clone, Default)]
pub struct VectorClock(HashMap<u64, u64>);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Stream {
    /// 0 for the legacy default stream.
    pub handle: u64,
    pub is_non_blocking: bool,
}

/// Identifies an operation by its stream and its position there, counted from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Epoch {
    pub stream: Stream,
    pub number: u64,
}

#[derive(Default)]
pub struct Streams {
    /// The operations that the host has waited for.
    pub host: VectorClock,
    /// For each stream, the operations that happen before its next one.
    queues: HashMap<Stream, VectorClock>,
    events: HashMap<u64, VectorClock>,
}

impl VectorClock {
    /// Whether every operation that `other` covers is covered.
    fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(stream, done)| self.0.get(stream).is_some_and(|own| own >= done))
    }

    pub fn covers(&self, epoch: Epoch) -> bool {
        self.0.get(&epoch.stream.handle).is_some_and(|&done| done >= epoch.number)
    }

    pub fn join(&mut self, other: &VectorClock) {
        for (&stream, &done) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = done.max(*own);
        }
    }
}

impl Streams {
    /// The operations that the host and the legacy default stream order before a new one in
    /// `stream`.
    pub fn ordered_by_others(&self, stream: Stream) -> VectorClock {
        let blocks = |other: Stream| !stream.is_non_blocking && !other.is_non_blocking;
        let mut clock = self.host.clone();
        for (&other, other_clock) in &self.queues {
            if blocks(other) && (stream.handle == 0) != (other.handle == 0) {
                clock.join(other_clock);
            }
        }
        clock
    }

    fn queue(&mut self, stream: Stream) -> &mut VectorClock {
        let ordered_by_others = self.ordered_by_others(stream);
        let queue = self.queues.entry(stream).or_default();
        queue.join(&ordered_by_others);
        queue
    }

    /// The operations that happen before the next one in `stream`.
    pub fn clock(&mut self, stream: Stream) -> VectorClock {
        self.queue(stream).clone()
    }

    pub fn wait_for(&mut self, stream: Stream, clock: &VectorClock) {
        self.queue(stream).join(clock);
    }

    /// Whether the host has waited for all that precedes the event.
    pub fn is_awaited(&self, event: u64) -> bool {
        self.events.get(&event).is_none_or(|clock| self.host.includes(clock))
    }

    /// Adds an operation. Returns its epoch, and the operations that happen before it.
    pub fn enqueue(&mut self, stream: Stream) -> (Epoch, VectorClock) {
        let queue = self.queue(stream);
        let before = queue.clone();
        let number = queue.0.entry(stream.handle).or_default();
        *number += 1;
        (Epoch { stream, number: *number }, before)
    }

    pub fn await_device(&mut self) {
        self.queues.drain().for_each(|(_, queue)| self.host.join(&queue));
    }

    pub fn await_stream(&mut self, stream: Stream) {
        let queue = self.queue(stream).clone();
        self.host.join(&queue);
    }

    pub fn await_event(&mut self, event: u64) {
        self.events.get(&event).into_iter().for_each(|clock| self.host.join(clock));
    }

    pub fn record_event(&mut self, stream: Stream, event: u64) {
        let queue = self.queue(stream).clone();
        self.events.insert(event, queue);
    }

    pub fn wait_for_event(&mut self, stream: Stream, event: u64) {
        let clock = self.events.get(&event).cloned().unwrap_or_default();
        self.wait_for(stream, &clock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_legacy_stream_orders_only_the_blocking_ones() {
        let [legacy, one, two, non_blocking] = [(0, false), (1, false), (2, false), (3, true)]
            .map(|(handle, is_non_blocking)| Stream { handle, is_non_blocking });
        let mut streams = Streams::default();
        let (first, _) = streams.enqueue(one);
        assert!(!streams.enqueue(two).1.covers(first));
        assert!(streams.enqueue(legacy).1.covers(first) && streams.enqueue(two).1.covers(first));
        assert!(!streams.enqueue(non_blocking).1.covers(first));
        streams.record_event(one, 7);
        streams.wait_for_event(non_blocking, 7);
        assert!(streams.enqueue(non_blocking).1.covers(first) && !streams.host.covers(first));
        streams.await_event(7);
        assert!(streams.host.covers(first));
    }
}
