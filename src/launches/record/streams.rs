//! What CUDA orders: the work of one stream, the legacy default stream with the blocking ones, and
//! whatever waits for an event, a stream or the device.

use std::collections::HashMap;

/// For each stream, how many of its pieces of work are known to be done.
#[derive(Clone, Default)]
pub struct Clock(HashMap<u64, u64>);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stream {
    /// 0 for the legacy default stream.
    pub handle: u64,
    pub is_non_blocking: bool,
}

/// One piece of work, by its place in its stream. They count from 1.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub stream: Stream,
    pub number: u64,
}

#[derive(Default)]
pub struct Streams {
    pub host: Clock,
    /// All that the next work of each will follow.
    queues: HashMap<Stream, Clock>,
    events: HashMap<u64, Clock>,
}

impl Clock {
    pub fn covers(&self, work: Stamp) -> bool {
        self.0.get(&work.stream.handle).is_some_and(|&done| done >= work.number)
    }

    fn join(&mut self, other: &Clock) {
        for (&stream, &done) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = done.max(*own);
        }
    }
}

impl Streams {
    /// What new work in `stream` follows, apart from that stream's own.
    pub fn outside(&self, stream: Stream) -> Clock {
        let blocks = |other: Stream| !stream.is_non_blocking && !other.is_non_blocking;
        let mut clock = self.host.clone();
        for (&other, theirs) in &self.queues {
            if blocks(other) && (stream.handle == 0) != (other.handle == 0) {
                clock.join(theirs);
            }
        }
        clock
    }

    fn queue(&mut self, stream: Stream) -> &mut Clock {
        let outside = self.outside(stream);
        let queue = self.queues.entry(stream).or_default();
        queue.join(&outside);
        queue
    }

    /// Adds a piece of work. Also gives all that it follows.
    pub fn enqueue(&mut self, stream: Stream) -> (Stamp, Clock) {
        let queue = self.queue(stream);
        let before = queue.clone();
        let number = queue.0.entry(stream.handle).or_default();
        *number += 1;
        (Stamp { stream, number: *number }, before)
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
        self.queue(stream).join(&clock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_legacy_stream_orders_only_the_blocking_ones() {
        let [legacy, one, two, free] = [(0, false), (1, false), (2, false), (3, true)]
            .map(|(handle, is_non_blocking)| Stream { handle, is_non_blocking });
        let mut streams = Streams::default();
        let (first, _) = streams.enqueue(one);
        assert!(!streams.enqueue(two).1.covers(first));
        assert!(streams.enqueue(legacy).1.covers(first) && streams.enqueue(two).1.covers(first));
        assert!(!streams.enqueue(free).1.covers(first));
        streams.record_event(one, 7);
        streams.wait_for_event(free, 7);
        assert!(streams.enqueue(free).1.covers(first) && !streams.host.covers(first));
        streams.await_event(7);
        assert!(streams.host.covers(first));
    }
}
