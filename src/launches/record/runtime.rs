//! Answers the requests of the stand-in runtime: allocations, copies, variables and launches.

use super::channel::{Channel, Request};
use super::describe::Declarations;
use super::device::Device;
use super::memory::{Home, Memory};
use super::ordering::MOST_CALLERS;
use super::races::Races;
use super::reach::Block;
use super::rejections::{Operation, Rejection, Rejections};
use super::{Next, NotCovered, Recorded};
use crate::findings::Finding;
use crate::ptx::Module;
use crate::ptx::launch::{Buffer, DeviceLimits, Image, Outcome, Plan, TensorMap};
use crate::ptx::names;
use crate::shrink::case::launch_file::MOST_MEMORY;
use crate::support::cancel;
use crate::support::{cache, process};
use anyhow::{Result, bail};
use bytesize::ByteSize;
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
const SET_LIMIT: u64 = 11;
const ENQUEUE: u64 = 12;
const ORDER: u64 = 13;
const LIST_WATCHED: u64 = 14;
const TOUCH: u64 = 15;
const REFUSE_LAUNCH: u64 = 16;
const VET_TENSOR_MAP: u64 = 17;
const REJECT: u64 = 18;
const ASK_FOR_ERROR: u64 = 19;

// Values of `cudaError_t`.
pub const SUCCESS: u64 = 0;
const INVALID_VALUE: u64 = 1;
const OUT_OF_MEMORY: u64 = 2;

/// No card has this much memory, so a larger allocation fails on all of them.
const BEYOND_ANY_CARD: u64 = 1 << 39;

/// A status, and a value that goes with it.
pub type Status = (u64, u64);

pub struct Runtime<'a> {
    pub memory: Memory,
    pub device: Device<'a>,
    pub declarations: Declarations,
    /// By PTX name: where each lives, and the value that its source gives it.
    pub variables: IndexMap<String, (Block, Image)>,
    pub seen: HashSet<cache::Key>,
    pub outcomes: HashMap<cache::Key, Outcome>,
    pub remembered_bytes: usize,
    pub has_used_the_heap: bool,
    pub launches: usize,
    pub room: DeviceLimits,
    pub races: Races<'a>,
    pub rejections: Rejections,
    pub is_out_of_time: bool,
    pub is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
}

impl<'a> Runtime<'a> {
    pub fn new(
        channel: Channel,
        device: Device<'a>,
        races: Races<'a>,
        is_waived: &'a (dyn Fn(&Finding) -> bool + Sync),
    ) -> Result<Self> {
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
            room: DeviceLimits::default(),
            races,
            rejections: Rejections::default(),
            is_out_of_time: false,
            is_waived,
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

    /// Until the visitor or the deadline stops it, or the channel closes, which is an error.
    pub fn serve(&mut self, visit: &mut impl FnMut(Recorded) -> Result<Next>) -> Result<Next> {
        loop {
            let request = self.memory.channel.request()?;
            cancel::check()?;
            if self.device.is_past_the_deadline() {
                self.is_out_of_time = true;
                return Ok(Next::Stop);
            }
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
            [ALLOCATE, size, ..] => self.allocate(size)?,
            [SHARE, start, size, home, ..] => {
                let home = [Home::Managed, Home::Pinned].into_iter().find(|h| *h as u64 == home);
                let block = Block { place: start..start.saturating_add(size), symbol: None };
                memory.share(block, home.unwrap_or(Home::Registered));
                (SUCCESS, 0)
            }
            [FREE, start, home, ..] => self.free(start, home)?,
            [LOCATE, address, ..] => (SUCCESS, memory.at(address).map_or(0, |a| a.home as u64)),
            [COPY, to, from, size, to_device, from_device, ..] => {
                let objections = [("to", to, to_device), ("from", from, from_device)].map(
                    |(way, at, is_device)| {
                        let place = memory.objection(at, size, is_device != 0)?;
                        Some(format!("of {size} bytes {way} {place}"))
                    },
                );
                match objections.into_iter().flatten().next() {
                    Some(why) => self.reject(Operation::Copy, why),
                    None => self.copy(to, from, size)?,
                }
            }
            [SET, to, value, size, ..] => self.set(to, value as u8, size)?,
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
                self.races.streams.await_device();
                self.room = DeviceLimits::default();
                self.initialise(|_| true)?;
                (SUCCESS, 0)
            }
            [SET_LIMIT, size, is_heap, ..] => {
                let mut room = self.room;
                *(if is_heap != 0 { &mut room.heap_bytes } else { &mut room.stack_bytes }) =
                    Some(size);
                if !room.is_possible() {
                    return Ok((OUT_OF_MEMORY, 0));
                }
                self.room = room;
                (SUCCESS, 0)
            }
            [REFUSE_LAUNCH, ..] => (SUCCESS, self.refuse_launch(request)?),
            [REJECT, operation, why, callers, count, ..] => {
                let operation = [Operation::Launch, Operation::Fill]
                    .into_iter()
                    .find(|it| *it as u64 == operation);
                let why = memory.channel.read_c_string(why)?;
                let callers = memory.channel.read_words(callers, count.min(MOST_CALLERS))?;
                let rejection = Rejection::new(operation.unwrap_or(Operation::Copy), why);
                (SUCCESS, self.rejections.add(callers, rejection))
            }
            [ASK_FOR_ERROR, number, ..] => {
                self.rejections.ask_for(number);
                (SUCCESS, 0)
            }
            [VET_TENSOR_MAP, map, ..] => {
                let bytes = memory.channel.read(map, TensorMap::BYTES as u64)?;
                (TensorMap::all_in(&bytes).next().map_or(INVALID_VALUE, |_| SUCCESS), 0)
            }
            [ENQUEUE, ..] => (SUCCESS, self.announce(request).map(|()| 0)?),
            [ORDER, ..] => (SUCCESS, self.order(request).map(|()| 0)?),
            [LIST_WATCHED, list, room, page, ..] => (SUCCESS, self.list_watched(list, room, page)?),
            [TOUCH, ..] => (SUCCESS, self.touch(request)?.into()),
            _ => bail!("the program wrote to the recorder's channel"),
        })
    }

    /// Fails the work that the program has just announced.
    fn reject(&mut self, operation: Operation, why: String) -> Status {
        let callers = self.races.next.callers.clone();
        (INVALID_VALUE, self.rejections.add(callers, Rejection::new(operation, why)))
    }

    /// Our own limits must not pass for a card's: the program would then go another way.
    fn allocate(&mut self, size: u64) -> Result<Status> {
        if size >= BEYOND_ANY_CARD {
            return Ok((OUT_OF_MEMORY, 0));
        }
        if let Some(lack) = process::lack_of_memory_for(size) {
            bail!(NotCovered(format!("an allocation of {}, {lack}", ByteSize(size))));
        }
        let Some(block) = self.memory.allocate(size, None) else {
            bail!(NotCovered(format!("more than {} GiB of device memory", MOST_MEMORY >> 30)));
        };
        Ok((SUCCESS, block.place.start))
    }

    fn free(&mut self, start: u64, home: u64) -> Result<Status> {
        if let Some(why) = self.memory.objection_to_freeing(start, home) {
            return Ok(self.reject(Operation::Free, why.into()));
        }
        self.enqueue_release(start)?;
        Ok((SUCCESS, self.memory.free(start).map_or(0, |home| home as u64)))
    }

    fn set(&mut self, to: u64, value: u8, size: u64) -> Result<Status> {
        if let Some(place) = self.memory.objection(to, size, true) {
            return Ok(self.reject(Operation::Fill, format!("of {size} bytes at {place}")));
        }
        let bytes = vec![value; size as usize];
        self.enqueue_fill(to, &bytes)?;
        if !self.memory.is_on_device(to) {
            return Ok((SUCCESS, 0));
        }
        self.memory.store(to, &bytes, &[])?;
        Ok((SUCCESS, Home::Device as u64))
    }

    fn copy(&mut self, to: u64, from: u64, size: u64) -> Result<Status> {
        self.enqueue_copy(to, from, size)?;
        let memory = &mut self.memory;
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

    pub fn variable_places(&self) -> Vec<Range<u64>> {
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
}

/// The module's variables, in order, as a run of no launches leaves them.
fn initial_values(device: &Device) -> Result<Vec<Image>> {
    let buffers = device.usage.variables().map(|(name, _)| Buffer {
        name: name.to_owned(),
        symbol: Some(name.to_owned()),
        image: Image::default(),
    });
    let plan = Plan { buffers: buffers.collect(), ..Plan::default() };
    if plan.buffers.is_empty() {
        return Ok(Vec::new());
    }
    match device.run(&plan)? {
        Outcome::Finished { buffers, .. } => Ok(buffers),
        Outcome::Refused(why) | Outcome::Trapped(_, why) => bail!(NotCovered(why)),
        Outcome::Endless => bail!("the program's device code takes too long to load"),
    }
}
