//! The state of CUDA in one process of the command.

use super::backend::Backend;
use super::device::Device;
use super::graphs::Graphs;
use super::memory::Memory;
use super::modules::Modules;
use super::operation::StreamOperation;
use super::races::RaceDetector;
use super::record::History;
use super::rejections::{CallKind, Rejection, Rejections};
use super::requests::INVALID_VALUE;
use super::virtual_memory::VirtualMemory;
use crate::launches::callers::{Caller, ProcessInfo};
use crate::launches::channel::{Channel, Command};
use crate::launches::server::Reply;
use crate::launches::streams::{Epoch, Stream, VectorClock};
use crate::ptx::launch::{DeviceLimits, LaunchError};
use anyhow::Result;
use std::ops::Range;
use std::sync::Arc;

pub struct Process<'a> {
    pub backend: &'a dyn Backend,
    pub device: Device,
    pub info: Arc<ProcessInfo>,
    pub memory: Memory,
    pub virtual_memory: VirtualMemory,
    pub modules: Modules,
    pub graphs: Graphs,
    pub history: History,
    pub races: RaceDetector<'a>,
    pub rejections: Rejections,
    pub host_functions: HostFunctions,
    pub limits: DeviceLimits,
    /// After a kernel traps, every call fails until the device is reset.
    pub sticky_error: Option<LaunchError>,
    /// The number of launches so far.
    pub launches: usize,
    /// An earlier kernel may have called `malloc`.
    pub has_used_the_heap: bool,
    /// The event that the latest `PollEvent` found not ready.
    pub polled_event: Option<u64>,
    /// The pages that the process protects: a start, an end, and whether they stay readable.
    pub watched: Vec<[u64; 3]>,
}

/// A host function makes nobody wait, but the host may wait for it through a flag or a lock that we
/// cannot see. So it is run as late as possible: until then, the host has certainly not waited for it.
#[derive(Default)]
pub struct HostFunctions {
    pending: Vec<PendingCall>,
    /// Whether the process has made no other request since its last `Idle`.
    pub is_idle: bool,
    /// The host has been seen to wait for one, so later ones run at once.
    pub are_awaited: bool,
    /// One ran before the host was known to have waited for the operations that precede it.
    pub has_assumed_a_wait: bool,
}

struct PendingCall {
    function: u64,
    data: u64,
    epoch: Epoch,
    before: VectorClock,
}

/// How an operation is submitted.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub stream: Stream,
    pub caller: &'a Caller,
    /// The call has no `Async` in its name.
    pub is_synchronous: bool,
    /// Later operations in another stream may run concurrently with this one.
    pub may_overlap: bool,
    /// The `%gridid` of a graph's node, which is the same in each launch of the graph.
    pub grid_id: Option<u32>,
}

impl<'a> Process<'a> {
    pub fn new(
        backend: &'a dyn Backend,
        device: Device,
        info: Arc<ProcessInfo>,
        channel: Channel,
    ) -> Self {
        let (virtual_memory, modules, graphs, history, rejections, host_functions) =
            Default::default();
        let (limits, sticky_error, launches, has_used_the_heap, polled_event, watched) =
            Default::default();
        let (memory, races) = (Memory::new(channel), RaceDetector::new(backend));
        Self {
            backend,
            device,
            info,
            memory,
            virtual_memory,
            modules,
            graphs,
            history,
            races,
            rejections,
            host_functions,
            limits,
            sticky_error,
            launches,
            has_used_the_heap,
            polled_event,
            watched,
        }
    }

    /// Fails a call. The reply's value is the rejection's index.
    pub fn reject(&mut self, caller: &Caller, call: CallKind, why: String) -> Reply {
        Reply {
            status: INVALID_VALUE,
            value: self.rejections.add(caller, Rejection::new(call, why)),
        }
    }

    /// Writes memory, and any other mapping of the same physical memory.
    pub fn store(&mut self, address: u64, bytes: &[u8], unwritten: &[Range<usize>]) -> Result<()> {
        self.memory.store(address, bytes, unwritten)?;
        self.virtual_memory.update_aliases(&mut self.memory, address..address + bytes.len() as u64)
    }

    /// Gives an operation its place in a stream, and reports a race that it has.
    pub fn enqueue(
        &mut self,
        stream: Stream,
        operation: StreamOperation,
        is_dependent: bool,
    ) -> Result<()> {
        let caller = operation.caller.clone();
        let race = self.races.add(stream, operation, is_dependent);
        race.map_or(Ok(()), |(race, launches)| self.backend.report(race, &caller, launches))
    }

    pub fn add_host_function(&mut self, stream: Stream, function: u64, data: u64) -> Result<()> {
        let (epoch, before) = self.races.streams.enqueue(stream);
        self.host_functions.pending.push(PendingCall { function, data, epoch, before });
        if self.host_functions.are_awaited { self.run_host_functions(|_| true) } else { Ok(()) }
    }

    pub fn has_pending_host_functions(&self) -> bool {
        !self.host_functions.pending.is_empty()
    }

    /// Runs the host functions that an operation in `stream` must follow.
    pub fn run_host_functions_before(&mut self, stream: Stream) -> Result<()> {
        if !self.has_pending_host_functions() {
            return Ok(());
        }
        let clock = self.races.streams.clock(stream);
        self.run_host_functions(|epoch| clock.covers(epoch))
    }

    /// Runs the pending host functions that are due. From then on, the host may have waited for them.
    pub fn run_host_functions(&mut self, is_due: impl Fn(Epoch) -> bool) -> Result<()> {
        let HostFunctions { pending, has_assumed_a_wait, .. } = &mut self.host_functions;
        for PendingCall { function, data, epoch, before } in
            pending.extract_if(.., |it| is_due(it.epoch))
        {
            let host = &mut self.races.streams.host;
            *has_assumed_a_wait |= !host.covers(epoch);
            host.join(&before);
            self.memory.channel.send_command(Command::Call, function, data)?;
        }
        Ok(())
    }

    /// Runs the host functions that the host has just waited for.
    pub fn after_a_wait(&mut self) -> Result<()> {
        if !self.has_pending_host_functions() {
            return Ok(());
        }
        let host = self.races.streams.host.clone();
        self.run_host_functions(|epoch| host.covers(epoch))
    }

    pub fn await_device(&mut self) -> Result<()> {
        self.races.streams.await_device();
        self.after_a_wait()
    }

    pub fn await_stream(&mut self, stream: Stream) -> Result<()> {
        self.races.streams.await_stream(stream);
        self.after_a_wait()
    }
}
