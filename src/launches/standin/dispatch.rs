//! Passes each request of the stand-in library to the part of `Process` that handles it.

use super::device::Device;
use super::graphs::{self, Status};
use super::memory::{MemoryKind, Origin};
use super::process::Process;
use super::rejections::Rejection;
use super::requests::{
    FILE_NOT_FOUND, INVALID_VALUE, NOT_FOUND, NOT_READY, OUT_OF_MEMORY, Request,
};
use crate::launches::error::RecordingError::{ForeignDriver, ForeignRuntime, NotCovered};
use crate::launches::ledger::image;
use crate::launches::server::Reply;
use crate::ptx::launch::{DeviceLimits, TensorMap};
use anyhow::{Result, bail};

fn reply(status: Status<u64>) -> Reply {
    status.map_or_else(Reply::error, Reply::value)
}

fn done(status: Status) -> Reply {
    reply(status.map(|()| 0))
}

impl Process<'_> {
    pub fn handle(&mut self, request: Request) -> Result<Reply> {
        let is_a_call = !matches!(request, Request::Idle | Request::HostAccess { .. });
        let ignores_a_trap = matches!(
            request,
            Request::Reset | Request::ErrorRead { .. } | Request::DescribeDevice { .. }
        );
        self.host_functions.is_idle &= !is_a_call;
        if let Some(error) = self.sticky_error.filter(|_| is_a_call && !ignores_a_trap) {
            return Ok(Reply::error(error as u64));
        }
        // The process changes the protection of pages only around a call.
        let may_change_pages = !matches!(request, Request::HostAccess { .. });
        let reply = self.dispatch(request)?;
        if may_change_pages {
            self.update_watched_pages()?;
        }
        Ok(reply)
    }

    fn dispatch(&mut self, request: Request) -> Result<Reply> {
        let range = |start: u64, size: u64| start..start.saturating_add(size);
        Ok(match request {
            Request::NotCovered { what } => bail!(NotCovered(what.to_string())),
            Request::ForeignRuntime { file } => bail!(ForeignRuntime(file.to_string())),
            Request::ForeignDriver { file } => bail!(ForeignDriver(file.to_string())),
            Request::DescribeDevice { out } => {
                self.memory
                    .channel
                    .write_words(out, self.device.attributes().into_iter().map(|it| it.1))?;
                Reply::value(Device::MEMORY_BYTES)
            }
            Request::SetLimit { size, is_heap } => self.set_limit(size, is_heap),
            Request::Reset => self.reset()?,

            Request::Allocate { size } => self.allocate(size, Origin::Plain)?,
            Request::CreateDescriptor { bytes } => {
                let allocated = self.allocate(bytes.len() as u64, Origin::Plain)?;
                self.memory.store(allocated.value, &bytes, &[])?;
                allocated
            }
            Request::MapHostMemory { start, size, kind } => {
                self.map_host_memory(range(start, size), kind)
            }
            Request::Free { start, kind, caller } => {
                self.free(start, kind, &self.info.caller(caller))?
            }
            Request::DescribeAddress { address, out } => {
                let found = self.memory.at(address).filter(|it| it.range.contains(&address));
                let (kind, range) =
                    found.map_or((MemoryKind::Pageable, 0..0), |it| (it.kind, it.range.clone()));
                self.memory
                    .channel
                    .write_words(out, [kind as u64, range.start, range.end - range.start])?;
                Reply::OK
            }
            Request::ReserveAddresses { size, alignment, wanted } => {
                self.virtual_memory.reserve(size, alignment, wanted)
            }
            Request::CreatePhysicalMemory { size, .. } | Request::Map { size, .. }
                if !self.has_space_for(size)? =>
            {
                Reply::error(OUT_OF_MEMORY)
            }
            Request::CreatePhysicalMemory { size, properties } => {
                self.virtual_memory.create(size, properties.into_vec())
            }
            Request::DescribePhysicalMemory { handle, out } => {
                match self.virtual_memory.properties(handle) {
                    Some(properties) => {
                        self.memory.channel.write(out, properties).map(|()| Reply::OK)?
                    }
                    None => Reply::error(INVALID_VALUE),
                }
            }
            Request::ReleasePhysicalMemory { handle } => self.virtual_memory.release(handle),
            Request::Map { address, size, offset, handle } => {
                self.virtual_memory.map(&mut self.memory, range(address, size), offset, handle)?
            }
            Request::Unmap { address, size } => {
                self.virtual_memory.unmap(&mut self.memory, range(address, size))?
            }
            Request::ValidateTensorMap { bytes } => {
                let address = bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
                let is_accepted = |(_, map): (_, TensorMap)| {
                    map.is_accepted_by_driver(address)
                        && (self.device.arch.number >= 100 || !map.needs_sm_100())
                };
                if TensorMap::all_in(&bytes).any(is_accepted) {
                    Reply::OK
                } else {
                    Reply::error(INVALID_VALUE)
                }
            }

            Request::LoadModule { image } => {
                let images = image::load(&mut self.memory.channel, image)?;
                self.modules.load(images, self.device)
            }
            Request::LoadModuleFile { path } => {
                match std::fs::read(self.info.resolve(path.as_path())) {
                    Ok(bytes) => self.modules.load(image::in_bytes(&bytes), self.device),
                    Err(_) => Reply::error(FILE_NOT_FOUND),
                }
            }
            Request::FindKernel { module, name } => {
                self.modules.find_kernel(module, name.to_string())?
            }
            Request::FindVariable { module, name, managed, size_out } => {
                let name = name.to_string();
                match self.with_loader(|modules, loader| {
                    modules.find_variable(module, &name, managed, loader)
                })? {
                    Some(found) => {
                        self.memory.channel.write_words(size_out, [found.end - found.start])?;
                        Reply::value(found.start)
                    }
                    None => Reply::error(NOT_FOUND),
                }
            }
            Request::ListParameters { kernel, out } => {
                let parameters = &self.code(kernel)?.parameters;
                let words = parameters.iter().flat_map(|it| [it.start as u64, it.len() as u64]);
                self.memory.channel.write_words(out, words)?;
                Reply::value(parameters.len() as u64)
            }
            Request::GetKernelAttribute { kernel, attribute } => {
                Reply::value(self.kernel_attribute(kernel, attribute)?)
            }
            Request::SetKernelAttribute { kernel, attribute, value } => {
                self.set_kernel_attribute(kernel, attribute, value)?
            }
            Request::Occupancy { kernel, threads, shared_bytes } => {
                Reply::value(self.occupancy(kernel, threads, shared_bytes)?)
            }

            Request::Submit { target, operation, caller } => {
                self.submit(target, operation, &self.info.caller(caller))?
            }
            Request::AwaitDevice => {
                let allowed = self.graphs.require_no_capture(None);
                allowed.iter().try_for_each(|()| self.await_device())?;
                done(allowed)
            }
            Request::AwaitStream { stream } => {
                let allowed = self.graphs.require_no_capture(Some(stream));
                allowed.iter().try_for_each(|()| self.await_stream(stream))?;
                done(allowed)
            }
            // A program that asks again is waiting for the event.
            Request::PollEvent { event }
                if !self.races.streams.is_awaited(event)
                    && self.polled_event.replace(event) != Some(event) =>
            {
                Reply::error(NOT_READY)
            }
            Request::AwaitEvent { event } | Request::PollEvent { event } => {
                self.polled_event = None;
                self.races.streams.await_event(event);
                self.after_a_wait().map(|()| Reply::OK)?
            }
            Request::Idle => {
                if std::mem::replace(&mut self.host_functions.is_idle, true)
                    && self.has_pending_host_functions()
                {
                    self.host_functions.are_awaited = true;
                    self.run_host_functions(|_| true)?;
                }
                Reply::OK
            }
            Request::HostAccess { start, size, writes, caller } => Reply::value(
                self.check_host_access(range(start, size), writes, &self.info.caller(caller))?
                    .into(),
            ),

            Request::CreateGraph => Reply::value(self.graphs.create()),
            Request::SetDefaultCondition { graph, condition, value } => {
                done(self.graphs.set_default_condition(graph, condition, value))
            }
            Request::CloneGraph { graph } => reply(self.graphs.duplicate(graph)),
            Request::DestroyGraph { graph } => done(self.graphs.destroy(graph)),
            Request::UpdateGraph { executable, graph } => {
                done(self.graphs.update(executable, graph))
            }
            Request::AddDependencies { from, to } => done(self.graphs.add_dependencies(&from, &to)),
            Request::ListNodes { graph, only_roots, out, capacity } => {
                let Ok(nodes) = self.graphs.nodes(graph) else {
                    return Ok(Reply::error(INVALID_VALUE));
                };
                let listed =
                    (0..nodes.len()).filter(|&it| !only_roots || nodes[it].dependencies.is_empty());
                let listed = Vec::from_iter(listed.take(if out == 0 {
                    usize::MAX
                } else {
                    capacity as usize
                }));
                let handles = listed.iter().map(|&index| graphs::handle(graph, index));
                self.memory.channel.write_words(out, handles.take(capacity as usize))?;
                Reply::value(listed.len() as u64)
            }
            Request::NodeType { node } => reply(self.graphs.node_type(node)),
            Request::BeginCapture { stream, graph, dependencies } => {
                done(self.graphs.begin_capture(stream, graph, &dependencies))
            }
            Request::EndCapture { stream } => reply(self.graphs.end_capture(stream)),
            Request::DescribeCapture { stream, out, capacity } => {
                let Some((graph, mut nodes, is_invalidated)) = self.graphs.describe_capture(stream)
                else {
                    return Ok(Reply::OK);
                };
                nodes.truncate(capacity as usize);
                self.memory
                    .channel
                    .write_words(out, [graph, nodes.len() as u64].into_iter().chain(nodes))?;
                Reply::value(1 + u64::from(is_invalidated))
            }
            Request::UpdateCapture { stream, dependencies, replaces } => {
                done(self.graphs.update_capture(stream, &dependencies, replaces))
            }

            Request::RejectCall { call, why, caller } => Reply::value(
                self.rejections
                    .add(&self.info.caller(caller), Rejection::new(call, why.to_string())),
            ),
            Request::ErrorRead { index } => {
                self.rejections.mark_error_read(index);
                Reply::OK
            }
        })
    }

    /// Sets the size of the heap or of the stack, unless no GPU would allow that size.
    fn set_limit(&mut self, size: u64, is_heap: bool) -> Reply {
        let mut limits = self.limits;
        *(if is_heap { &mut limits.heap_bytes } else { &mut limits.stack_bytes }) = Some(size);
        if !limits.is_possible() {
            return Reply::error(OUT_OF_MEMORY);
        }
        self.limits = limits;
        Reply::OK
    }

    /// Does what `cudaDeviceReset` does.
    fn reset(&mut self) -> Result<Reply> {
        self.await_device()?;
        self.memory.free_all_but_variables();
        (self.limits, self.sticky_error) = (DeviceLimits::default(), None);
        self.virtual_memory = Default::default();
        self.modules.initialise(&mut self.memory, |_, _| true)?;
        Ok(Reply::OK)
    }
}
