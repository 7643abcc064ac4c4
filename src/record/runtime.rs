//! Answers the requests of the stand-in runtime: allocations, copies, variables and launches.

use super::channel::{Channel, Request};
use super::describe::{self, Declarations};
use super::device::Device;
use super::memory::{Home, Memory};
use super::reach::{self, Block, Snapshot};
use super::{Next, NotCovered, Recorded};
use crate::cache;
use crate::execution::{Buffer, Image, Launch, Outcome, Plan};
use crate::ptx::names;
use crate::ptx::{Feature, ItemKind, Module};
use anyhow::{Result, bail};
use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

// Requests, numbered as in `kernels/recorder/requests.h`.
const UNCOVERED: u64 = 0;
const ALLOCATE: u64 = 1;
const SHARE: u64 = 2;
const FREE: u64 = 3;
const LOCATE: u64 = 4;
const COPY: u64 = 5;
const SET: u64 = 6;
const PLACE_VARIABLE: u64 = 7;
const DESCRIBE_KERNEL: u64 = 8;
const LAUNCH: u64 = 9;
const RESET: u64 = 10;

// Values of `cudaError_t`.
const SUCCESS: u64 = 0;
const INVALID_VALUE: u64 = 1;
const OUT_OF_MEMORY: u64 = 2;
const LAUNCH_FAILURE: u64 = 719;

/// Bytes of results kept, so that a benchmark's loop runs each launch once.
const MOST_REMEMBERED: usize = 512 << 20;

/// A status, and a value that goes with it.
type Status = (u64, u64);

pub struct Runtime<'a> {
    memory: Memory,
    device: Device<'a>,
    declarations: Declarations,
    /// By PTX name: where each lives, and the value that its source gives it.
    variables: IndexMap<String, (Block, Image)>,
    seen: HashSet<cache::Key>,
    outcomes: HashMap<cache::Key, Outcome>,
    remembered_bytes: usize,
    has_used_the_heap: bool,
    pub launches: usize,
}

impl<'a> Runtime<'a> {
    pub fn new(channel: Channel, device: Device<'a>) -> Result<Self> {
        let mut memory = Memory::new(channel);
        let mut variables = IndexMap::new();
        for ((name, size), initial) in device.usage.variables().zip(initial_values(&device)?) {
            let Some(block) = memory.allocate(size.max(1), Some(name.to_owned())) else {
                bail!(NotCovered(format!("a variable of {size} bytes")));
            };
            variables.insert(name.to_owned(), (block, initial));
        }
        let declarations = Declarations::of(&Module::parse(&device.ptx.text), &device.usage);
        let (seen, outcomes) = Default::default();
        let (remembered_bytes, launches) = (0, 0);
        let mut runtime = Self {
            has_used_the_heap: false,
            memory,
            device,
            declarations,
            variables,
            seen,
            outcomes,
            remembered_bytes,
            launches,
        };
        runtime.initialise(|_| true)?;
        Ok(runtime)
    }

    /// Until the visitor stops it, or the channel closes, which is an error.
    pub fn serve(&mut self, visit: &mut impl FnMut(Recorded) -> Result<Next>) -> Result<Next> {
        loop {
            let request = self.memory.channel.request()?;
            let answer = match request[0] {
                LAUNCH => self.launch(request, visit)?,
                _ => Some(self.answer(request)?),
            };
            let Some((status, value)) = answer else { return Ok(Next::Stop) };
            self.memory.channel.answer(status, value)?;
        }
    }

    fn answer(&mut self, request: Request) -> Result<Status> {
        let memory = &mut self.memory;
        Ok(match request {
            [UNCOVERED, text, size, ..] => bail!(NotCovered(memory.channel.read_text(text, size)?)),
            [ALLOCATE, size, ..] => match memory.allocate(size, None) {
                Some(block) => (SUCCESS, block.place.start),
                None => (OUT_OF_MEMORY, 0),
            },
            [SHARE, start, size, home, ..] => {
                let home = [Home::Managed, Home::Pinned].into_iter().find(|h| *h as u64 == home);
                let block = Block { place: start..start.saturating_add(size), symbol: None };
                memory.share(block, home.unwrap_or(Home::Registered));
                (SUCCESS, 0)
            }
            [FREE, start, ..] if memory.at(start).is_some_and(|a| a.block.symbol.is_some()) => {
                (INVALID_VALUE, 0)
            }
            [FREE, start, ..] => {
                memory.free(start).map_or((INVALID_VALUE, 0), |home| (SUCCESS, home as u64))
            }
            [LOCATE, address, ..] => (SUCCESS, memory.at(address).map_or(0, |a| a.home as u64)),
            [COPY, to, from, size, ..] => self.copy(to, from, size)?,
            [SET, to, ..] if !memory.is_on_device(to) => {
                (if memory.at(to).is_some() { SUCCESS } else { INVALID_VALUE }, 0)
            }
            [SET, to, _, size, ..] if !memory.allows(to, size) => (INVALID_VALUE, 0),
            [SET, to, value, size, ..] => {
                memory.store(to, &vec![value as u8; size as usize], &[])?;
                (SUCCESS, Home::Device as u64)
            }
            [PLACE_VARIABLE, name, length, _, managed, ..] => {
                let name = memory.channel.read_text(name, length)?;
                (SUCCESS, self.place_variable(&name, managed)?)
            }
            [DESCRIBE_KERNEL, name, length, out, ..] => {
                let (name, usage) = (memory.channel.read_text(name, length)?, &self.device.usage);
                let resources = [usage.static_shared_bytes(&name), usage.most_threads(&name)];
                memory.channel.write(out, resources.map(u64::to_le_bytes).as_flattened())?;
                (SUCCESS, 0)
            }
            [RESET, ..] => {
                memory.free_all_but_variables();
                self.initialise(|_| true)?;
                (SUCCESS, 0)
            }
            _ => bail!("the program wrote to the recorder's channel"),
        })
    }

    fn copy(&mut self, to: u64, from: u64, size: u64) -> Result<Status> {
        let memory = &mut self.memory;
        if !memory.allows(to, size) || !memory.allows(from, size) {
            return Ok((INVALID_VALUE, 0));
        }
        if !memory.is_on_device(to) && !memory.is_on_device(from) {
            return Ok((SUCCESS, 0));
        }
        if let Some(variable) = memory.at(from).and_then(|source| source.block.symbol.as_ref())
            && self.device.usage.holds_function_address(variable)
        {
            let name = names::readable(variable);
            bail!(NotCovered(format!("copying the address of a device function, from `{name}`")));
        }
        let image = memory.load(from, size)?;
        memory.store(to, &image.bytes, &image.unwritten)?;
        Ok((SUCCESS, Home::Device as u64))
    }

    /// Its address, or 0 if another file defines it. A managed variable moves to the program.
    fn place_variable(&mut self, name: &str, managed: u64) -> Result<u64> {
        let Some((block, _)) = self.variables.get_mut(name) else { return Ok(0) };
        if managed == 0 {
            return Ok(block.place.start);
        }
        self.memory.free(block.place.start);
        block.place = managed..managed + (block.place.end - block.place.start);
        self.memory.share(block.clone(), Home::Managed);
        let moved = self.variables.get_index_of(name);
        self.initialise(|(other, initial)| {
            other == name || initial.pointers.iter().any(|pointer| Some(pointer.buffer) == moved)
        })?;
        Ok(managed)
    }

    fn variable_places(&self) -> Vec<Range<u64>> {
        self.variables.values().map(|(block, _)| block.place.clone()).collect()
    }

    fn initialise(&mut self, is_chosen: impl Fn((&str, &Image)) -> bool) -> Result<()> {
        let places = self.variable_places();
        for (name, (block, initial)) in &self.variables {
            if is_chosen((name, initial)) {
                self.memory.store(block.place.start, &initial.relocated(&places), &[])?;
            }
        }
        Ok(())
    }

    /// `None` if the visitor has seen enough.
    fn launch(
        &mut self,
        request: Request,
        visit: &mut impl FnMut(Recorded) -> Result<Next>,
    ) -> Result<Option<Status>> {
        self.launches += 1;
        let Snapshot { plan, blocks } = self.snapshot(request)?;
        let (key, may_lack) = (cache::key(&plan), self.may_lack(&plan.launches[0].entry));
        if self.seen.insert(key) {
            let setup = describe::setup(&plan, &self.declarations)?;
            if visit(Recorded { setup, number: self.launches, may_lack })? == Next::Stop {
                return Ok(None);
            }
        }
        let kernel = names::readable(&plan.launches[0].entry);
        crate::progress::phase(format!("running launch {} of the program", self.launches));
        let (results, printed) = match self.run(key, &plan)? {
            Outcome::Finished { buffers, printed } => (buffers, printed),
            Outcome::Faulted(_) => return Ok(Some((LAUNCH_FAILURE, 0))),
            Outcome::Refused(why) => bail!(NotCovered(format!("`{kernel}`: {why}"))),
            Outcome::Endless => {
                let patience = self.device.patience();
                bail!(NotCovered(format!("a launch of `{kernel}` that takes over {patience}")))
            }
        };
        let places: Vec<_> = blocks.into_iter().map(|block| block.place).collect();
        for ((before, after), place) in plan.buffers.iter().zip(&results).zip(&places) {
            if before.image != *after {
                self.memory.store(place.start, &after.relocated(&places), &after.unwritten)?;
            }
        }
        self.memory.channel.print(&printed)?;
        Ok(Some((SUCCESS, 0)))
    }

    /// For each launch once, after its snapshot.
    fn may_lack(&mut self, kernel: &str) -> Option<&'static str> {
        let usage = &self.device.usage;
        let gaps = [
            (self.has_used_the_heap, "memory from an earlier kernel's `malloc` or `new`"),
            (
                std::mem::take(&mut self.memory.has_passed_a_pointer),
                "a pointer that lies before its allocation",
            ),
            (
                self.launches > 1 && usage.features(kernel).contains(&Feature::CallThroughPointer),
                "the address of a function that an earlier kernel stored",
            ),
        ];
        self.has_used_the_heap |= usage.used_by(kernel).contains("malloc");
        gaps.into_iter().find_map(|(is_possible, gap)| is_possible.then_some(gap))
    }

    fn snapshot(&mut self, request: Request) -> Result<Snapshot> {
        let [_, name, length, arguments, shared, gx, gy, gz, bx, by, bz, is_cooperative] = request;
        let (channel, usage) = (&mut self.memory.channel, &self.device.usage);
        let entry = channel.read_text(name, length)?;
        let kernel = names::readable(&entry);
        let Some(parameters) = self.device.ptx.parameters(&entry) else {
            bail!(NotCovered(format!("`{kernel}`, a kernel that another file defines")));
        };
        if is_cooperative != 0 && usage.features(&entry).contains(&Feature::GridSync) {
            bail!(NotCovered(format!("synchronising a whole grid, in `{kernel}`")));
        }
        let used = usage.used_by(&entry);
        if used.contains("malloc") && !used.contains("free") {
            bail!(NotCovered(format!("memory that `{kernel}` allocates and leaves for later")));
        }
        let addresses = channel.read_words(arguments, parameters.len() as u64)?;
        let args = addresses.into_iter().zip(parameters).map(|(address, parameter)| {
            Ok(Image::plain(channel.read(address, parameter.size as u64)?))
        });
        let args = args.collect::<Result<_>>()?;
        let [grid, block] = [[gx, gy, gz], [bx, by, bz]].map(|extent| extent.map(|n| n as u32));
        let launch = Launch { entry, grid, block, shared_bytes: shared as u32, args };
        let variables = used.iter().filter(|name| usage.kind(name) != Some(ItemKind::Shared));
        let variables = variables.filter_map(|name| Some(self.variables.get(*name)?.0.clone()));
        let mut snapshot = reach::snapshot(&mut self.memory, launch, variables.collect())?;

        // A variable that still has its first value is left to the source.
        let places: Vec<_> = snapshot.blocks.iter().map(|block| block.place.clone()).collect();
        let variable_places = self.variable_places();
        for Buffer { symbol, image, .. } in &mut snapshot.plan.buffers {
            if let Some((_, initial)) = symbol.as_ref().and_then(|name| self.variables.get(name))
                && image.relocated(&places) == initial.relocated(&variable_places)
            {
                *image = Image::default();
            }
        }
        Ok(snapshot)
    }

    fn run(&mut self, key: cache::Key, plan: &Plan) -> Result<Outcome> {
        if let Some(outcome) = self.outcomes.get(&key) {
            return Ok(outcome.clone());
        }
        let outcome = self.device.run(plan)?;
        self.remembered_bytes += plan.buffers.iter().map(|b| b.image.bytes.len()).sum::<usize>();
        if self.remembered_bytes > MOST_REMEMBERED {
            self.outcomes.clear();
            self.remembered_bytes = 0;
        }
        self.outcomes.insert(key, outcome.clone());
        Ok(outcome)
    }
}

/// The module's variables, in order, as a run of no launches leaves them.
fn initial_values(device: &Device) -> Result<Vec<Image>> {
    let buffers = device.usage.variables().map(|(name, _)| Buffer {
        name: name.to_owned(),
        symbol: Some(name.to_owned()),
        image: Image::default(),
    });
    let plan = Plan { buffers: buffers.collect(), launches: Vec::new() };
    if plan.buffers.is_empty() {
        return Ok(Vec::new());
    }
    match device.run(&plan)? {
        Outcome::Finished { buffers, .. } => Ok(buffers),
        Outcome::Refused(why) | Outcome::Faulted(why) => bail!(NotCovered(why)),
        Outcome::Endless => bail!("the program's device code takes too long to load"),
    }
}
