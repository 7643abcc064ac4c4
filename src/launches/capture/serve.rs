//! Answers the hooks in the application's processes, and decides what is recorded.

use super::Options;
use super::cubin::Cubin;
use super::manifest::{self, Ending, Entry, Manifest};
use super::nvrtc::NvrtcPrograms;
use super::ptx::{Finder, Wanted};
use super::remote::{self, Remote};
use super::store::Store;
use crate::launches::record::NotCovered;
use crate::launches::record::channel::{Breakoff, Channel, Request};
use crate::launches::record::describe::{self, Declarations};
use crate::launches::record::reach::{self, Atlas, Block, Memory, Snapshot};
use crate::ptx::launch::{DeviceLimits, Grouping, Image, Launch};
use crate::ptx::names;
use crate::shrink::case::Setup;
use crate::support::cache;
use crate::support::exit::Exit;
use anyhow::{Context, Result, bail};
use std::collections::{HashMap, HashSet};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

// Requests, numbered as in `kernels/capture/connection.h`.
const TROUBLE: u64 = 0;
const OMISSION: u64 = 1;
const ANNOUNCE: u64 = 2;
const MODULE: u64 = 3;
const BEFORE: u64 = 4;
const AFTER: u64 = 5;
const NVRTC_CREATED: u64 = 6;
const NVRTC_COMPILED: u64 = 7;
const NVRTC_CUBIN_SIZE: u64 = 8;
const NVRTC_CUBIN: u64 = 9;
const NVRTC_PTX: u64 = 10;
const PTX: u64 = 11;

/// What all of the application's processes share.
pub struct Session<'a> {
    options: &'a Options,
    store: Option<Store>,
    manifest: Manifest,
    programs: NvrtcPrograms,
    modules: Finder,
    /// C++ names by symbol.
    names: HashMap<String, String>,
    launched: usize,
    matched: usize,
    seen: HashSet<cache::Key>,
    troubles: Vec<String>,
    /// Our own failure, such as a full disk. The application runs on.
    failure: Option<anyhow::Error>,
}

/// One process of the application.
struct Process {
    channel: Channel,
    cubins: Vec<Cubin>,
    /// The symbol and number of the latest launch.
    announced: (String, usize),
    running: Option<Running>,
}

/// A recorded launch whose results are still to come.
struct Running {
    /// In the manifest.
    index: usize,
    setup: Setup,
    blocks: Vec<Block>,
    /// The buffer's name in `setup`, for each block that is in it.
    names: Vec<Option<String>>,
}

/// Serves one connection until it closes.
pub fn serve(stream: &UnixStream, session: &Mutex<Session>) {
    let session = || session.lock().unwrap_or_else(PoisonError::into_inner);
    let attempt = || -> Result<()> {
        let channel = Channel::new(stream.try_clone()?)?;
        let (cubins, announced, running) = Default::default();
        let mut process = Process { channel, cubins, announced, running };
        loop {
            let request = process.channel.request()?;
            let is_wanted = session().answer(&mut process, request)?;
            process.channel.answer(0, is_wanted.into())?;
        }
    };
    let failure = match attempt().map_err(Breakoff::of) {
        Ok(()) | Err(Ok(Breakoff::Closed)) => return,
        Err(Ok(other)) => other.into(),
        Err(Err(error)) => error,
    };
    if Exit::of(&failure) != Exit::Interrupted {
        session().failure.get_or_insert(failure);
    }
}

impl<'a> Session<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let store = options.output.as_ref().map(|folder| Store::create(folder, options.size_limit));
        let manifest = Manifest { format: manifest::FORMAT, ..Manifest::default() };
        let (programs, names, launched, matched, seen, troubles, failure) = Default::default();
        let store = store.transpose()?;
        Ok(Self {
            options,
            store,
            manifest,
            programs,
            modules: Finder::default(),
            names,
            launched,
            matched,
            seen,
            troubles,
            failure,
        })
    }

    pub fn finish(self) -> Result<(Manifest, Vec<String>)> {
        if let Some(store) = self.store.filter(|_| !self.manifest.launches.is_empty()) {
            self.manifest.write(&store.folder)?;
        }
        self.failure.map_or(Ok((self.manifest, self.troubles)), Err)
    }

    fn omit(&mut self, what: String) {
        *self.manifest.omissions.entry(what).or_default() += 1;
    }

    /// Whether we want to hear more of the launch in question.
    fn answer(&mut self, process: &mut Process, request: Request) -> Result<bool> {
        let (channel, programs) = (&mut process.channel, &mut self.programs);
        let recorded = match request {
            [ANNOUNCE, symbol, ..] => {
                process.announced = (channel.read_c_string(symbol)?, self.launched + 1);
                return Ok(self.count(&process.announced.0));
            }
            [BEFORE, ..] => self.before(process, request),
            [AFTER, error, was_refused, ..] => self.after(process, error, was_refused != 0),
            [TROUBLE, text, ..] => channel.read_c_string(text).map(|text| self.troubles.push(text)),
            [OMISSION, text, ..] => channel.read_c_string(text).map(|text| self.omit(text)),
            [PTX, text, ..] => {
                channel.read_c_string(text).map(|text| self.modules.loaded.push(text))
            }
            [MODULE, cubin, size, ..] => {
                channel.read(cubin, size).map(|bytes| process.cubins.extend(Cubin::read(&bytes)))
            }
            [NVRTC_CREATED, id, a, b, c, d, e, f, ..] => {
                programs.created(channel, [id, a, b, c, d, e, f])
            }
            [NVRTC_COMPILED, id, program, count, options, ..] => {
                programs.compiled(channel, (id, program), count, options)
            }
            [NVRTC_CUBIN_SIZE, id, program, size, ..] => {
                programs.measured(channel, (id, program), size)
            }
            [NVRTC_CUBIN, id, program, cubin, ..] => {
                programs.gave_cubin(channel, (id, program), cubin)
            }
            [NVRTC_PTX, id, program, ptx, ..] => programs.gave_ptx(channel, (id, program), ptx),
            _ => bail!("the application wrote to the capture hook's channel"),
        };
        if let Err(error) = recorded {
            let NotCovered(what) = Breakoff::of(error)? else { bail!(Breakoff::Closed) };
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
        let is_full = self.manifest.launches.len() >= self.options.most_launches;
        if is_chosen && is_full {
            self.omit("launches after --max-launches was reached".into());
        }
        is_chosen && !is_full
    }

    fn before(&mut self, process: &mut Process, request: Request) -> Result<()> {
        let [
            _,
            obstacle,
            shape,
            arguments,
            count,
            maps,
            card,
            architecture,
            grouping,
            heap,
            stack,
            ..,
        ] = request;
        let (channel, (symbol, number)) = (&mut process.channel, process.announced.clone());
        if obstacle != 0 {
            bail!(NotCovered(channel.read_c_string(obstacle)?));
        }
        let grouping = Grouping::unpacked(grouping);
        let launch = read_launch(channel, &symbol, (shape, grouping), (arguments, count))?;
        let (maps, card) = (channel.read_c_string(maps)?, channel.read_c_string(card)?);
        let cubin = process.cubins.iter().rfind(|cubin| cubin.kernels.contains(&symbol));
        if cubin.is_none() {
            let name = names::readable(&symbol);
            self.omit(format!("the variables of `{name}`, whose module was not seen to load"));
        }
        let mut memory = Remote::new(channel, &maps, self.options.reach, self.options.size_limit);
        let unseen = Cubin::default();
        let (Snapshot { mut plan, blocks }, declarations) =
            self.snapshot(&mut memory, launch, cubin.unwrap_or(&unseen))?;
        plan.room = DeviceLimits {
            heap_bytes: (heap > DeviceLimits::DEFAULT_HEAP)
                .then_some(heap.min(DeviceLimits::MOST_HEAP)),
            stack_bytes: (stack > DeviceLimits::DEFAULT_STACK)
                .then_some(stack.min(DeviceLimits::MOST_STACK)),
        };
        // The same launch on the same memory has nothing new to show.
        if !self.seen.insert(cache::key(&plan)) {
            return Ok(());
        }
        let (setup, names) = describe::setup_and_names(&plan, &declarations)?;
        let cut = blocks.iter().zip(&names).filter(|(block, _)| memory.is_cut(block));

        let store = self.store.as_mut().context("no launch was asked for")?;
        let launch_file = format!("{number:04}.launch.toml");
        store.save_setup(&launch_file, &setup)?;
        let source = self.programs.defining(&symbol);
        let wanted =
            Wanted { symbol: &symbol, cubin, maps: &maps, architecture: architecture as u32 };
        let found = source.is_none().then(|| self.modules.find(&wanted)).flatten();
        let ptx = found.as_ref().map(|it| store.save_ptx(&setup.launches[0].kernel, &it.text));
        self.manifest.launches.push(Entry {
            ptx: ptx.transpose()?.flatten(),
            ptxas: found.and_then(|it| Some(it.ptxas?.to_string_lossy().into_owned())),
            number,
            kernel: setup.launches[0].kernel.clone(),
            card,
            architecture: architecture as u32,
            launch_file,
            is_cooperative: grouping.is_cooperative,
            ending: Ending::Failure("the application ended before the kernel did".into()),
            cut: cut.filter_map(|(_, name)| name.clone()).collect(),
            source: source.map(|(index, program)| store.save_source(index, program)).transpose()?,
        });
        let index = self.manifest.launches.len() - 1;
        process.running = Some(Running { index, setup, blocks, names });
        Ok(())
    }

    /// With all the variables of the kernel's module: only its source tells which it uses.
    fn snapshot(
        &mut self,
        memory: &mut Remote,
        launch: Launch,
        cubin: &Cubin,
    ) -> Result<(Snapshot, Declarations)> {
        let (mut variables, mut storage) = (Vec::new(), HashMap::new());
        let mut untouched = HashSet::new();
        for variable in &cubin.variables {
            let name = names::readable(&variable.symbol);
            let Some(block) = memory.variable(&variable.symbol)? else { continue };
            if describe::is_of_a_library(&name) || names::is_the_compilers(&variable.symbol) {
                continue;
            }
            let bytes = memory.read(&block)?.bytes;
            let is_untouched = variable.is_as_initialised(&bytes);
            storage.insert(variable.symbol.clone(), (bytes.len(), variable.is_writable));
            if !is_untouched && names::in_source(&variable.symbol).is_none() {
                self.omit(format!("the value of `{name}`, which a launch file cannot name"));
                continue;
            }
            untouched.extend(is_untouched.then_some(&variable.symbol));
            variables.push(block);
        }
        let mut snapshot = reach::snapshot(memory, launch, variables)?;
        for buffer in &mut snapshot.plan.buffers {
            if buffer.symbol.as_ref().is_some_and(|symbol| untouched.contains(symbol)) {
                buffer.image = Image::default();
            }
        }
        Ok((snapshot, Declarations::of_variables(storage, cubin.kernels.clone())))
    }

    fn after(&mut self, process: &mut Process, error: u64, was_refused: bool) -> Result<()> {
        let Some(Running { index, mut setup, blocks, names }) = process.running.take() else {
            return Ok(());
        };
        let entry = &mut self.manifest.launches[index];
        if error != 0 {
            let error = process.channel.read_c_string(error)?;
            let how = if was_refused { "the driver refused it" } else { "the kernel faulted" };
            entry.ending = Ending::Failure(format!("{how} with {error}"));
            return Ok(());
        }
        entry.ending = Ending::Failure("its results could not be stored".into());
        let atlas = Atlas::new(&blocks);
        for (block, name) in blocks.iter().zip(&names) {
            if let Some(buffer) = name.as_ref().and_then(|name| setup.buffers.get_mut(name)) {
                let bytes = remote::fetch(&mut process.channel, &block.place)?;
                describe::refill(buffer, &atlas.lift(Image::plain(bytes)), &names);
            }
        }
        let results = format!("{:04}.results.toml", entry.number);
        self.store.as_mut().context("no launch was asked for")?.save_setup(&results, &setup)?;
        entry.ending = Ending::Results(results);
        Ok(())
    }
}

/// `arguments` is a list of words: an address and a size for each.
fn read_launch(
    channel: &mut Channel,
    symbol: &str,
    (shape, grouping): (u64, Grouping),
    arguments: (u64, u64),
) -> Result<Launch> {
    let shape: Vec<_> = channel.read_words(shape, 7)?.into_iter().map(|n| n as u32).collect();
    let places = channel.read_words(arguments.0, arguments.1)?;
    let args = places.as_chunks().0.iter().map(|&[address, size]| channel.read(address, size));
    Ok(Launch {
        entry: symbol.to_owned(),
        grid: [shape[0], shape[1], shape[2]],
        block: [shape[3], shape[4], shape[5]],
        shared_bytes: shape[6],
        grouping,
        args: args.map(|bytes| bytes.map(Image::plain)).collect::<Result<_>>()?,
    })
}
