//! Answers the hooks in the application's processes, and decides what is recorded.

use super::find_ptx::{LaunchedKernel, PtxFinder};
use super::manifest::{self, CapturedLaunch, Ending, Manifest};
use super::memory::{self, ApplicationMemory};
use super::options::Options;
use super::requests::{LaunchRequest, Request};
use super::snapshot::{self, AddressMap, DeviceMemory, Region, Snapshot};
use super::store::Store;
use crate::launches::channel::Channel;
use crate::launches::describe::{self, Declarations};
use crate::launches::error::RecordingError::{self, NotCovered};
use crate::launches::nvrtc::NvrtcWatcher;
use crate::launches::server::{self, Reply, RequestHandler};
use crate::ptx::cubin::Cubin;
use crate::ptx::launch::{DeviceLimits, Grouping, Image, Launch};
use crate::ptx::names;
use crate::shrink::case::Setup;
use crate::support::cache;
use crate::support::exit::Exit;
use crate::support::sync::lock;
use anyhow::{Context, Result, bail};
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

/// What all of the application's processes share.
pub struct Session<'a> {
    options: &'a Options,
    store: Option<Store>,
    manifest: Manifest,
    nvrtc: &'a NvrtcWatcher,
    modules: PtxFinder,
    /// C++ names by symbol.
    names: HashMap<String, String>,
    launched: usize,
    matched: usize,
    seen: HashSet<cache::Key>,
    unwatchable: Vec<String>,
    /// Our own failure, such as a full disk. The application runs on.
    failure: Option<anyhow::Error>,
}

/// One process of the application.
struct Process {
    channel: Channel,
    cubins: Vec<Cubin>,
    /// The symbol and number of the latest launch.
    announced: (String, usize),
    running: Option<RunningLaunch>,
}

/// A recorded launch whose results are still to come.
struct RunningLaunch {
    /// In the manifest.
    index: usize,
    setup: Setup,
    regions: Vec<Region>,
    /// The buffer's name in `setup`, for each region that is in it.
    names: Vec<Option<String>>,
}

struct Connection<'s, 'a> {
    process: Process,
    session: &'s Mutex<Session<'a>>,
}

impl RequestHandler for Connection<'_, '_> {
    type Request = Request;

    fn channel(&mut self) -> &mut Channel {
        &mut self.process.channel
    }

    fn handle(&mut self, request: Request) -> Result<Option<Reply>> {
        let is_wanted = lock(self.session).handle(&mut self.process, request)?;
        Ok(Some(Reply::value(is_wanted.into())))
    }
}

/// Serves one connection until it closes.
pub fn serve(channel: Channel, session: &Mutex<Session>) {
    let (cubins, announced, running) = Default::default();
    let process = Process { channel, cubins, announced, running };
    if let Err(failure) = server::serve(&mut Connection { process, session })
        && !matches!(failure.downcast_ref(), Some(RecordingError::Disconnected))
        && Exit::of(&failure) != Exit::Interrupted
    {
        lock(session).failure.get_or_insert(failure);
    }
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options, nvrtc: &'a NvrtcWatcher) -> Result<Self> {
        let store = options.output.as_ref().map(|folder| Store::create(folder, options.size_limit));
        let manifest = Manifest { format: manifest::FORMAT, ..Manifest::default() };
        let (names, launched, matched, seen, unwatchable, failure) = Default::default();
        let store = store.transpose()?;
        Ok(Self {
            options,
            store,
            manifest,
            nvrtc,
            modules: PtxFinder::default(),
            names,
            launched,
            matched,
            seen,
            unwatchable,
            failure,
        })
    }

    pub fn finish(self) -> Result<(Manifest, Vec<String>)> {
        if let Some(store) = self.store.filter(|_| !self.manifest.launches.is_empty()) {
            self.manifest.write(&store.folder)?;
        }
        self.failure.map_or(Ok((self.manifest, self.unwatchable)), Err)
    }

    fn omit(&mut self, what: String) {
        *self.manifest.omissions.entry(what).or_default() += 1;
    }

    /// Returns whether the hook should go on reporting the current launch.
    fn handle(&mut self, process: &mut Process, request: Request) -> Result<bool> {
        let channel = &mut process.channel;
        let recorded = match request {
            Request::Announce { symbol } => {
                process.announced = (channel.read_c_string(symbol)?, self.launched + 1);
                return Ok(self.count(&process.announced.0));
            }
            Request::BeforeLaunch(launch) => self.before_launch(process, launch),
            Request::AfterLaunch { error, was_refused } => {
                self.after_launch(process, error, was_refused)
            }
            Request::Unwatchable { text } => {
                channel.read_c_string(text).map(|text| self.unwatchable.push(text))
            }
            Request::Omission { text } => channel.read_c_string(text).map(|text| self.omit(text)),
            Request::PtxLoaded { text } => {
                channel.read_c_string(text).map(|text| self.modules.loaded.push(text))
            }
            Request::ModuleLoaded { cubin, size } => {
                channel.read(cubin, size).map(|bytes| process.cubins.extend(Cubin::read(&bytes, 0)))
            }
        };
        if let Err(error) = recorded {
            let NotCovered(what) = error.downcast()? else { bail!(RecordingError::Disconnected) };
            self.omit(format!("`{}`: {what}", names::readable(&process.announced.0)));
        }
        Ok(process.running.is_some())
    }

    /// Whether this launch is one of those chosen.
    fn count(&mut self, symbol: &str) -> bool {
        let name = self.names.entry(symbol.to_owned()).or_insert_with(|| names::readable(symbol));
        *self.manifest.kernels.entry(name.clone()).or_default() += 1;
        self.launched += 1;
        if !self.options.kernel.as_ref().is_none_or(|pattern| pattern.is_match(name)) {
            return false;
        }
        self.matched += 1;
        let is_chosen = self.store.is_some() && self.options.nth.is_none_or(|n| n == self.matched);
        let is_full = self.manifest.launches.len() >= self.options.max_launches;
        if is_chosen && is_full {
            self.omit("launches after --max-launches was reached".into());
        }
        is_chosen && !is_full
    }

    fn before_launch(&mut self, process: &mut Process, request: LaunchRequest) -> Result<()> {
        let LaunchRequest { obstacle, architecture, heap_bytes: heap, stack_bytes: stack, .. } =
            request;
        let (channel, (symbol, number)) = (&mut process.channel, process.announced.clone());
        if obstacle != 0 {
            bail!(NotCovered(channel.read_c_string(obstacle)?));
        }
        let launch = read_launch(channel, &symbol, &request)?;
        let is_cooperative = launch.grouping.is_cooperative;
        let maps = channel.read_c_string(request.maps)?;
        let card = channel.read_c_string(request.card_name)?;
        let cubin = process.cubins.iter().rfind(|cubin| cubin.code_of(&symbol).is_some());
        if cubin.is_none() {
            let name = names::readable(&symbol);
            self.omit(format!("the variables of `{name}`, whose module was not seen to load"));
        }
        let mut memory =
            ApplicationMemory::new(channel, &maps, self.options.reach, self.options.size_limit);
        let unseen = Cubin::default();
        let (Snapshot { mut plan, regions }, declarations) =
            self.snapshot(&mut memory, launch, cubin.unwrap_or(&unseen))?;
        plan.limits = DeviceLimits {
            heap_bytes: (heap > DeviceLimits::DEFAULT_HEAP)
                .then_some(heap.min(DeviceLimits::MAX_HEAP)),
            stack_bytes: (stack > DeviceLimits::DEFAULT_STACK)
                .then_some(stack.min(DeviceLimits::MAX_STACK)),
        };
        // The same launch on the same memory has nothing new to show.
        if !self.seen.insert(cache::key(&plan)) {
            return Ok(());
        }
        let (setup, names) = describe::setup_and_names(&plan, &declarations)?;
        let cut = regions.iter().zip(&names).filter(|(region, _)| memory.is_cut(region));

        let store = self.store.as_mut().context("no launch was asked for")?;
        let launch_file = format!("{number:04}.launch.toml");
        store.save_setup(&launch_file, &setup)?;
        let programs = self.nvrtc.programs();
        let source = programs.defining(&symbol);
        let wanted = LaunchedKernel { symbol: &symbol, cubin, maps: &maps, architecture };
        let found = source.is_none().then(|| self.modules.find(&wanted)).flatten();
        let ptx = found.as_ref().map(|it| store.save_ptx(&setup.launches[0].kernel, &it.text));
        self.manifest.launches.push(CapturedLaunch {
            ptx: ptx.transpose()?.flatten(),
            ptxas: found.and_then(|it| Some(it.ptxas?.to_string_lossy().into_owned())),
            number,
            kernel: setup.launches[0].kernel.clone(),
            card,
            architecture,
            launch_file,
            is_cooperative,
            ending: Ending::Failure("the application ended before the kernel did".into()),
            cut: cut.filter_map(|(_, name)| name.clone()).collect(),
            source: source.map(|(index, program)| store.save_source(index, program)).transpose()?,
        });
        let index = self.manifest.launches.len() - 1;
        process.running = Some(RunningLaunch { index, setup, regions, names });
        Ok(())
    }

    /// With all the variables of the kernel's module: only its source tells which it uses.
    fn snapshot(
        &mut self,
        memory: &mut ApplicationMemory,
        launch: Launch,
        cubin: &Cubin,
    ) -> Result<(Snapshot, Declarations)> {
        let (mut variables, mut storage) = (Vec::new(), HashMap::new());
        let mut untouched = HashSet::new();
        for variable in cubin.variables() {
            let name = names::readable(&variable.symbol);
            let Some(region) = memory.variable(&variable.symbol)? else { continue };
            if describe::is_library_variable(&name)
                || names::is_compiler_generated(&variable.symbol)
            {
                continue;
            }
            let bytes = memory.read(&region)?.bytes;
            let is_untouched = variable.has_initial_value(&bytes);
            storage.insert(variable.symbol.clone(), (bytes.len(), variable.is_writable));
            if !is_untouched && names::in_source(&variable.symbol).is_none() {
                self.omit(format!("the value of `{name}`, which a launch file cannot name"));
                continue;
            }
            untouched.extend(is_untouched.then_some(variable.symbol));
            variables.push(region);
        }
        let mut snapshot = snapshot::take(memory, launch, variables)?;
        for buffer in &mut snapshot.plan.buffers {
            if buffer.symbol.as_ref().is_some_and(|symbol| untouched.contains(symbol)) {
                buffer.image = Image::default();
            }
        }
        Ok((
            snapshot,
            Declarations::of_variables(storage, cubin.function_names().map(String::from).collect()),
        ))
    }

    fn after_launch(&mut self, process: &mut Process, error: u64, was_refused: bool) -> Result<()> {
        let Some(RunningLaunch { index, mut setup, regions, names }) = process.running.take()
        else {
            return Ok(());
        };
        let entry = &mut self.manifest.launches[index];
        if error != 0 {
            let error = process.channel.read_c_string(error)?;
            let how = if was_refused { "the driver refused it" } else { "the kernel trapped" };
            entry.ending = Ending::Failure(format!("{how} with {error}"));
            return Ok(());
        }
        entry.ending = Ending::Failure("its results could not be stored".into());
        let address_map = AddressMap::new(&regions);
        for (region, name) in regions.iter().zip(&names) {
            if let Some(buffer) = name.as_ref().and_then(|name| setup.buffers.get_mut(name)) {
                let bytes = memory::fetch(&mut process.channel, &region.range)?;
                describe::refill(
                    buffer,
                    &address_map.extract_pointers(Image::plain(bytes)),
                    &names,
                );
            }
        }
        let results = format!("{:04}.results.toml", entry.number);
        self.store.as_mut().context("no launch was asked for")?.save_setup(&results, &setup)?;
        entry.ending = Ending::Results(results);
        Ok(())
    }
}

fn read_launch(channel: &mut Channel, symbol: &str, request: &LaunchRequest) -> Result<Launch> {
    let shape = Vec::from_iter(channel.read_words(request.shape, 7)?.into_iter().map(|n| n as u32));
    let ranges = channel.read_words(request.arguments, request.argument_words)?;
    let args = ranges.as_chunks().0.iter().map(|&[address, size]| channel.read(address, size));
    Ok(Launch {
        entry: symbol.to_owned(),
        grid: [shape[0], shape[1], shape[2]],
        block: [shape[3], shape[4], shape[5]],
        shared_bytes: shape[6],
        grouping: Grouping::unpacked(request.packed_grouping),
        args: args.map(|bytes| bytes.map(Image::plain)).collect::<Result<_>>()?,
    })
}
