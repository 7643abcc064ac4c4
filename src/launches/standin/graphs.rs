//! A process's graphs, and its streams that are being captured into one. An executable graph is a
//! copy of its graph, so a node has the same index in both.

use super::requests::{
    CAPTURE_INVALIDATED, CAPTURE_UNJOINED, CAPTURE_UNSUPPORTED, GRAPH_UPDATE_FAILURE,
    ILLEGAL_STATE, INVALID_VALUE, Operation,
};
use crate::launches::callers::Caller;
use crate::launches::streams::Stream;
use std::collections::HashMap;
use std::sync::Arc;

/// A node's handle has its graph's number above this many bits, and its index below them.
const INDEX_BITS: u32 = 24;
/// The handles of the streams in which a graph's branches run. No address has this bit.
const BRANCH_STREAMS: u64 = 1 << 63;

/// The error is a `cudaError_t`.
pub type Status<T = ()> = Result<T, u64>;

#[derive(Clone)]
pub struct Node {
    pub operation: Operation,
    /// The call that made the node, which is where a launch is written in the source.
    pub caller: Caller,
    pub dependencies: Vec<usize>,
    pub grid_id: u32,
}

#[derive(Default)]
pub struct Graphs {
    graphs: HashMap<u64, Arc<Vec<Node>>>,
    count: u64,
    /// For each graph, the addresses of conditions with the values that they begin a launch with.
    default_conditions: HashMap<u64, Vec<(u64, u32)>>,
    captures: HashMap<Stream, Capture>,
    /// The events that were last recorded in a stream under capture.
    captured_events: HashMap<u64, Capture>,
    /// By the stream that launches a graph, and the branch's number.
    branches: HashMap<(Stream, usize), Stream>,
    grids: u32,
}

#[derive(Clone)]
struct Capture {
    graph: u64,
    /// The nodes that the next one depends on.
    dependencies: Vec<usize>,
    /// The stream in which the capture began.
    origin: Stream,
    is_invalidated: bool,
}

pub fn handle(graph: u64, index: usize) -> u64 {
    graph << INDEX_BITS | index as u64
}

/// The graph and the index of a node.
fn locate(node: u64) -> (u64, usize) {
    (node >> INDEX_BITS, (node % (1 << INDEX_BITS)) as usize)
}

/// The indices of `nodes`, each after all that it depends on. `None` if they form a cycle.
pub fn in_order(nodes: &[Node]) -> Option<Vec<usize>> {
    let (mut order, mut is_done) = (Vec::new(), vec![false; nodes.len()]);
    while order.len() < nodes.len() {
        let before = order.len();
        for (index, node) in nodes.iter().enumerate() {
            if !is_done[index] && node.dependencies.iter().all(|&it| is_done[it]) {
                is_done[index] = true;
                order.push(index);
            }
        }
        if order.len() == before {
            return None;
        }
    }
    Some(order)
}

impl Graphs {
    pub fn new_grid_id(&mut self) -> u32 {
        self.grids += 1;
        self.grids - 1
    }

    pub fn create(&mut self) -> u64 {
        self.count += 1;
        self.graphs.insert(self.count, Arc::default());
        self.count
    }

    pub fn nodes(&self, graph: u64) -> Status<Arc<Vec<Node>>> {
        self.graphs.get(&graph).cloned().ok_or(INVALID_VALUE)
    }

    fn nodes_mut(&mut self, graph: u64) -> Status<&mut Vec<Node>> {
        self.graphs.get_mut(&graph).map(Arc::make_mut).ok_or(INVALID_VALUE)
    }

    pub fn duplicate(&mut self, graph: u64) -> Status<u64> {
        let mut nodes = Vec::clone(&*self.nodes(graph)?);
        in_order(&nodes).ok_or(INVALID_VALUE)?;
        for node in &mut nodes {
            node.grid_id = self.new_grid_id();
            if let Operation::Conditional { bodies, .. } = &mut node.operation {
                *bodies = bodies.iter().map(|&body| self.duplicate(body)).collect::<Status<_>>()?;
            }
        }
        let copy = self.create();
        self.graphs.insert(copy, Arc::new(nodes));
        self.default_conditions.insert(copy, self.default_conditions(graph));
        Ok(copy)
    }

    pub fn set_default_condition(&mut self, graph: u64, condition: u64, value: u32) -> Status {
        self.nodes(graph)?;
        self.default_conditions.entry(graph).or_default().push((condition, value));
        Ok(())
    }

    pub fn default_conditions(&self, graph: u64) -> Vec<(u64, u32)> {
        self.default_conditions.get(&graph).cloned().unwrap_or_default()
    }

    pub fn destroy(&mut self, graph: u64) -> Status {
        self.default_conditions.remove(&graph);
        self.graphs.remove(&graph).map(drop).ok_or(INVALID_VALUE)
    }

    /// Gives an executable graph the operations of `graph`, which must have the same shape.
    pub fn update(&mut self, executable: u64, graph: u64) -> Status {
        // The bodies of conditional nodes must be copies too.
        let (copy, defaults) = (self.duplicate(graph)?, self.default_conditions(graph));
        let new = self.nodes(copy)?;
        self.destroy(copy)?;
        let old = self.nodes_mut(executable)?;
        let shape =
            |node: &Node| (std::mem::discriminant(&node.operation), node.dependencies.clone());
        if !old.iter().map(shape).eq(new.iter().map(shape)) {
            return Err(GRAPH_UPDATE_FAILURE);
        }
        for (old, new) in old.iter_mut().zip(new.iter()) {
            *old = Node { grid_id: old.grid_id, ..new.clone() };
        }
        self.default_conditions.insert(executable, defaults);
        Ok(())
    }

    fn indices(&self, graph: u64, nodes: &[u64]) -> Status<Vec<usize>> {
        let count = self.nodes(graph)?.len();
        let index =
            |&node| Some(locate(node)).filter(|it| it.0 == graph && it.1 < count).map(|it| it.1);
        nodes.iter().map(index).collect::<Option<_>>().ok_or(INVALID_VALUE)
    }

    /// A child graph is copied, since the program may destroy it.
    fn owned(&mut self, operation: Operation) -> Status<Operation> {
        Ok(match operation {
            Operation::Graph { graph } => Operation::Graph { graph: self.duplicate(graph)? },
            other => other,
        })
    }

    fn push(
        &mut self,
        graph: u64,
        dependencies: Vec<usize>,
        operation: Operation,
        caller: &Caller,
    ) -> Status<usize> {
        let operation = self.owned(operation)?;
        let nodes = self.nodes_mut(graph)?;
        nodes.push(Node { operation, caller: caller.clone(), dependencies, grid_id: 0 });
        Ok(nodes.len() - 1)
    }

    /// Returns the new node's handle.
    pub fn add_node(
        &mut self,
        graph: u64,
        dependencies: &[u64],
        operation: Operation,
        caller: &Caller,
    ) -> Status<u64> {
        let dependencies = self.indices(graph, dependencies)?;
        Ok(handle(graph, self.push(graph, dependencies, operation, caller)?))
    }

    /// Changes a node in an executable graph, or with 0 in its own.
    pub fn set_node(&mut self, executable: u64, node: u64, operation: Operation) -> Status {
        let ((own, index), operation) = (locate(node), self.owned(operation)?);
        let nodes = self.nodes_mut(if executable == 0 { own } else { executable })?;
        nodes.get_mut(index).ok_or(INVALID_VALUE)?.operation = operation;
        Ok(())
    }

    pub fn add_dependencies(&mut self, from: &[u64], to: &[u64]) -> Status {
        for (&from, &to) in from.iter().zip(to) {
            let graph = locate(to).0;
            let indices = self.indices(graph, &[from, to])?;
            self.nodes_mut(graph)?[indices[1]].dependencies.push(indices[0]);
        }
        Ok(())
    }

    /// The node's `cudaGraphNodeType`.
    pub fn node_type(&self, node: u64) -> Status<u64> {
        let (graph, index) = locate(node);
        Ok(match self.nodes(graph)?.get(index).ok_or(INVALID_VALUE)?.operation {
            Operation::Launch(_) => 0,
            Operation::Copy { .. } => 1,
            Operation::Fill { .. } => 2,
            Operation::HostFunction { .. } => 3,
            Operation::Graph { .. } => 4,
            Operation::Empty => 5,
            Operation::WaitForEvent { .. } => 6,
            Operation::RecordEvent { .. } => 7,
            Operation::Allocate { .. } => 10,
            Operation::Free { .. } => 11,
            Operation::Conditional { .. } => 13,
        })
    }

    /// The stream in which one branch of a graph runs, when `stream` launches it.
    pub fn branch(&mut self, stream: Stream, number: usize) -> Stream {
        let handle = BRANCH_STREAMS | self.branches.len() as u64;
        *self.branches.entry((stream, number)).or_insert(Stream { handle, is_non_blocking: true })
    }

    pub fn begin_capture(&mut self, stream: Stream, graph: u64, dependencies: &[u64]) -> Status {
        if stream.handle == 0 {
            return Err(CAPTURE_UNSUPPORTED);
        } else if self.captures.contains_key(&stream) {
            return Err(ILLEGAL_STATE);
        }
        let graph = if graph == 0 { self.create() } else { graph };
        let dependencies = self.indices(graph, dependencies)?;
        self.captures
            .insert(stream, Capture { graph, dependencies, origin: stream, is_invalidated: false });
        Ok(())
    }

    /// Returns the graph.
    pub fn end_capture(&mut self, stream: Stream) -> Status<u64> {
        let own = self
            .captures
            .get(&stream)
            .filter(|it| it.origin == stream)
            .ok_or(ILLEGAL_STATE)?
            .clone();
        let ended =
            Vec::from_iter(self.captures.extract_if(|_, it| it.graph == own.graph).map(|it| it.1));
        self.captured_events.retain(|_, it| it.graph != own.graph);
        // The other streams must have joined this one again.
        let (nodes, mut pending) = (self.nodes(own.graph)?, own.dependencies);
        let mut is_joined = vec![false; nodes.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_joined[index], true) {
                pending.extend(&nodes[index].dependencies);
            }
        }
        match () {
            () if ended.iter().any(|it| it.is_invalidated) => Err(CAPTURE_INVALIDATED),
            () if ended.iter().flat_map(|it| &it.dependencies).any(|&it| !is_joined[it]) => {
                Err(CAPTURE_UNJOINED)
            }
            () => Ok(own.graph),
        }
    }

    /// The graph that `stream` is being captured into, the nodes that its next one depends on, and
    /// whether the capture has failed.
    pub fn describe_capture(&self, stream: Stream) -> Option<(u64, Vec<u64>, bool)> {
        let Capture { graph, dependencies, is_invalidated, .. } = self.captures.get(&stream)?;
        Some((*graph, dependencies.iter().map(|&it| handle(*graph, it)).collect(), *is_invalidated))
    }

    pub fn update_capture(&mut self, stream: Stream, nodes: &[u64], replaces: bool) -> Status {
        let indices =
            self.indices(self.captures.get(&stream).ok_or(ILLEGAL_STATE)?.graph, nodes)?;
        self.captures.entry(stream).and_modify(|capture| {
            capture.dependencies.retain(|it| !replaces && !indices.contains(it));
            capture.dependencies.extend(indices);
        });
        Ok(())
    }

    /// The host may not wait for a stream under capture, or with `None` for a device that has one.
    pub fn require_no_capture(&mut self, stream: Option<Stream>) -> Status {
        let mut result = Ok(());
        for (_, capture) in
            self.captures.iter_mut().filter(|it| stream.is_none_or(|stream| stream == *it.0))
        {
            (capture.is_invalidated, result) = (true, Err(CAPTURE_UNSUPPORTED));
        }
        result
    }

    /// Takes an operation that belongs to a capture. Returns false if it is to run now.
    pub fn capture(
        &mut self,
        stream: Stream,
        operation: &Operation,
        caller: &Caller,
    ) -> Status<bool> {
        if let Operation::WaitForEvent { event } = operation
            && let Some(recorded) = self.captured_events.get(event)
        {
            // This is how a stream joins a capture.
            let capture = self.captures.entry(stream).or_insert_with(|| recorded.clone());
            if capture.graph != recorded.graph {
                return Err(CAPTURE_UNSUPPORTED);
            }
            capture.dependencies.retain(|it| !recorded.dependencies.contains(it));
            capture.dependencies.extend(&recorded.dependencies);
            return Ok(true);
        }
        let Some(mut capture) = self.captures.get(&stream).cloned() else { return Ok(false) };
        match *operation {
            _ if capture.is_invalidated => return Err(CAPTURE_INVALIDATED),
            Operation::RecordEvent { event } => drop(self.captured_events.insert(event, capture)),
            _ => {
                let earlier = std::mem::take(&mut capture.dependencies);
                capture.dependencies.push(self.push(
                    capture.graph,
                    earlier,
                    operation.clone(),
                    caller,
                )?);
                self.captures.insert(stream, capture);
            }
        }
        Ok(true)
    }
}
