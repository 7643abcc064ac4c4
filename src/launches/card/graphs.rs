//! A process's executable graphs: the launch of each node, and its place in the graph's order.

use super::memory::Origin;
use super::order::Place;
use super::requests::{LaunchRequest, NodeRequest};
use crate::launches::streams::{Stream, Streams, VectorClock};
use crate::support::cache::Key;
use std::collections::HashMap;

#[derive(Default)]
pub struct Graphs {
    pub by_handle: HashMap<u64, Graph>,
    /// By the launch's identity. A pool has taken its arrays back by the time that a node runs, so their
    /// bounds are those from when it was captured.
    captured: HashMap<Key, Origin>,
}

pub struct Graph {
    /// `None` for a node that is no kernel.
    pub kernels: Vec<Option<KernelNode>>,
    /// The end of its latest launch, which the next one waits for in any stream.
    pub last_launch: VectorClock,
}

pub struct KernelNode {
    pub kernel: usize,
    pub shape: Key,
    pub place: Place,
    /// `None` unless the node was captured from a stream.
    pub origin: Option<Origin>,
}

impl Graphs {
    pub fn note_capture(&mut self, launch: &LaunchRequest, origin: Option<Origin>) {
        match origin {
            Some(origin) => self.captured.insert(launch.identity(), origin),
            None => self.captured.remove(&launch.identity()),
        };
    }

    /// A node continues the stream of a node that it depends on, unless another has. Otherwise it begins
    /// a stream of its own. So only the graph's edges order its nodes.
    pub fn describe(&mut self, handle: u64, nodes: Vec<NodeRequest>) {
        let (mut streams, mut kernels) = (Streams::default(), Vec::new());
        // For each node: its place, the clock after it, and its stream until another node takes that.
        let mut earlier: Vec<(Place, VectorClock, Option<Stream>)> = Vec::new();
        for (index, NodeRequest { launch, mut dependencies }) in nodes.into_iter().enumerate() {
            dependencies.retain(|(node, _)| *node < index);
            let continued = dependencies.iter().find_map(|&(node, _)| earlier[node].2.take());
            let stream =
                continued.unwrap_or(Stream { handle: index as u64, is_non_blocking: true });
            dependencies.iter().for_each(|&(node, _)| streams.wait_for(stream, &earlier[node].1));
            let primary =
                dependencies.iter().find(|it| it.1).map(|&(node, _)| earlier[node].0.epoch);
            let place = Place { primary, ..Place::next(&mut streams, stream, false) };
            earlier.push((place.clone(), streams.clock(stream), Some(stream)));
            kernels.push(launch.map(|launch| KernelNode {
                kernel: launch.kernel,
                shape: launch.shape(None),
                place,
                origin: self.captured.get(&launch.identity()).cloned(),
            }));
        }
        self.by_handle.insert(handle, Graph { kernels, last_launch: VectorClock::default() });
    }
}
