//! Passes each request of the stand-in runtime to the part of `Runtime` that handles it.

use super::program::{Next, Recorded};
use super::races::Submission;
use super::rejections::Rejection;
use super::requests::Request;
use super::runtime::{INVALID_VALUE, OUT_OF_MEMORY, Runtime};
use crate::launches::channel::Channel;
use crate::launches::error::RecordingError::NotCovered;
use crate::launches::server::{self, Reply, RequestHandler};
use crate::launches::snapshot::Region;
use crate::ptx::launch::TensorMap;
use crate::support::cancel;
use anyhow::{Result, bail};

/// Serves until `visit` or the deadline stops the program. When the program ends by itself, fails
/// with `RecordingError::Disconnected`.
pub fn serve(runtime: &mut Runtime, visit: impl FnMut(Recorded) -> Result<Next>) -> Result<()> {
    server::serve(&mut Dispatcher { runtime, visit })
}

struct Dispatcher<'r, 'a, Visit> {
    runtime: &'r mut Runtime<'a>,
    visit: Visit,
}

impl<Visit: FnMut(Recorded) -> Result<Next>> RequestHandler for Dispatcher<'_, '_, Visit> {
    type Request = Request;

    fn channel(&mut self) -> &mut Channel {
        &mut self.runtime.memory.channel
    }

    fn handle(&mut self, request: Request) -> Result<Option<Reply>> {
        let runtime = &mut *self.runtime;
        cancel::check()?;
        if runtime.device.is_past_the_deadline() {
            runtime.is_out_of_time = true;
            return Ok(None);
        }
        let channel = &mut runtime.memory.channel;
        Ok(Some(match request {
            Request::Launch(launch) => return runtime.launch(launch, &mut self.visit),
            Request::Uncovered { what } => bail!(NotCovered(what.read(channel)?)),
            Request::Allocate { size } => runtime.allocate(size)?,
            Request::MapHostMemory { start, size, kind } => {
                let region = Region { range: start..start.saturating_add(size), symbol: None };
                runtime.memory.map_host_memory(region, kind);
                Reply::OK
            }
            Request::Free { start, kind } => runtime.free(start, kind)?,
            Request::ClassifyAddress { address } => {
                Reply::value(runtime.memory.kind_at(address) as u64)
            }
            Request::Copy(copy) => runtime.copy(copy)?,
            Request::Fill { to, value, size } => runtime.fill(to, value as u8, size)?,
            Request::RegisterVariable { name, managed, .. } => {
                let name = name.read(channel)?;
                Reply::value(runtime.register_variable(&name, managed)?)
            }
            Request::DescribeKernel { name, out } => {
                let (name, usage) = (name.read(channel)?, &runtime.device.usage);
                let resources = [usage.static_shared_bytes(&name), usage.max_threads(&name)];
                channel.write(out, resources.map(u64::to_le_bytes).as_flattened())?;
                Reply::OK
            }
            Request::Reset => {
                runtime.reset()?;
                Reply::OK
            }
            Request::SetLimit { size, is_heap } => {
                if runtime.set_limit(size, is_heap) {
                    Reply::OK
                } else {
                    Reply::error(OUT_OF_MEMORY)
                }
            }
            Request::Submit { stream, mode, callers, has_non_blocking_streams } => {
                let may_overlap = stream.handle != 0 || has_non_blocking_streams;
                let callers = callers.read(channel)?;
                runtime.races.submission = Submission { stream, mode, may_overlap, callers };
                Reply::OK
            }
            Request::Synchronise { call, stream, event } => {
                runtime.synchronise(call, stream, event);
                Reply::OK
            }
            Request::ListWatchedPages { list, capacity, page_size } => {
                Reply::value(runtime.list_watched_pages(list, capacity, page_size)?)
            }
            Request::HostAccess { address, writes, callers, page_size } => {
                Reply::value(runtime.check_host_access(address, writes, callers, page_size)?.into())
            }
            Request::RejectLaunch(launch) => Reply::value(runtime.reject_launch(launch)?),
            Request::ValidateTensorMap { address } => {
                let bytes = channel.read(address, TensorMap::BYTES as u64)?;
                let is_valid = TensorMap::all_in(&bytes).next().is_some();
                if is_valid { Reply::OK } else { Reply::error(INVALID_VALUE) }
            }
            Request::RejectCall { call, why, callers } => {
                let rejection = Rejection::new(call, channel.read_c_string(why)?);
                Reply::value(runtime.rejections.add(callers.read(channel)?, rejection))
            }
            Request::ErrorRead { index } => {
                runtime.rejections.mark_error_read(index);
                Reply::OK
            }
        }))
    }
}
