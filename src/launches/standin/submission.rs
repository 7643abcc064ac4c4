//! Takes each operation to its stream or its graph, and runs graphs.

use super::graphs;
use super::operation::StreamOperation;
use super::process::{Process, Submission};
use super::requests::{ConditionalKind, INVALID_VALUE, OUT_OF_MEMORY, Operation, Target};
use crate::emulator::interpreter::Use;
use crate::launches::callers::Caller;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::Reply;
use crate::launches::streams::{Stream, VectorClock};
use crate::support::cancel;
use anyhow::{Result, ensure};
use std::time::Instant;

impl Process<'_> {
    pub fn submit(
        &mut self,
        target: Target,
        mut operation: Operation,
        caller: &Caller,
    ) -> Result<Reply> {
        let mut reply = Reply::OK;
        match &mut operation {
            Operation::Launch(launch) => {
                if let Some(rejection) = self.reject_launch(launch, caller)? {
                    return Ok(rejection);
                }
            }
            Operation::Allocate { size, .. } if !self.has_space_for(*size)? => {
                return Ok(Reply::error(OUT_OF_MEMORY));
            }
            // A graph's allocation has its address from the start, and the same one in each launch.
            Operation::Allocate { size, address } => {
                *address = self.memory.new_address(*size);
                reply = Reply::value(*address);
            }
            _ => {}
        }
        let added = match target {
            Target::Stream { stream, is_synchronous, has_non_blocking_streams } => {
                match self.graphs.capture(stream, &operation, caller) {
                    Ok(false) => {
                        let may_overlap = stream.handle != 0 || has_non_blocking_streams;
                        return self.perform(
                            &operation,
                            Submission {
                                stream,
                                caller,
                                is_synchronous,
                                may_overlap,
                                grid_id: None,
                            },
                        );
                    }
                    captured => captured.map(drop),
                }
            }
            Target::NewNode { graph, dependencies, out } => {
                let node = self.graphs.add_node(graph, &dependencies, operation, caller);
                node.iter().try_for_each(|&node| self.memory.channel.write_words(out, [node]))?;
                node.map(drop)
            }
            Target::Node { executable, node } => self.graphs.set_node(executable, node, operation),
        };
        Ok(added.map_or_else(Reply::error, |()| reply))
    }

    fn perform(&mut self, operation: &Operation, submission: Submission) -> Result<Reply> {
        let stream = submission.stream;
        if matches!(
            operation,
            Operation::Launch(_)
                | Operation::Copy { .. }
                | Operation::Fill { .. }
                | Operation::Free { .. }
        ) {
            self.run_host_functions_before(stream)?;
        }
        match *operation {
            Operation::Launch(ref launch) => return self.launch(launch, submission),
            Operation::Copy { to, from, extent } => {
                return self.copy([to, from], extent, submission);
            }
            Operation::Fill { to, extent, value, element_size } => {
                let element = &value.to_le_bytes()[..element_size.clamp(1, 4) as usize];
                return self.fill(to, extent, element, submission);
            }
            Operation::Allocate { size, address } => {
                return self.allocate_in_stream(address..address + size, submission);
            }
            Operation::Free { address } => return self.free_in_stream(address, submission),
            Operation::Graph { graph } => return self.launch_graph(graph, stream),
            Operation::Conditional { condition, kind, ref bodies } => {
                return self.run_conditional(condition, kind, bodies, submission);
            }
            Operation::HostFunction { function, data } => {
                self.add_host_function(stream, function, data)?
            }
            Operation::RecordEvent { event } => self.races.streams.record_event(stream, event),
            Operation::WaitForEvent { event } => self.races.streams.wait_for_event(stream, event),
            Operation::Empty => drop(self.races.streams.enqueue(stream)),
        }
        Ok(Reply::OK)
    }

    fn run_conditional(
        &mut self,
        condition: u64,
        kind: ConditionalKind,
        bodies: &[u64],
        Submission { stream, caller, .. }: Submission,
    ) -> Result<Reply> {
        loop {
            if self.memory.range_error(condition, 4, true).is_some() {
                return Ok(Reply::error(INVALID_VALUE));
            }
            let uses = vec![(Vec::from_iter(Some(condition..condition + 4)), Use::READ)];
            self.enqueue(
                stream,
                StreamOperation::on_ranges("a conditional node", caller, uses),
                false,
            )?;
            let value = self
                .memory
                .load(condition, 4)?
                .bytes
                .first_chunk()
                .map_or(0, |it| u32::from_le_bytes(*it));
            let chosen = if kind == ConditionalKind::Switch {
                value as usize
            } else {
                usize::from(value == 0)
            };
            let Some(&body) = bodies.get(chosen) else { return Ok(Reply::OK) };
            let reply = self.launch_graph(body, stream)?;
            if kind != ConditionalKind::While || reply.status != 0 || self.sticky_error.is_some() {
                return Ok(reply);
            }
            // The process is waiting for this one call, so nothing else would end an endless loop.
            cancel::check()?;
            ensure!(
                self.backend.deadline().is_none_or(|it| Instant::now() < it),
                NotCovered("a loop in a graph that outlasts --time-limit".into())
            );
        }
    }

    /// A node continues the stream of a node that it depends on, unless another has. Otherwise it
    /// begins a branch in a stream of its own. So only the graph's edges order its nodes.
    fn launch_graph(&mut self, graph: u64, stream: Stream) -> Result<Reply> {
        let nodes = self.graphs.nodes(graph).ok();
        let Some((order, nodes)) = nodes.and_then(|it| Some((graphs::in_order(&it)?, it))) else {
            return Ok(Reply::error(INVALID_VALUE));
        };
        for (condition, value) in self.graphs.default_conditions(graph) {
            self.store(condition, &value.to_le_bytes(), &[])?;
        }
        let start = self.races.streams.clock(stream);
        // For each node that has run: the clock after it, and its stream until another node takes that.
        let mut finished: Vec<(VectorClock, Option<Stream>)> =
            vec![Default::default(); nodes.len()];
        let mut branches = Vec::new();
        for index in order {
            let node = &nodes[index];
            let continued = node.dependencies.iter().find_map(|&it| finished[it].1.take());
            let branch = continued.unwrap_or_else(|| {
                branches.push(self.graphs.branch(stream, branches.len()));
                branches[branches.len() - 1]
            });
            for clock in node.dependencies.iter().map(|&it| &finished[it].0).chain([&start]) {
                self.races.streams.wait_for(branch, clock);
            }
            let (caller, grid_id) = (&node.caller, Some(node.grid_id));
            let submission = Submission {
                stream: branch,
                caller,
                is_synchronous: false,
                may_overlap: true,
                grid_id,
            };
            let reply = self.perform(&node.operation, submission)?;
            if reply.status != 0 || self.sticky_error.is_some() {
                return Ok(reply);
            }
            finished[index] = (self.races.streams.clock(branch), Some(branch));
        }
        for branch in branches {
            let end = self.races.streams.clock(branch);
            self.races.streams.wait_for(stream, &end);
        }
        Ok(Reply::OK)
    }
}
