//! Handles the events and requests of one process of the application.

use super::graphs::Graphs;
use super::memory::{self, ApplicationMemory, Arrays, Origin};
use super::modules::{Kernel, Loaded, LoadedModules};
use super::order::{Order, Place, Position};
use super::recorded::{Ending, Novelty, RecordedLaunch};
use super::requests::{BeforeLaunch, Context, Event, LaunchRequest, Request};
use super::session::Session;
use super::snapshot::{self, AddressMap, DeviceMemory, Snapshot};
use crate::launches::callers::ProcessInfo;
use crate::launches::channel::{Channel, Text};
use crate::launches::describe;
use crate::launches::error::RecordingError::{self, NotCovered};
use crate::launches::ledger::assembly::Links;
use crate::launches::ledger::image;
use crate::launches::placed::PlacedLaunch;
use crate::launches::server::{MALFORMED_REQUEST, Reply, RequestHandler};
use crate::launches::streams::Stream;
use crate::ptx::launch::{DeviceLimits, Grouping, Image, Launch};
use crate::ptx::names;
use crate::support::cache;
use anyhow::{Context as _, Result, bail};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

pub struct Process<'a> {
    session: &'a Session<'a>,
    channel: Channel,
    info: Arc<ProcessInfo>,
    modules: LoadedModules,
    links: Links,
    graphs: Graphs,
    order: Order,
    /// By their numbers.
    accepted: HashMap<usize, Accepted>,
    /// When the application was last held up for a recording, or when that last ended.
    since: Instant,
    /// The recorded launch that is under way.
    running: Option<(RecordedLaunch, Position)>,
    /// The arrays of the latest launch, which the next one often shares.
    arrays: Arc<Arrays>,
}

/// A launch that is about to be recorded.
struct Accepted {
    novelty: Novelty,
    position: Position,
    /// Of a graph's node that was captured.
    origin: Option<Origin>,
}

impl RequestHandler for Process<'_> {
    type Request = (Vec<Event>, Request);

    fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    fn handle(&mut self, (events, request): Self::Request) -> Result<Option<Reply>> {
        events.into_iter().try_for_each(|event| self.note(event))?;
        self.answer(request).map(Some)
    }
}

impl<'a> Process<'a> {
    pub fn new(session: &'a Session<'a>, channel: Channel, info: Arc<ProcessInfo>) -> Self {
        let (modules, links, graphs, order, accepted, running, arrays) = Default::default();
        let since = Instant::now();
        Self {
            session,
            channel,
            info,
            modules,
            links,
            graphs,
            order,
            accepted,
            since,
            running,
            arrays,
        }
    }

    /// For when the connection has closed.
    pub fn finish(mut self) -> Result<()> {
        self.session.state().summary.has_unchecked_overlap |= self.order.has_unchecked_overlap;
        self.hand_over(Ending::Failed("the application ended before the kernel did".into()))
    }

    fn note(&mut self, event: Event) -> Result<()> {
        let streams = &mut self.order.streams;
        match event {
            Event::Launched { kernel, stream } => {
                self.session.state().count(kernel)?;
                streams.enqueue(stream);
            }
            Event::Submitted { stream } => self.order.add_other_work(stream),
            Event::AwaitDevice => streams.await_device(),
            Event::AwaitStream { stream } => streams.await_stream(stream),
            Event::AwaitEvent { event } => streams.await_event(event),
            Event::RecordEvent { stream, event } => streams.record_event(stream, event),
            Event::WaitForEvent { stream, event } => {
                streams.wait_for_event(stream, event);
                // A dependent launch that follows may have been made to wait for its primary in this way.
                streams.enqueue(stream);
            }
            Event::Allocated { start, size } => {
                self.order.forget(start..start.saturating_add(size))
            }
            Event::ModuleOfLibrary { module, library } => {
                self.modules.insert(module, Loaded::SameAs(library))
            }
            Event::GraphDestroyed { graph } => drop(self.graphs.by_handle.remove(&graph)),
        }
        Ok(())
    }

    fn answer(&mut self, request: Request) -> Result<Reply> {
        let Self { session, channel, info, .. } = self;
        let read_file =
            |path: Text| std::fs::read(info.resolve(path.as_path())).unwrap_or_default();
        match request {
            Request::Flush => {}
            Request::Unwatchable { why } => {
                session.state().summary.unwatchable.insert(why.to_string());
            }
            Request::Omission { what } => session.omit(what.to_string()),

            Request::ImageLoaded { module, image, is_lasting: true } => {
                self.modules.insert(module, Loaded::Lasting(image))
            }
            Request::ImageLoaded { module, image, .. } => {
                self.modules.insert(module, Loaded::of(image::load(channel, image)?))
            }
            Request::FileLoaded { module, path } => {
                self.modules.insert(module, Loaded::of(image::in_bytes(&read_file(path))))
            }
            Request::LinkData { link, data, size } => {
                self.links.add(link, &channel.read(data, size)?)
            }
            Request::LinkFile { link, path } => self.links.add(link, &read_file(path)),
            Request::LinkOutput { link, cubin: 0 } => self.links.forget(link),
            Request::LinkOutput { link, cubin } => {
                for output in image::load(channel, cubin)? {
                    self.links.enter(link, &output, None, &session.compilers.packages())?;
                }
            }
            Request::FindKernel { module, symbol, card, architecture } => {
                let read = |images: &[_]| session.module(images, &info.executable, architecture);
                let module = self.modules.find(module, architecture, channel, read)?;
                let (symbol, card) = (symbol.to_string(), card.to_string());
                let name = names::readable(&symbol);
                let (index, is_offered) =
                    session.add_kernel(Kernel { symbol, name, card, architecture, module });
                return Ok(Reply { status: is_offered.into(), value: index as u64 });
            }

            Request::Offer(launch) => return self.offer(&launch).map(Reply::value),
            Request::BeforeLaunch(request) => {
                let kernel = session.state().tally(request.launch.kernel)?.kernel.clone();
                let recorded = self.record(*request, kernel.clone());
                self.omit_if_not_covered(recorded, &kernel)?;
            }
            Request::AfterLaunch { error, was_refused } => self.after_launch(error, was_refused)?,

            Request::OfferCaptured(launch) => {
                self.graphs.note_capture(&launch, None);
                return Ok(Reply::value(
                    session.may_want(launch.kernel, launch.shape(None))?.into(),
                ));
            }
            Request::Captured(launch, context) => {
                let origin = self.origin(context);
                self.graphs.note_capture(&launch, Some(origin));
            }
            Request::DescribeGraph { graph, nodes } => self.graphs.describe(graph, nodes),
            Request::OfferGraph { graph, stream, numbers } => {
                return self
                    .offer_graph(graph, stream, numbers)
                    .map(|any| Reply::value(any.into()));
            }
        }
        Ok(Reply::OK)
    }

    fn omit_if_not_covered(&self, result: Result<()>, kernel: &Kernel) -> Result<()> {
        let Err(error) = result else { return Ok(()) };
        let NotCovered(what) = error.downcast()? else { bail!(RecordingError::Disconnected) };
        self.session.omit(format!("`{}`: {what}", names::without_arguments(&kernel.name)));
        Ok(())
    }

    fn origin(&mut self, context: Context) -> Origin {
        let arrays = Arrays::read(&context.arrays);
        if arrays != *self.arrays {
            self.arrays = Arc::new(arrays);
        }
        Origin { caller: self.info.caller(context.caller), arrays: self.arrays.clone() }
    }

    fn offer(&mut self, launch: &LaunchRequest) -> Result<u64> {
        let in_process = Place::next(&mut self.order.streams, launch.stream, launch.is_dependent);
        let shape = launch.shape(Some(launch.stream));
        let Some((number, novelty)) = self.session.offer(launch.kernel, shape)? else {
            return Ok(0);
        };
        let position = Position { in_process, in_graph: None };
        self.accepted.insert(number, Accepted { novelty, position, origin: None });
        self.since = Instant::now();
        Ok(number as u64)
    }

    fn offer_graph(&mut self, handle: u64, stream: Stream, out: u64) -> Result<bool> {
        let graph = self.graphs.by_handle.get_mut(&handle).context(MALFORMED_REQUEST)?;
        let streams = &mut self.order.streams;
        streams.wait_for(stream, &graph.last_launch);
        let in_process = Place::next(streams, stream, false);
        graph.last_launch = streams.clock(stream);
        let mut numbers = vec![0; graph.kernels.len()];
        for (node, slot) in graph.kernels.iter().zip(&mut numbers) {
            let Some(node) = node else { continue };
            let Some((number, novelty)) = self.session.offer(node.kernel, node.shape)? else {
                continue;
            };
            let position =
                Position { in_process: in_process.clone(), in_graph: Some(node.place.clone()) };
            self.accepted
                .insert(number, Accepted { novelty, position, origin: node.origin.clone() });
            *slot = number as u64;
        }
        let is_wanted = numbers.iter().any(|&number| number != 0);
        if is_wanted {
            self.channel.write_words(out, numbers)?;
            self.since = Instant::now();
        }
        Ok(is_wanted)
    }

    fn record(&mut self, request: BeforeLaunch, kernel: Arc<Kernel>) -> Result<()> {
        let BeforeLaunch { number, launch, context, obstacle, maps, heap_bytes, stack_bytes } =
            request;
        let Accepted { novelty, position, origin } =
            self.accepted.remove(&number).context(MALFORMED_REQUEST)?;
        if !obstacle.0.is_empty() {
            bail!(NotCovered(obstacle.to_string()));
        }
        let mut now = self.origin(context);
        // Today's arrays say nothing of the memory of a graph's node.
        if position.in_graph.is_some() {
            now.arrays = Arc::default();
        }
        let Origin { caller, arrays } = origin.unwrap_or(now);
        let launch = Launch {
            entry: kernel.symbol.clone(),
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            grouping: Grouping::unpacked(launch.packed_grouping),
            order: Default::default(),
            args: launch
                .arguments
                .into_iter()
                .map(|bytes| Image::plain(bytes.into_vec()))
                .collect(),
        };
        let mut memory = ApplicationMemory::new(
            &mut self.channel,
            &maps.to_string(),
            &arrays,
            self.session.options,
        );
        let Snapshot { mut plan, regions } =
            with_variables(self.session, &mut memory, launch, &kernel)?;
        plan.limits = DeviceLimits {
            heap_bytes: (heap_bytes > DeviceLimits::DEFAULT_HEAP)
                .then_some(heap_bytes.min(DeviceLimits::MAX_HEAP)),
            stack_bytes: (stack_bytes > DeviceLimits::DEFAULT_STACK)
                .then_some(stack_bytes.min(DeviceLimits::MAX_STACK)),
        };
        let cut = (0..regions.len()).filter(|&index| memory.is_cut(&regions[index])).collect();
        let has_array_bounds =
            regions.iter().all(|it| it.symbol.is_some() || arrays.at(it.range.start).is_some());
        let placed =
            PlacedLaunch { plan, ranges: regions.into_iter().map(|it| it.range).collect() };
        let ending = Ending::Finished(Vec::new());
        self.running = Some((
            RecordedLaunch {
                number,
                kernel,
                placed,
                cut,
                has_array_bounds,
                caller,
                novelty,
                ending,
            },
            position,
        ));
        Ok(())
    }

    fn after_launch(&mut self, error: Text, was_refused: bool) -> Result<()> {
        let Some((RecordedLaunch { placed, .. }, _)) = &self.running else { return Ok(()) };
        let ending = match (error.0.is_empty(), was_refused) {
            (false, true) => Ending::Refused(error.to_string()),
            (false, false) => Ending::Failed(format!("the kernel trapped with {error}")),
            (true, _) if !self.session.options.is_for_later => Ending::Finished(Vec::new()),
            (true, _) => {
                let addresses = AddressMap::new(&placed.ranges);
                let results =
                    placed.ranges.iter().zip(&placed.plan.buffers).map(|(range, before)| {
                        let after = Image::plain(memory::fetch(&mut self.channel, range)?);
                        let unwritten = after.poisoned_within(&before.image.unwritten);
                        Ok(addresses.extract_pointers(after.with_unwritten(unwritten)))
                    });
                let results: Result<_> = results.collect();
                results.map_or(
                    Ending::Failed("its results could not be read".into()),
                    Ending::Finished,
                )
            }
        };
        self.hand_over(ending)
    }

    /// Gives the running launch to the consumer.
    fn hand_over(&mut self, ending: Ending) -> Result<()> {
        let Some((mut launch, position)) = self.running.take() else { return Ok(()) };
        let RecordedLaunch { number, kernel, placed, novelty, .. } = &launch;
        let key = cache::key(&(&kernel.module.code.hashes, &placed.plan, &placed.ranges));
        let first = *self.session.state().recorded.entry(key).or_insert(*number);
        let (is_new, is_a_repeat) = (first == *number, *novelty == Novelty::Repeat);
        (launch.number, launch.ending) = (first, ending);
        let launch = Arc::new(launch);
        if is_new {
            self.omit_if_not_covered(self.session.consumer.take(launch.clone()), &launch.kernel)?;
        }
        if !matches!(launch.ending, Ending::Refused(_)) {
            let overlaps = self.order.add(launch, position);
            overlaps.into_iter().for_each(|overlap| self.session.consumer.take_overlap(overlap));
        }
        let began = std::mem::replace(&mut self.since, Instant::now());
        if is_a_repeat {
            self.session.state().spent_on_repeats += began.elapsed();
        }
        Ok(())
    }
}

/// A snapshot with all the variables of the kernel's module: only its source tells which it uses.
fn with_variables(
    session: &Session,
    memory: &mut ApplicationMemory,
    launch: Launch,
    kernel: &Kernel,
) -> Result<Snapshot> {
    if kernel.module.code.hashes.is_empty() {
        session
            .omit(format!("the variables of `{}`, whose module was not seen to load", kernel.name));
    }
    let (mut variables, mut untouched) = (Vec::new(), HashSet::new());
    for variable in &kernel.module.variables {
        let name = names::readable(&variable.symbol);
        let Some(region) = memory.variable(&variable.symbol)? else { continue };
        if describe::is_library_variable(&name) || names::is_compiler_generated(&variable.symbol) {
            continue;
        }
        let is_untouched = variable.has_initial_value(&memory.read(&region)?.bytes);
        if !is_untouched
            && session.options.is_for_later
            && names::in_source(&variable.symbol).is_none()
        {
            session.omit(format!("the value of `{name}`, which a launch file cannot name"));
            continue;
        }
        untouched.extend(is_untouched.then_some(&variable.symbol));
        variables.push(region);
    }
    let mut snapshot = snapshot::take(memory, launch, variables)?;
    for buffer in &mut snapshot.plan.buffers {
        if buffer.symbol.as_ref().is_some_and(|symbol| untouched.contains(symbol)) {
            buffer.image = Image::default();
        }
    }
    Ok(snapshot)
}
